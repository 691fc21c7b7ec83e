"""What a task needs of a board's flash and heap, at the worst."""

import math
from collections.abc import Mapping
from typing import Any

from byre.build.filesystem import BLOCK_BYTES
from byre.build.image import app_files
from byre.task import Compiled
from byre_node import alerts

_USABLE_BYTES = 4080  # littlefs links a file's blocks, with eight bytes of each on average
_FOLDER_BLOCKS = 4  # a pair for its entries, and another once small files crowd them
_OTHER_FOLDERS = 6
_SPARE_BLOCKS = 8  # for a file being replaced, and for littlefs to move things

# Fitted to the emulated board; tools/station_heap.py compares them with it.
MACHINE_CODE_BYTES = 26 * 1024  # outside the heap
_STATION_HEAP_BYTES = 17 * 1024  # with the board layer and the console


def flash_bytes(compiled: Compiled, arch: str = "rv32imc") -> int:
    """With both app slots, the herd at its most, and the history and the alerts full."""
    app = app_files(compiled, arch, wired=True)
    files = [
        *[*map(len, app.values())] * 2,
        *[alerts.MAX_BYTES // 2] * 2,
        *[BLOCK_BYTES] * 3,  # the settings, with a certificate, and the log's two files
        *[BLOCK_BYTES] * 4,  # the settings that updates leave in each slot, and a manifest and patch
        *compiled.data_files(),
    ]
    app_folders = 2 * len({name.rpartition("/")[0] for name in app})  # each is one pair of blocks
    blocks = sum(math.ceil(size / _USABLE_BYTES) for size in files)
    blocks += 2 * app_folders + _OTHER_FOLDERS * _FOLDER_BLOCKS + _SPARE_BLOCKS
    return blocks * BLOCK_BYTES


def heap_bytes(compiled: Compiled, station: Mapping[str, Any] | None = None) -> int:
    """An estimate that needs no emulator, for a node with this wiring or with none."""
    return compiled.heap_bytes(station) + _STATION_HEAP_BYTES * bool(station)
