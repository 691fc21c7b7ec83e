"""MicroPython's images: download one, check it, and find where its filesystem goes."""

import hashlib
import os
import re
import struct
import sys
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from itertools import pairwise
from pathlib import Path

from byre.errors import ByreError
from byre.flashing.chips import CHIPS, Chip
from byre.system.files import write_private
from byre.system.programs import cache_dir

TABLE_AT, TABLE_BYTES = 0x8000, 0xC00
# These releases load what mpy-cross 1.28 and 1.29 write, which is version 6.3 of the .mpy format.
OLDEST, NEWEST = (1, 25), (1, 29)
RELEASE = "20260406-v1.28.0"
# The images that Byre has been run on. A download of one must be that very file.
_SHA256 = {
    f"ESP32_GENERIC_C3-{RELEASE}.bin": "c749c22b6fe00cb8211a3b227ed6c0ce9babb518fd8f5a661f7496eb878fa895",
}
_DOWNLOADS = "https://micropython.org/resources/firmware"
_MAX_BYTES = 16 << 20
_IMAGE_MAGIC = 0xE9
_ROW = struct.Struct("<2sBBII16sI")
_ROW_MAGIC, _CHECKSUM_ROW = b"\xaa\x50", b"\xeb\xeb" + b"\xff" * 14
_APP, _DATA = 0, 1
_FILESYSTEM_SUBTYPE = 0x81  # as MicroPython's own tables had it
_LARGEST_QUAD_PSRAM = 4 << 20  # an ESP32-S3 module with more has octal PSRAM
# How each generic image describes its board. The plain one for the ESP32-S3 drives quad PSRAM.
_VARIANTS = {
    b"Generic ESP32 module with ESP32": "",
    b"Generic ESP32 module with SPIRAM": "SPIRAM",
    b"Generic ESP32S3 module with ESP32": "",
    b"Generic ESP32S3 module with Octal-SPIRAM": "SPIRAM_OCT",
}


@dataclass(frozen=True)
class Partition:
    kind: int
    label: str
    offset: int
    size: int


def partitions(table: bytes) -> list[Partition]:
    """Empty if `table` is not a partition table."""
    found = []
    for magic, kind, _, offset, size, label, _ in _ROW.iter_unpack(table[:TABLE_BYTES].ljust(TABLE_BYTES)):
        if magic != _ROW_MAGIC:
            break
        found.append(Partition(kind, label.rstrip(b"\0").decode(errors="replace"), offset, size))
    return found


def app_partition(table: list[Partition]) -> Partition | None:
    return next((each for each in table if each.kind == _APP), None)


def filesystem_partition(table: list[Partition], flash_bytes: int) -> Partition:
    """Up to 1.25 the table has a row for it. Since 1.26 it is all the flash past the last partition."""
    end = max(each.offset + each.size for each in table)
    if end > flash_bytes:
        raise ByreError(
            f"This MicroPython is laid out for {end / 2**20:g} MB of flash, and the board has "
            f"{flash_bytes / 2**20:g} MB; use a board with at least 4 MB, and the image for its size."
        )
    in_order = sorted(table, key=lambda each: each.offset)
    starts_early = in_order[0].offset < TABLE_AT + TABLE_BYTES
    if starts_early or any(one.offset + one.size > other.offset for one, other in pairwise(in_order)):
        raise ByreError("This MicroPython's partitions overlap, so it is damaged; download it again.")
    named = {each.label: each for each in table if each.kind == _DATA}
    if "ffat" in named and "vfs" not in named:
        raise ByreError("This MicroPython keeps its files in FAT; give the generic image with --firmware.")
    return named.get("vfs") or Partition(_DATA, "vfs", end, flash_bytes - end)


def psram_variant(chip: Chip, psram_bytes: int) -> str:
    """The variant of MicroPython's generic image that turns on this much PSRAM."""
    if not chip.takes_psram:
        raise ByreError(f"The {chip.name} cannot have PSRAM; leave --ram-kb out, or use an ESP32-S3.")
    if chip.key == "esp32":
        return "SPIRAM"
    return "SPIRAM_OCT" if psram_bytes > _LARGEST_QUAD_PSRAM else ""


def image_name(chip: Chip, variant: str = "") -> str:
    return f"{chip.board}-{variant}" if variant else chip.board


def version_in(app: bytes) -> tuple[int, int] | None:
    """From the REPL's banner: MicroPython leaves ESP-IDF's own version field empty."""
    found = re.search(rb"MicroPython v(\d+)\.(\d+)\D", app)
    return (int(found[1]), int(found[2])) if found else None


class Firmware:
    """A whole image, as micropython.org has it: bootloader, partition table and app."""

    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.name = data, name
        if len(data) < 24 or data[0] != _IMAGE_MAGIC:
            raise self._refusal("is not an ESP32 image")
        image_id = struct.unpack_from("<H", data, 12)[0]
        chip = next((each for each in CHIPS.values() if each.image_id == image_id), None)
        if chip is None:
            raise self._refusal(f"is for a chip that Byre does not support (id {image_id})")
        self.chip = chip
        self.table = partitions(data[TABLE_AT - chip.offset :])
        if not (app := app_partition(self.table)):
            raise self._refusal("has no partition table, so it is cut short or is an app alone")
        if not (_is_whole(data) and _is_whole(data[app.offset - chip.offset :])):
            raise self._refusal("is damaged or cut short")
        if chip.offset + len(data) > max(each.offset + each.size for each in self.table if each.kind == _APP):
            raise self._refusal("runs past its app, like a copy of a whole flash")
        if not (version := version_in(data)):
            raise self._refusal("is not a release of MicroPython")
        if not OLDEST <= version <= NEWEST:
            raise self._refusal(f"is MicroPython {dotted(version)}, not {dotted(OLDEST)} to {dotted(NEWEST)}")
        self.version = version

    @classmethod
    def read(cls, path: Path) -> "Firmware":
        with path.open("rb") as file:
            return cls(file.read(_MAX_BYTES), str(path))

    def check_for(self, chip: Chip) -> None:
        if chip != self.chip:
            raise ByreError(
                f"{self.name} is for the {self.chip.name}, and the board is an {chip.name}; "
                f"use the {chip.board} image, or leave --firmware out to download it."
            )

    def check_psram(self, variant: str) -> None:
        """Only a generic image can be judged here. For any other, the self-test finds out."""
        own = next((own for words, own in _VARIANTS.items() if words in self.data), variant)
        if own != variant:
            raise ByreError(
                f"{self.name} would leave this board's PSRAM off; use the "
                f"{image_name(self.chip, variant)} image, or leave --firmware out to download it."
            )

    def with_fixed_filesystem(self, flash_bytes: int) -> "Firmware":
        """The same image, whose filesystem ends at `flash_bytes` however large the flash is.

        MicroPython would otherwise stretch it to the flash's end, and littlefs mounts only at its own size.
        """
        place = filesystem_partition(self.table, flash_bytes)
        if place in self.table:
            return self
        at = TABLE_AT - self.chip.offset
        rows = self.data[at : at + _ROW.size * len(self.table)]
        rows += _ROW.pack(_ROW_MAGIC, _DATA, _FILESYSTEM_SUBTYPE, place.offset, place.size, b"vfs", 0)
        rows += _CHECKSUM_ROW + hashlib.md5(rows, usedforsecurity=False).digest()
        return Firmware(self.data[:at] + rows + self.data[at + len(rows) :], self.name)

    def _refusal(self, fact: str) -> ByreError:
        return ByreError(f"{self.name} {fact}; use the .bin file for the chip from micropython.org/download.")


def dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def _is_whole(image: bytes) -> bool:
    """An image is a header, its segments, a checksum on a 16-byte boundary, and perhaps a SHA-256."""
    if len(image) < 24 or image[0] != _IMAGE_MAGIC:
        return False
    end = 24
    for _ in range(image[1]):
        end += 8 + int.from_bytes(image[end + 4 : end + 8], "little")
    end = (end | 15) + 1
    if image[23] == 1:
        return hashlib.sha256(image[:end]).digest() == image[end : end + 32]
    return end <= len(image)


def choose(chip: Chip, given: Firmware | None, psram_bytes: int | None) -> Firmware:
    """The image to write: the one given if it suits the board, or else a download."""
    variant = psram_variant(chip, psram_bytes) if psram_bytes else ""
    if given is None:
        return download(chip, variant)
    given.check_for(chip)
    if psram_bytes:
        given.check_psram(variant)
    return given


def download(chip: Chip, variant: str = "") -> Firmware:
    """It is kept in the cache. BYRE_FIRMWARE_URL names a mirror of the downloads folder."""
    name = f"{image_name(chip, variant)}-{RELEASE}.bin"
    cached = cache_dir() / "firmware" / name
    if cached.exists():
        return Firmware.read(cached)
    url = f"{os.environ.get('BYRE_FIRMWARE_URL', _DOWNLOADS).rstrip('/')}/{name}"
    print(f"Downloading {url} (once).", file=sys.stderr)
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            firmware = Firmware(response.read(_MAX_BYTES), url)
    except (OSError, ValueError, HTTPException) as error:
        raise ByreError(
            f"Cannot download {url} ({error}); fetch it another way, and give it with --firmware."
        ) from error
    firmware.check_for(chip)
    if name in _SHA256 and hashlib.sha256(firmware.data).hexdigest() != _SHA256[name]:
        raise ByreError(
            f"{url} is not the image that Byre was tested with, as its SHA-256 differs; "
            "if you trust it, fetch it yourself and give it with --firmware."
        )
    write_private(cached, firmware.data)
    return firmware
