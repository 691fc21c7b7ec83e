"""Runs this checkout's `byre` on conda-forge's Python for Windows, under Wine.

    python tools/under_wine.py --prepare       once: it fetches about 300 MB into Byre's cache
    python tools/under_wine.py gateway DIR     or any other command of byre's
    python tools/under_wine.py --python -c 1   or Python itself

Needs x86-64 Linux, micromamba, and Debian's packages wine, wine64 and binutils-mingw-w64-x86-64.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from byre.system.programs import cache_dir

_ROOT = Path(__file__).resolve().parents[1]
_PYTHON = "3.11"
_LINKER = "x86_64-w64-mingw32-ld"
# pip judges a dependency's conditions by this machine, so those for Windows alone are named here.
_ON_WINDOWS = ("tzdata", "colorama")
# Wine 8 lacks the library from which Rust takes random bytes. This one passes the call to its older twin.
_FORWARDER = "LIBRARY bcryptprimitives\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
# It lacks a call that pyserial looks up too, to word an error in listing ports.
_START_UP = "import ctypes\nctypes.WinDLL.CM_MapCrToWin32Err = staticmethod(lambda _, default: default)\n"


def home() -> Path:
    return Path(os.environ.get("BYRE_WINE") or cache_dir() / "wine")


def missing() -> str | None:
    """Why it can't run, if it can't."""
    if not shutil.which("wine"):
        return "Wine is not installed"
    if not (home() / "ready").exists():
        return "Python for Windows is not fetched; run `python tools/under_wine.py --prepare`"
    return None


def environment() -> dict[str, str]:
    trees = ";".join(f"Z:{_ROOT / tree}" for tree in ("host", "firmware", "emulation", "tools"))
    return os.environ | {
        "WINEPREFIX": str(home() / "prefix"),
        "WINEDEBUG": "-all",
        # NumPy needs Microsoft's own C library, which comes with that Python. A crash opens no debugger.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe=d",
        "PYTHONPATH": trees,
        "PYTHONPYCACHEPREFIX": f"Z:{home() / 'bytecode'}",
        "BYRE_CACHE": f"Z:{home() / 'cache'}",
    }


def python(*arguments: object) -> list[str]:
    """The command. Its input and output must be pipes or a terminal, as Wine hands over no other kind."""
    return ["wine", str(home() / "python" / "python.exe"), *map(str, arguments)]


def prepare() -> None:
    if absent := [name for name in ("wine", "micromamba", _LINKER) if not shutil.which(name)]:
        sys.exit(f"{absent[0]} is not installed; see the top of {__file__}.")
    shutil.rmtree(folder := home() / "python", ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "forward.def").write_text(_FORWARDER)
        conda = ["--platform", "win-64", "--channel", "conda-forge", f"python={_PYTHON}"]
        _run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, *conda)
        _run(_LINKER, "--shared", "-e", 0, "-o", folder / "bcryptprimitives.dll", f"{scratch}/forward.def")
        _run(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, _ROOT, "esptool>=5,<6")  # it has no wheel
        wheels = ["--platform", "win_amd64", "--python-version", _PYTHON, "--only-binary", ":all:"]
        wheels += [*_ON_WINDOWS, *map(str, Path(scratch).glob("*.whl"))]
        _run(*pip, "install", "--no-compile", "--target", folder / "Lib" / "site-packages", *wheels)
    (folder / "Lib" / "site-packages" / "sitecustomize.py").write_text(_START_UP)
    subprocess.run(["wine", "winecfg", "-v", "win10"], env=environment(), check=True)
    (home() / "ready").touch()


def _run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


def main() -> None:
    if sys.argv[1:] == ["--prepare"]:
        return prepare()
    if reason := missing():
        sys.exit(f"{reason}.")
    arguments = sys.argv[2:] if sys.argv[1:2] == ["--python"] else ["-m", "byre_cli", *sys.argv[1:]]
    sys.exit(subprocess.run(python(*arguments), env=environment()).returncode)


if __name__ == "__main__":
    main()
