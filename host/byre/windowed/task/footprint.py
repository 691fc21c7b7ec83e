"""What the windowed program needs of a board's flash and heap, at the worst."""

from collections.abc import Mapping
from typing import Any

from byre_node.tags import NAME_BYTES
from byre_node.windowed.reporting import backlog
from byre_node.windowed.sensing import features, inbox, rows
from byre_node.windowed.sensing.herd import daily_bytes
from byre_node.windowed.task import MAX_OUTCOMES, Task

# Fitted to the default task, which does every job in this much; see tests/host/updates/test_ram_margin.py.
_CORE_HEAP_BYTES = 72 * 1024
_ATTENTION_HEAP_BYTES = 2048
_STATION_HEAP_BYTES = 16_700
_ANIMAL_HEAP_BYTES = 5  # her name's hash, and where her state is on flash
_SUMMARY_ROW_BYTES = 8
_LINES_HEAP_BYTES = 4 * 1024
_DRIVER_HEAP_BYTES = 2048
_SENSOR_HEAP_BYTES = 256

_FEW_PARAMETERS = 1024  # a model this small may be on a small chip, where RAM matters more than speed
_WITHOUT_A_LIST = (
    "kernels.explain",
    "windowed.learners.trees.Learner.explain",
    *(f"windowed.scorer.Scorer.{name}" for name in ("take", "_assess", "_follow", "_blur_drivers")),
)


def data_files(task: Task, uplink_bytes: int) -> list[int]:
    model_bytes = task.parameters + 2 * task.scaling + 5
    _, file_bytes, files = rows.geometry(task.max_subjects, task.animal_words)
    return [
        *[task.block_units * task.unit_words * 2] * (task.max_blocks + 1),
        *[file_bytes] * (files + 1),
        task.max_subjects * (NAME_BYTES + 1),
        task.barn_words * 2,
        *[model_bytes] * 4,  # live, draft, local and incoming
        *[2 * task.parameters + 4] * 4,  # unsent, owed, local steps, and one being replaced
        *[backlog.MAX_BYTES // 2] * 2,
        inbox.MAX_BYTES,
        inbox.BUSY_BYTES,  # what arrives while those are taken in
        12 * MAX_OUTCOMES,
        uplink_bytes + 512,  # the ledger
    ]


def heap_bytes(task: Task, station: Mapping[str, Any] | None) -> int:
    herd = 5 * task.animal_words + task.max_subjects * _ANIMAL_HEAP_BYTES + daily_bytes(task)
    total = (
        _CORE_HEAP_BYTES + 2 * task.sums + task.parameters + herd + _ATTENTION_HEAP_BYTES * bool(task.hidden)
    )
    if station:
        sensors = station["sensors"]
        total += _STATION_HEAP_BYTES + task.max_subjects * _SUMMARY_ROW_BYTES
        total += _LINES_HEAP_BYTES * bool(station["lines"]) + _SENSOR_HEAP_BYTES * len(sensors)
        total += _DRIVER_HEAP_BYTES * len({sensor["part"] for sensor in sensors})
    return total


def economies(task: Task, settings: Mapping[str, Any]) -> dict[str, Any]:
    sorts = any(needs & features.SORTED for needs in task.inputs[features.NEEDS :: features.INPUT])
    is_used = {
        "kernels.fourier": task.burst_samples or task.cosine,
        "windowed.sensing.burst": task.burst_samples,
        "windowed.learners.attention": task.learner == "attention",
        "windowed.listing.daily": task.lister == "daily",
        "kernels.signs": task.lister,
        **dict.fromkeys(_WITHOUT_A_LIST, not task.lister),
        "kernels.window.order": sorts,
        "kernels.window.describe": sorts,
        "windowed.feed": settings.get("sources"),
        "windowed.sensing.sensors": settings.get("station", {}).get("sensors"),
    }
    is_small = settings.get("station") and task.parameters <= _FEW_PARAMETERS
    return {
        "omitted": [name for name, used in is_used.items() if not used],
        "interpreted": ["kernels.readings", "kernels.sparse.decode", "kernels.vectors"] if is_small else [],
    }
