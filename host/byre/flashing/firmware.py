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
from byre.site.files import write_private
from byre.system.programs import cache_dir

TABLE_AT, TABLE_BYTES = 0x8000, 0xC00
OLDEST, NEWEST = (1, 25), (1, 29)
_RELEASE = "20250911-v1.26.1"
_DOWNLOADS = "https://micropython.org/resources/firmware"
_MAX_BYTES = 16 << 20
_IMAGE_MAGIC = 0xE9
_ROW = struct.Struct("<2sBBII16sI")
_APP, _DATA = 0, 1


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
        if magic != b"\xaa\x50":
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


def download(chip: Chip) -> Firmware:
    """Once, into the cache. BYRE_FIRMWARE_URL names a mirror of the downloads folder."""
    name = f"{chip.board}-{_RELEASE}.bin"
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
    write_private(cached, firmware.data)
    return firmware
