"""What the windowed program needs of a board's flash and heap, at the worst."""

import math
from collections.abc import Mapping
from typing import Any

from byre_node.task import Task
from byre_node.windowed.reporting import backlog
from byre_node.windowed.sensing import intake
from byre_node.windowed.sensing.herd import NAME_BYTES, page_size
from byre_node.windowed.training.labels import MAX_OUTCOMES

# Fitted to the emulated board; tools/station_heap.py compares them with it.
_CORE_HEAP_BYTES = 60 * 1024
_UPDATES_HEAP_BYTES = 5 * 1024  # an update needs more, but never during a handshake, whose room it takes
_SUMMARY_ROW_BYTES = 14  # and one for each modality
_LINES_HEAP_BYTES = 4 * 1024
_DRIVER_HEAP_BYTES = 2048
_SENSOR_HEAP_BYTES = 256


def data_files(task: Task, uplink_bytes: int) -> list[int]:
    model_bytes = task.parameters + 2 * task.scaling + 5
    pages = math.ceil(task.max_subjects / page_size(task))
    return [
        *[task.block_units * task.unit_words * 2] * (task.max_blocks + 1),
        *[page_size(task) * task.animal_words * 2] * pages,
        task.max_subjects * (NAME_BYTES + 1),
        task.barn_words * 2,
        *[model_bytes] * 4,  # live, draft, local and incoming
        *[2 * task.parameters + 4] * 4,  # unsent, owed, local steps, and one being replaced
        *[backlog.MAX_BYTES // 2] * 2,
        intake.MAX_BYTES,
        intake.BUSY_BYTES,  # what arrives while those are taken in
        12 * MAX_OUTCOMES,
        uplink_bytes + 512,  # the ledger
    ]


def heap_bytes(task: Task, station: Mapping[str, Any] | None) -> int:
    herd = page_size(task) * task.animal_words * 2 + task.max_subjects * (NAME_BYTES + 1)
    total = _CORE_HEAP_BYTES + 2 * task.sums + task.parameters + herd
    if station:
        sensors = station["sensors"]
        total += _UPDATES_HEAP_BYTES + task.max_subjects * (_SUMMARY_ROW_BYTES + task.shape[2])
        total += _LINES_HEAP_BYTES * bool(station["lines"]) + _SENSOR_HEAP_BYTES * len(sensors)
        total += _DRIVER_HEAP_BYTES * len({each["part"] for each in sensors})
    return total
