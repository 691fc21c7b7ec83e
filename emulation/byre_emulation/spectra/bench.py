"""What a spectra task costs on the emulated board."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from byre.build import footprint
from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.spectra.compiler import MAX_HIDDEN, PROBES, CompiledSpectra
from byre.spectra.rows import Network, Row, pack_model
from byre.spectra.table import Spectra
from byre_emulation.boards.base import Board
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.script import run_on
from byre_emulation.fleet.costs import MEGAHERTZ, default_wiring, smallest_heap, with_times
from byre_emulation.fleet.family import Progress
from byre_emulation.fleet.fleet import Fleet, NodeStopped, Options
from byre_emulation.spectra.scoring import model_files, pack_spectra
from byre_emulation.spectra.synthetic import synthetic_spectra


def bench(compiled: CompiledSpectra, progress: Progress) -> dict[str, Any]:
    if reason := QemuBoard.missing_tools():
        raise ByreError(reason)
    heap_bytes = smallest_heap(compiled, progress, fits, 4096)
    return {
        "task": compiled.task.name,
        "points": compiled.points,
        **with_times(count_instructions(compiled)),
        "megahertz": MEGAHERTZ,
        "heap_bytes": heap_bytes,
        "flash_bytes": footprint.flash_bytes(compiled, "rv32imc", default_wiring(compiled)),
        "history_spectra": compiled.history_samples,
    }


def count_instructions(compiled: CompiledSpectra) -> dict[str, int]:
    """`target` is one row's value alone.

    `spectrum` has every row, the probes too, with reading them from flash and collecting their garbage.
    """
    task, rng = compiled.task, np.random.default_rng(0)
    inputs = task.spectrum.max_pcs if task.model.kind == "nnpls" else PROBES
    centre = np.full(compiled.points, 2.0**23)
    rows = [Row(rng.normal(0, 1e-6, compiled.points), centre) for _ in range(inputs + len(task.targets))]
    network = Network(inputs, rng.normal(0, 500, MAX_HIDDEN * (inputs + 2) + 1), 10000, 1000)
    outputs = [network] * len(task.targets) if task.model.kind == "nnpls" else rows[inputs:]
    files = model_files(compiled, pack_model(compiled.id, rows[:inputs], 1024, outputs), "qemu")
    files["spectrum"] = pack_spectra(compiled, synthetic_spectra(compiled, 1))[-4 * len(compiled.grid) :]
    source = Path(__file__).with_name("probe.py").read_text(encoding="utf-8") + "\nmain()"
    with tempfile.TemporaryDirectory(prefix="byre-bench-") as scratch:
        board = QemuBoard(Path(scratch), seed=bytes(32), count_instructions=True, repeatable=True)
        counts = json.loads(run_on(board, source, files, linked=True, program=compiled.program))
    counts["spectrum_instructions"] = counts.pop("prepare_instructions") + counts.pop("score_instructions")
    # For one component of one fit: a row of two planes, and the sum of products.
    counts["train_instructions_per_example"] = 2 * counts.pop("exact_instructions") + counts.pop(
        "accumulate_instructions"
    )
    return counts


def fits(compiled: CompiledSpectra, heap_bytes: int) -> bool:
    """Whether a node boots, stores spectra, gets through every kind of phase, and scores.

    The others, which masking needs, run on the unix port.
    """
    task = compiled.task
    wide = task.model.kind == "nnpls"
    short = {
        "model": task.model.model_copy(update={"components": MAX_HIDDEN if wide else 1}),
        "strategy": task.strategy.model_copy(update={"rounds": 1, "local_steps": 1}),
    }
    compiled = replace(compiled, task=task.model_copy(update=short))
    crowd = task.model.folds * (len(task.targets) + 3)  # on each node, so that a masked fit surely starts
    spectra = synthetic_spectra(compiled, 3 * max(crowd, 24 * wide), farms=3)
    with tempfile.TemporaryDirectory(prefix="byre-bench-") as scratch:
        run = Run.create(Path(scratch), compiled, spectra.nodes.categories)
        try:
            with _OneBoard(run, spectra, Options(seed=0), lambda *_: None) as fleet:
                fleet.heap_bytes = heap_bytes
                _exercise(fleet, spectra)
        except NodeStopped as error:
            if "MemoryError" not in str(error):
                raise
            return False
        if not compiled.budget:
            trained_outcome(run)
    return True


class _OneBoard(Fleet):
    heap_bytes = 0

    def _add_board(self, name: str, readings: Any, files: dict[str, bytes]) -> Board:
        self.options = (
            Options(seed=0)
            if self.boards
            else Options(
                "qemu", 0, board={"heap_bytes": self.heap_bytes}, settings=default_wiring(self.run.compiled)
            )
        )
        return super()._add_board(name, readings, files)


def _exercise(fleet: Fleet, spectra: Spectra) -> None:
    fleet.start()
    fleet.train()
    name, own = next(spectra.by_node())
    fleet.feed.push(fleet.tokens[name], own[:2], pause=True)
    while fleet.feed.backlog():
        fleet.poll()
    fleet.inspect()
