"""Builds the emulated board's MicroPython image on first use, and keeps it in the user's cache."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import mpy_cross
from filelock import FileLock

from byre.errors import ByreError
from byre.system.files import whole
from byre.system.programs import cache_dir

PORT = Path(__file__).parent.parent / "port"
SOURCE_VARIABLE = "BYRE_MICROPYTHON_SOURCE"

_VERSION = "1.25"
_DEBIAN_SUITE = "trixie"  # the release that has that version
_DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_COMPILER = "riscv64-unknown-elf-gcc"
_OWN_TREE = f"set {SOURCE_VARIABLE} to an unpacked MicroPython {_VERSION} source tree"


def missing_tools(programs: dict[str, str]) -> str | None:
    """Why a board can't run here, if so. `programs` maps those it needs itself to their apt packages."""
    packages = [package for program, package in programs.items() if not shutil.which(program)]
    must_build = not _cached_path().exists()
    if must_build:
        packages += _missing_build_packages()
    if packages:
        return f"The emulated board needs tools that are missing. {install_advice(packages)}"
    if must_build and not _own_source() and not shutil.which("apt-get"):
        return f"The emulated board is built from Debian's sources, and this system has no apt: {_OWN_TREE}."
    return None


def install_advice(packages: list[str]) -> str:
    return f"On Debian or Ubuntu, run: sudo apt-get install --no-install-recommends {' '.join(packages)}"


def firmware_image() -> Path:
    """The image as an ELF file. Of several callers at once, one builds it and the others wait."""
    image = _cached_path()
    if not image.exists():
        if reason := missing_tools({}):
            raise ByreError(reason)
        image.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(image.with_suffix(".lock")):
            if not image.exists():
                _build(image)
    return image


def _own_source() -> Path | None:
    name = os.environ.get(SOURCE_VARIABLE)
    return Path(name).expanduser().resolve() if name else None


def _cached_path() -> Path:
    key = hashlib.sha256(f"{_port_hash()} {_own_source() or _DEBIAN_SUITE}".encode()).hexdigest()
    return cache_dir() / "boards" / f"rv32imc-{key[:16]}.elf"


@cache
def _port_hash() -> str:
    hashed = hashlib.sha256()
    for path in sorted([*PORT.glob("*"), *PORT.glob("modules/*.py")]):
        if path.is_file():
            hashed.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return hashed.hexdigest()


def _missing_build_packages() -> list[str]:
    packages = [] if shutil.which("make") else ["make"]
    if not shutil.which(_COMPILER):
        packages += ["gcc-riscv64-unknown-elf", "picolibc-riscv64-unknown-elf"]
    elif subprocess.run([_COMPILER, "--specs=picolibc.specs", "-v"], capture_output=True).returncode:
        packages.append("picolibc-riscv64-unknown-elf")
    if not _own_source() and shutil.which("apt-get"):
        if not shutil.which("dpkg-source"):
            packages.append("dpkg-dev")
        if not _DEBIAN_KEYRING.exists():
            packages.append("debian-archive-keyring")
    return packages


def _build(image: Path) -> None:
    source = _own_source()
    if source and not (source / "py" / "mkenv.mk").is_file():
        raise ByreError(f"{source} has no py/mkenv.mk: {_OWN_TREE}.")
    print(f"Building the emulated board's MicroPython, once, into {image.parent}", file=sys.stderr)
    log = image.with_suffix(".log")
    log.write_bytes(b"")
    with tempfile.TemporaryDirectory(prefix="byre-image-") as scratch:
        # Make can't take a path with a space, so it sees only a copy and a link, by relative names.
        work = Path(scratch)
        shutil.copytree(PORT, work / "port")
        (work / "micropython").symlink_to(source or _fetch_debian_source(work / "apt", log))
        make = ["make", f"-j{os.cpu_count() or 1}", "MPY=../micropython"]
        make += [f"PYTHON={shlex.quote(sys.executable)}", f"MICROPY_MPYCROSS={mpy_cross.mpy_cross}"]
        if not _run(make, work / "port", log):
            raise ByreError(f"The board's image did not build; see {log}. It needs MicroPython {_VERSION}.")
        with whole(image) as partial:
            shutil.copyfile(work / "port" / "build" / "firmware.elf", partial)


def _fetch_debian_source(folder: Path, log: Path) -> Path:
    """Apt checks Debian's signatures. It keeps its state in `folder`, and so needs no root."""
    for name in ("lists/partial", "cache/archives/partial", "empty"):
        (folder / name).mkdir(parents=True)
    source_line = f"deb-src [signed-by={_DEBIAN_KEYRING}] {_debian_mirror()} {_DEBIAN_SUITE} main\n"
    (folder / "sources.list").write_text(source_line)
    apt = ["apt-get"]
    for option, name in {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "empty",
        "State::Lists": "lists",
        "Cache": "cache",
    }.items():
        apt += ["-o", f"Dir::{option}={folder / name}"]
    if not (_run([*apt, "update"], folder, log) and _run([*apt, "source", "micropython"], folder, log)):
        raise ByreError(f"Apt could not fetch MicroPython's source; see {log}. Try again, or {_OWN_TREE}.")
    return next(path for path in folder.glob("micropython-*") if path.is_dir())


def _debian_mirror() -> str:
    # The label is known only once apt has fetched its lists; until then, go by the mirror's usual name.
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)"]
    labelled = subprocess.run([*query, "Label: Debian"], capture_output=True, text=True).stdout.split()
    listed = subprocess.run([*query, "--no-release-info"], capture_output=True, text=True).stdout.split()
    mirrors = labelled or [uri for uri in listed if uri.rstrip("/").endswith(("/debian", "/debian.list"))]
    if not mirrors:
        raise ByreError(f"Apt's settings name no Debian mirror to fetch MicroPython from: {_OWN_TREE}.")
    return mirrors[0]


def _run(command: list[str], folder: Path, log: Path) -> bool:
    # The flags of a surrounding make, or those meant for the host's compiler, must not shape the image.
    unwanted = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CFLAGS", "CPPFLAGS", "LDFLAGS", "BUILD"}
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    with log.open("ab") as output:
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    return done.returncode == 0
