"""Find the outside programs that Byre runs, and fetch those that are missing."""

import asyncio
import functools
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs
from filelock import FileLock

from byre.errors import ByreError
from byre.system.processes import refuse_windows

CHANNEL = "conda-forge"
_PROBE_TIMEOUT_S = 30


@dataclass(frozen=True)
class Program:
    """An executable, and the variables that it needs beyond ours."""

    path: Path
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def env(self) -> dict[str, str]:
        """The whole environment to run it in."""
        return {**os.environ, **self.variables}


@dataclass(frozen=True)
class _Recipe:
    title: str
    package: str
    versions: str
    executable: str  # within the package
    probe: tuple[str, ...] = ()  # arguments that make it print "version X.Y"; with none, any copy suits
    oldest: tuple[int, int] = (0, 0)


# Version 6 is the format of the .mpy files that the firmware is compiled to.
_MICROPYTHON_PROBE = (
    "import asyncio, sys; i = sys.implementation; assert i._mpy & 255 == 6; "
    "print('version %d.%d' % i.version[:2])"
)
_RECIPES = {
    "micropython": _Recipe(
        "MicroPython", "micropython", ">=1.25,<1.30", "bin/micropython", ("-c", _MICROPYTHON_PROBE), (1, 25)
    ),
    "mosquitto": _Recipe("Mosquitto", "mosquitto", ">=2,<3", "sbin/mosquitto", ("-h",), (2, 0)),
    "renode": _Recipe("Renode", "renode-cli", ">=1.16,<2", "bin/renode"),
}
_DAEMON_FOLDERS = ("/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin")


def cache_dir() -> Path:
    """Where Byre keeps what it can fetch or build again. BYRE_CACHE overrides it."""
    folder = Path(os.environ.get("BYRE_CACHE") or platformdirs.user_cache_dir("byre")).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ByreError(
            f"Cannot create the cache {folder} ({error.strerror}); set BYRE_CACHE to a writable folder."
        ) from error
    return folder


def find(name: str) -> Program:
    """A suitable `micropython`, `mosquitto` or `renode`: the user's own, else one fetched into the cache."""
    recipe = _RECIPES[name]
    refuse_windows(recipe.title)
    for folder in (*os.get_exec_path(), *_DAEMON_FOLDERS):
        path = shutil.which(name, path=folder)
        if path and _suits(path, recipe) and (name != "mosquitto" or _reads_our_files(path)):
            return Program(Path(path).absolute())
    if name == "mosquitto" and sys.platform == "darwin":
        raise ByreError(f"{CHANNEL} has no Mosquitto for a Mac; install it with `brew install mosquitto`.")
    prefix = _fetched(recipe)
    variables = {"CONDA_PREFIX": str(prefix), "DOTNET_ROOT": str(prefix / "lib" / "dotnet")}
    return Program(prefix / recipe.executable, variables if name == "renode" else {})


@functools.cache
def _suits(path: str, recipe: _Recipe) -> bool:
    if not recipe.probe:
        return True
    try:
        output = subprocess.run(
            [path, *recipe.probe], stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_TIMEOUT_S
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    version = re.search(rb"version (\d+)\.(\d+)", output)
    return version is not None and (int(version[1]), int(version[2])) >= recipe.oldest


@functools.cache
def _reads_our_files(mosquitto: str) -> bool:
    """Ubuntu's own is confined by AppArmor to the files in /etc/mosquitto, so it can't serve a site.

    It is given a setting that does not exist, so that it stops at once in either case.
    """
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "probe.conf").write_text("no_such_setting 1\n")
        command = [mosquitto, "-c", str(Path(scratch, "probe.conf"))]
        try:
            ran = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_TIMEOUT_S
            )
        except (OSError, subprocess.TimeoutExpired):
            return False
    return b"Unable to open config file" not in ran.stdout + ran.stderr


def _fetched(recipe: _Recipe) -> Path:
    """The folder that holds the package, installing it if need be.

    A conda package has its folder's path written into it, so it can't be built aside and renamed.
    Instead a mark is written last, and a folder with no mark is thrown away.
    """
    prefix = cache_dir() / "programs" / f"{recipe.package}-{platform.machine()}"
    mark = prefix / ".complete"
    wanted = f"{recipe.versions} in {prefix}"

    def complete() -> bool:
        return (prefix / recipe.executable).exists() and mark.exists() and mark.read_text() == wanted

    if complete():
        return prefix
    try:
        prefix.parent.mkdir(exist_ok=True)
        with FileLock(f"{prefix}.lock"):
            if not complete():
                print(f"Fetching {recipe.title} from {CHANNEL} into {prefix} (once).", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(recipe, prefix))
                mark.write_text(wanted)
    except Exception as error:  # rattler's exceptions have no common base
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ByreError(
            f"Cannot fetch {recipe.title} from {CHANNEL} into {prefix} ({cause}); "
            f"check the network and the disk, or put {recipe.title} {recipe.versions} on PATH."
        ) from error
    return prefix


async def _install(recipe: _Recipe, prefix: Path) -> None:
    import rattler  # slow to import, and needed once

    downloads = prefix / ".downloads"
    records = await rattler.solve(
        [CHANNEL],
        [f"{recipe.package} {recipe.versions}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
