"""The three files that an emulated ESP32-C3 needs: the emulator, the chip's ROM, and MicroPython."""

import hashlib
import os
import shutil
import subprocess
import sys
import urllib.request
from functools import cache
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock

from byre.errors import ByreError
from byre.flashing import firmware
from byre.flashing.chips import CHIPS
from byre.system.files import whole
from byre.system.programs import cache_dir
from byre_emulation.boards.image import install_advice

ROM_VARIABLE, FIRMWARE_VARIABLE = "BYRE_C3_ROM", "BYRE_C3_FIRMWARE"
CHIP = CHIPS["esp32c3"]

# Espressif publishes the ROM with its own fork of QEMU.
ROM_URL = (
    "https://raw.githubusercontent.com/espressif/qemu/"
    "1c8a31275ec4fc36734465f447ea23f16eec0998/pc-bios/esp32c3-rom.bin"
)
ROM_SHA256 = "0de1e65020e803bea0d7443dca149d61895e01fca3bb9c82d073234eebd73f99"
_ROM_BYTES = 0x60000
_OWN_ROM = f"set {ROM_VARIABLE} to the esp32c3-rom.bin that comes with Espressif's QEMU"

SOURCES = Path(__file__).parent / "chip"
_FLAGS = ("-O2", "-Wall", "-fno-strict-aliasing")


def missing_tools() -> str | None:
    if _emulator_path().exists():
        return None
    packages = ["gcc", "libc6-dev", "libssl-dev"]
    if shutil.which("cc"):
        probe = subprocess.run(["cc", "-E", "-"], input=b"#include <openssl/bn.h>", capture_output=True)
        packages = ["libssl-dev"] if probe.returncode else []
    return (
        f"The emulated ESP32-C3 needs tools that are missing. {install_advice(packages)}"
        if packages
        else None
    )


def emulator() -> Path:
    """The program, built into the cache on first use. Of several callers at once, one builds it."""
    program = _emulator_path()
    program.parent.mkdir(exist_ok=True)
    with FileLock(program.with_suffix(".lock")):
        if not program.exists():
            print(f"Building the emulated ESP32-C3, once, into {program.parent}", file=sys.stderr)
            with whole(program) as partial:
                command = ["cc", *_FLAGS, "-o", str(partial), *map(str, sorted(SOURCES.glob("*.c")))]
                built = subprocess.run([*command, "-lcrypto", "-lm"], capture_output=True, text=True)
                if built.returncode:
                    raise ByreError(f"The emulated ESP32-C3 did not build:\n{built.stderr}")
    return program


def rom() -> Path:
    """The chip's mask ROM: the user's copy, or else Espressif's, downloaded once."""
    if path := _named_by(ROM_VARIABLE):
        if path.stat().st_size != _ROM_BYTES:
            raise ByreError(f"{path} is not the ESP32-C3's ROM, which has {_ROM_BYTES:,} bytes; {_OWN_ROM}.")
        return path
    path = cache_dir() / "firmware" / "esp32c3-rom.bin"
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with whole(path) as partial:
                partial.write_bytes(_download_rom())
    return path


def micropython() -> firmware.Firmware:
    """The user's image, or else the one that `byre flash` would download."""
    if path := _named_by(FIRMWARE_VARIABLE):
        image = firmware.Firmware.read(path)
        if image.chip != CHIP:
            raise ByreError(
                f"{path} is for the {image.chip.name}; set {FIRMWARE_VARIABLE} to an ESP32-C3 image."
            )
        return image
    try:
        return firmware.download(CHIP)
    except ByreError as error:
        raise ByreError(f"{error} For an emulated board, set {FIRMWARE_VARIABLE} to that file.") from error


def _named_by(variable: str) -> Path | None:
    if not (name := os.environ.get(variable)):
        return None
    path = Path(name).expanduser().absolute()
    if not path.is_file():
        raise ByreError(
            f"{variable} names {path}, which is not a file; correct it, or unset it to download one."
        )
    return path


def _download_rom() -> bytes:
    print(f"Downloading {ROM_URL} (once).", file=sys.stderr)
    try:
        with urllib.request.urlopen(ROM_URL, timeout=30) as response:
            content: bytes = response.read(_ROM_BYTES + 1)
    except (OSError, HTTPException) as error:
        raise ByreError(f"Cannot download {ROM_URL} ({error}); {_OWN_ROM}.") from error
    if hashlib.sha256(content).hexdigest() != ROM_SHA256:
        raise ByreError(f"{ROM_URL} is not the file that Byre was tested with; {_OWN_ROM}.")
    return content


def _emulator_path() -> Path:
    return cache_dir() / "boards" / f"esp32c3-{_sources_hash()[:16]}"


@cache
def _sources_hash() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    return hashlib.sha256(sources + f"{_FLAGS} {os.uname().machine}".encode()).hexdigest()
