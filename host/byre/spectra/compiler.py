"""Compile a task to the numbers that `byre_node.spectra.task` loads."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.coordinator.phases import Vector
from byre.spectra.schema import MAX_POINTS, Task
from byre.task.base import Compiled, Table, checksum, pack_tables
from byre.task.words import amount
from byre_node import task as firmware
from byre_node.privacy.ledger import MAX_BLOCKS
from byre_node.spectra.directions import LEAST_ROOM_BYTES
from byre_node.spectra.kernels import LOG_STEPS, START, TOP_LEVEL
from byre_node.spectra.model import MAX_BYTES
from byre_node.spectra.rows import ROW_BYTES
from byre_node.spectra.sums import SCALARS
from byre_node.tags import NAME_BYTES

MAX_SAMPLES = 16384  # on a node, so that no sum of gradients leaves 30 bits
PAPERS_PCA_ERROR = 1e-4
MAX_HIDDEN = 24
PROBES = 12
_LEAST_LANES = 1100  # so that a short spectrum's questions go several to a reply
_HEAP_BYTES = 60 * 1024  # these two are fitted to the emulated board
_NNPLS_HEAP_BYTES = 12 * 1024


@dataclass(frozen=True)
class CompiledSpectra(Compiled):
    family = "spectra"
    program = "spectra"
    line_buffer_bytes = 8192  # a line has a whole spectrum
    strategies = "byre.spectra.strategies"

    task: Task

    @property
    def table(self) -> Table:
        return self.task.table

    @property
    def grid(self) -> Vector:
        return _grid(self.task)

    @property
    def kept(self) -> NDArray[np.bool_]:
        """Which points of the grid are not dropped."""
        return _kept(self.task)

    @property
    def points(self) -> int:
        """Those that are kept, and one of zero if that makes them even."""
        return self.form["points"]

    @property
    def level(self) -> float:
        """What one level is worth, in the unit of `spectrum.range`."""
        return 2.0 ** -self.form["level_shift"] * _log_unit(self.task)

    @property
    def zero_level(self) -> int:
        return -self.form["level_offset"]

    @property
    def sample_bytes(self) -> int:
        return 4 * (START + self.points)

    @property
    def history_samples(self) -> int:
        """How many a node's history is sure to hold."""
        return (MAX_BLOCKS - 1) * self.form["block_units"]

    @property
    def sends_folds(self) -> bool:
        """Whether a model may bring each fold's fit, by which a node judges it fairly."""
        task = self.task
        rows = PROBES + 1 + len(task.targets) * (1 + task.model.folds)
        return task.model.correct and rows * (ROW_BYTES + 2 * self.points) < MAX_BYTES // 4

    @property
    def inputs(self) -> int:
        """The most rows that a model has before its targets': probes, principal components or bands."""
        task = self.task
        has_basis = task.model.kind == "nnpls" or task.spectrum.pca_error
        return max(task.spectrum.max_pcs if has_basis else PROBES, task.privacy.bands)

    def model_bytes(self, rows_a_target: int) -> int:
        """At the most."""
        targets, is_network = len(self.channels), self.task.model.kind == "nnpls"
        rows = 1 + self.inputs + targets * rows_a_target
        return rows * (ROW_BYTES + 2 * self.points) + 4096 * targets * is_network + 256

    def values(self, packed: bytes) -> dict[str, float]:
        """A score's, by target."""
        levels = np.frombuffer(packed, "<u2").tolist()
        return {
            name: each.value(level)
            for (name, each), level in zip(self.channels.items(), levels, strict=False)
        }

    @property
    def detail_bytes(self) -> int:
        """A 16-bit level for each target."""
        return 2 * len(self.channels)

    def describe_score(self, best: int, score: float, detail: bytes = b"") -> str:
        values = self.values(detail).items()
        text = ", ".join(f"{name} {amount(self.channels[name], value)}" for name, value in values)
        return text + " (unusual spectrum)" * bool(best)

    @property
    def history_kilobytes(self) -> int:
        return self.task.history.kilobytes

    def data_files(self) -> list[int]:
        form = self.form
        return [
            *[form["block_units"] * self.sample_bytes] * (form["max_blocks"] + 1),
            *[self.sample_bytes + NAME_BYTES] * (form["waiting"] + 1),
            *[self.model_bytes(1 + self.sends_folds * form["folds"])] * 3,  # live, draft and incoming
            *[self.history_samples * 2 * (self.inputs + len(self.channels) + 1)] * 2,  # projections
            8 * form["lanes"] + 512,  # the ledger
            *[self.model_bytes(2), self.model_bytes(2), LEAST_ROOM_BYTES] * self.task.model.correct,
        ]

    def economies(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {} if settings.get("sources") else {"omitted": ["spectra.feed"]}

    def heap_bytes(self, station: Mapping[str, Any] | None) -> int:
        buffers = 24 * self.form["lanes"] + 15 * self.points + 4 * self.task.spectrum.points
        return (
            _HEAP_BYTES
            + 22 * 1024 * bool(station)
            + buffers
            + _NNPLS_HEAP_BYTES * (self.task.model.kind == "nnpls")
        )

    @property
    def protection(self) -> str:
        return "noise" if self.budget else "masking" if self.task.privacy.masking else "none"

    def reading_groups(self, animals: int) -> dict[str, list[float]]:
        return {"samples": [12]}

    def permissions(self) -> dict[str, Any]:
        return super().permissions() | {"masking": self.task.privacy.masking, "program": self.program}


def compile_spectra(task: Task) -> CompiledSpectra:
    spectrum, kept = task.spectrum, _kept(task)
    points = int(kept.sum() + kept.sum() % 2)
    if not 2 <= points <= MAX_POINTS:
        raise ValueError(
            f"spectrum: {points:,} points are left, and it takes 2 to {MAX_POINTS:,}; change `drop`"
        )
    low, high = (end / _log_unit(task) for end in spectrum.range)
    shift = math.floor(math.log2((TOP_LEVEL - 8) / (high - low)))
    if spectrum.to_absorbance:
        shift = min(shift, 24)
    logs = [round(math.log2(1 + i / LOG_STEPS) * 2**24) for i in range(LOG_STEPS + 2)]
    channels = [target.channel() for target in task.targets.values()]
    limits = [level for channel in channels for level in channel.level_limits()]
    layout = {
        "channels": "\n".join(task.targets),
        "raw_points": spectrum.points,
        "points": points,
        "level_shift": shift,
        "level_offset": math.floor(low * 2**shift) - 4,
        "targets": len(channels),
    }
    tables = {
        "kept": ("H", np.flatnonzero(np.diff(np.r_[False, kept, False])).tolist()),
        "logs": ("I", logs * spectrum.to_absorbance),
        "ranges": ("f", [end for channel in channels for end in channel.range]),
    }
    layout_id = checksum(layout, tables, spectrum.first, spectrum.last, *spectrum.positions)
    sample_bytes = 4 * (START + points)
    block_units = min(MAX_SAMPLES, 1024 * task.history.kilobytes // sample_bytes) // MAX_BLOCKS
    if not block_units:
        raise ValueError(f"history.kilobytes: a spectrum takes {sample_bytes:,} bytes; give more room")
    form = {
        "format": firmware.FORMAT,
        "layout": layout_id,
        "id": checksum(layout_id, task.model.folds),
        **layout,
        "folds": task.model.folds,
        "lanes": _lanes(task, points),
        "corrects": int(task.model.correct),
        "waiting": task.history.waiting,
        "max_blocks": MAX_BLOCKS,
        "block_units": block_units,
        "baseline_cost": 0,
        "period_ms": 1000,  # of a station's loop
        "limits_checksum": checksum(limits),
        "tables": pack_tables(tables | {"limits": ("H", limits)}),
    }
    return CompiledSpectra(task, form, task.channels)


def _grid(task: Task) -> Vector:
    spectrum = task.spectrum
    return np.array(spectrum.positions or np.linspace(spectrum.first, spectrum.last, spectrum.points))


def _kept(task: Task) -> NDArray[np.bool_]:
    grid = _grid(task)
    return ~np.any(
        [grid != grid, *((low <= grid) & (grid <= high) for low, high in task.spectrum.drop)], axis=0
    )


def _log_unit(task: Task) -> float:
    """A node takes logarithms to base 2."""
    return math.log10(2) if task.spectrum.to_absorbance else 1


def _lanes(task: Task, points: int) -> int:
    inputs = task.spectrum.max_pcs if task.privacy.epsilon is None else task.privacy.bands
    width = inputs + 1 + (1 if task.privacy.epsilon is None else len(task.targets))
    weights = MAX_HIDDEN * (inputs + 2) + 2 if task.model.kind == "nnpls" else 0
    return max(_LEAST_LANES, points + SCALARS, width * (width + 1) // 2, weights)
