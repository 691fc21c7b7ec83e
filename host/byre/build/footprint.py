"""What a task needs of a board's flash and heap, at the worst."""

import math
from collections.abc import Mapping
from typing import Any

from byre.build.filesystem import BLOCK_BYTES
from byre.build.image import app_files
from byre.spectra.compiler import CompiledSpectra
from byre.task import Compiled
from byre.task.fields import DAY_MS
from byre_node import alerts
from byre_node.windowed.reporting import backlog
from byre_node.windowed.sensing import intake
from byre_node.windowed.sensing.herd import NAME_BYTES, page_size
from byre_node.windowed.training.labels import MAX_OUTCOMES

_USABLE_BYTES = 4080  # littlefs links a file's blocks, with eight bytes of each on average
_FOLDER_BLOCKS = 4  # a pair for its entries, and another once small files crowd them
_OTHER_FOLDERS = 6
_SPARE_BLOCKS = 8  # for a file being replaced, and for littlefs to move things

# Fitted to the emulated board; tools/station_heap.py compares them with it.
MACHINE_CODE_BYTES = 26 * 1024  # outside the heap
_CORE_HEAP_BYTES = 60 * 1024
_STATION_HEAP_BYTES = 17 * 1024  # with the board layer and the console
_CARE_HEAP_BYTES = 5 * 1024  # an update needs more, but never during a handshake, whose room it takes
_DIGEST_ROW_BYTES = 14  # and one for each modality
_SPECTRA_HEAP_BYTES = 60 * 1024
_NNPLS_HEAP_BYTES = 12 * 1024
_LINES_HEAP_BYTES = 4 * 1024
_DRIVER_HEAP_BYTES = 2048
_SENSOR_HEAP_BYTES = 256


def flash_bytes(compiled: Compiled | CompiledSpectra, arch: str = "rv32imc") -> int:
    """With both app slots, the herd at its most, and the history and the alerts full."""
    app = app_files(compiled, arch, wired=True)
    files = [
        *[*map(len, app.values())] * 2,
        *[alerts.MAX_BYTES // 2] * 2,
        *[BLOCK_BYTES] * 3,  # the settings, with a certificate, and the log's two files
        *[BLOCK_BYTES] * 4,  # the settings that updates leave in each slot, and a manifest and patch
        *(_windowed_files(compiled) if isinstance(compiled, Compiled) else _spectra_files(compiled)),
    ]
    app_folders = 2 * len({name.rpartition("/")[0] for name in app})  # each is one pair of blocks
    blocks = sum(math.ceil(size / _USABLE_BYTES) for size in files)
    blocks += 2 * app_folders + _OTHER_FOLDERS * _FOLDER_BLOCKS + _SPARE_BLOCKS
    return blocks * BLOCK_BYTES


def _windowed_files(compiled: Compiled) -> list[int]:
    task = compiled.node
    model_bytes = task.parameters + 2 * task.scaling + 5
    pages = math.ceil(task.max_subjects / page_size(task))
    return [
        *[task.block_units * task.unit_words * 2] * (task.max_blocks + 1),
        *[page_size(task) * task.animal_words * 2] * pages,
        task.max_subjects * (NAME_BYTES + 1),
        task.barn_words * 2,
        *[model_bytes] * 4,  # live, draft, local and incoming
        *[2 * task.parameters] * 3,  # unsent, local steps, and one being replaced
        *[backlog.MAX_BYTES // 2] * 2,
        intake.MAX_BYTES,
        intake.BUSY_BYTES,  # what arrives while those are taken in
        12 * MAX_OUTCOMES,
        compiled.task.strategy.uplink_bytes + 512,  # the ledger
    ]


def _spectra_files(compiled: CompiledSpectra) -> list[int]:
    form = compiled.form
    return [
        *[form["block_units"] * compiled.sample_bytes] * (form["max_blocks"] + 1),
        *[compiled.sample_bytes + NAME_BYTES] * (form["waiting"] + 1),
        *[compiled.model_bytes] * 3,  # live, draft and incoming
        *[compiled.history_samples * 2 * (compiled.task.spectrum.max_pcs + 9)] * 2,  # projections
        8 * form["lanes"] + 512,  # the ledger
    ]


def heap_bytes(compiled: Compiled | CompiledSpectra, station: Mapping[str, Any] | None = None) -> int:
    """An estimate that needs no emulator, for a node with this wiring or with none."""
    if isinstance(compiled, CompiledSpectra):
        buffers = 24 * compiled.form["lanes"] + 14 * compiled.points + 4 * compiled.task.spectrum.points
        learning = _NNPLS_HEAP_BYTES * (compiled.task.model.kind == "nnpls")
        return _SPECTRA_HEAP_BYTES + buffers + learning + _STATION_HEAP_BYTES * bool(station)
    task = compiled.node
    herd = page_size(task) * task.animal_words * 2 + task.max_subjects * (NAME_BYTES + 1)
    total = _CORE_HEAP_BYTES + 2 * task.sums + task.parameters + herd + len(compiled.json())
    if station:
        sensors = station["sensors"]
        total += _CARE_HEAP_BYTES + task.max_subjects * (_DIGEST_ROW_BYTES + task.shape[2])
        total += _STATION_HEAP_BYTES + _LINES_HEAP_BYTES * bool(station["lines"])
        total += _DRIVER_HEAP_BYTES * len({each["part"] for each in sensors}) + _SENSOR_HEAP_BYTES * len(
            sensors
        )
    return total


def history_days(compiled: Compiled) -> float:
    """How long a full herd's history lasts."""
    task = compiled.node
    keep_every = task.keep_every + (task.max_subjects * task.thinning >> 10)
    return compiled.history_units * keep_every / task.max_subjects * task.size * task.period_ms / DAY_MS
