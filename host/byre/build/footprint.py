"""What a task needs of a board's flash and heap, at the worst."""

import math
from collections.abc import Mapping
from typing import Any

from byre.build.filesystem import BLOCK_BYTES
from byre.build.image import app_files
from byre.task import Compiled
from byre_node import alerts
from byre_node.memory import reserve_bytes

_USABLE_BYTES = 4080  # littlefs links a file's blocks, with eight bytes of each on average
_FOLDER_BLOCKS = 4  # a pair for its entries, and another once small files crowd them
_OTHER_FOLDERS = 6
_SPARE_BLOCKS = 8  # for a file being replaced, and for littlefs to move things

_RADIO_BYTES = 40_800  # what waking it takes of the system's RAM, measured on an ESP32-C3
_LOST_IN_SHARING_BYTES = 4400  # to the first thread, the heap's own tables, and the allocator's rounding
_NETWORK_HEAP_BYTES = 2000  # a chip's Wi-Fi and TLS objects, which the board that tasks are fitted on lacks


def flash_bytes(compiled: Compiled, arch: str, settings: Mapping[str, Any]) -> int:
    """With both app slots, the herd at its most, and the history and the alerts full."""
    files = [
        *[alerts.MAX_BYTES // 2] * 2,
        *[BLOCK_BYTES] * 3,  # the settings, with a certificate, and the log's two files
        *[BLOCK_BYTES] * 4,  # the settings that updates leave in each slot, and a manifest and patch
        *compiled.data_files(),
    ]
    blocks = sum(map(_blocks, files)) + _OTHER_FOLDERS * _FOLDER_BLOCKS + _SPARE_BLOCKS
    return blocks * BLOCK_BYTES + slots_bytes(compiled, arch, settings)


def slots_bytes(compiled: Compiled, arch: str, settings: Mapping[str, Any]) -> int:
    app = app_files(compiled, arch, settings)
    folders = {name.rpartition("/")[0] for name in app}  # each is one pair of blocks
    return 2 * (sum(_blocks(len(content)) for content in app.values()) + 2 * len(folders)) * BLOCK_BYTES


def _blocks(size_bytes: int) -> int:
    return 1 if size_bytes == BLOCK_BYTES else math.ceil(size_bytes / _USABLE_BYTES)


def machine_code_bytes(compiled: Compiled, arch: str, settings: Mapping[str, Any]) -> int:
    """A little more than it takes once loaded, outside Python's heap."""
    return len(app_files(compiled, arch, settings)["byre_node/kernels.mpy"])


def heap_room_bytes(ram_bytes: int, code_bytes: int, settings: Mapping[str, Any]) -> int:
    """The heap that `byre_node.memory` will leave for a task on a chip with this much RAM."""
    lost_bytes = _RADIO_BYTES + _LOST_IN_SHARING_BYTES + _NETWORK_HEAP_BYTES
    return ram_bytes - lost_bytes - code_bytes - reserve_bytes(dict(settings))
