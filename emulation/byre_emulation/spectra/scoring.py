"""Score spectra through the firmware's own code on MicroPython."""

import math
import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from byre.build import image
from byre.coordinator.events import pack_subject
from byre.coordinator.phases import NEWCOMER
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.spectra.compiler import CompiledSpectra
from byre.spectra.table import Spectra
from byre.system.files import read_folder
from byre.system.scratch import scratch_folder
from byre_emulation.boards import TARGETS, board_class
from byre_emulation.boards.script import run_on
from byre_emulation.fleet.family import Progress
from byre_node.spectra.feed import PAUSE
from byre_node.spectra.model import LIVE, OWN
from byre_node.spectra.task import TOP_VALUE

_SCRIPT = """\
from byre_node.spectra.feed import replay
from byre_node.start import load
replay(load(".")[0])
"""
_CORRECT = """\
import asyncio
from byre_node.start import load
asyncio.run(load(".")[0].correct())
"""
_OWN = f"data/{OWN}"
_PIECE = 20_000  # spectra


@dataclass(frozen=True)
class Scores:
    values: NDArray[np.float64]  # a column for each target
    distances: NDArray[np.float64]  # from the training spectra; over 1 is unusual

    @property
    def unusual(self) -> NDArray[np.bool_]:
        return self.distances > 1


def pack_spectra(compiled: CompiledSpectra, spectra: Spectra | None) -> bytes:
    """As `byre_node.spectra.feed` reads them. None is a pause."""
    head = [("time", "<i8"), ("subject", "S16"), ("flag", "<u2")]
    arrays = [("labels", "<u2", (len(compiled.channels),)), ("raw", "<f4", (len(compiled.grid),))]
    records = np.zeros(1 if spectra is None else len(spectra), dtype=[*head, *arrays])
    if spectra is None:
        records["flag"] = PAUSE
    else:
        records["time"], records["subject"] = spectra.times_ms, list(map(pack_subject, spectra.subjects))
        records["raw"][:, compiled.kept] = spectra.raw
        for i, channel in enumerate(compiled.channels.values()):
            records["labels"][:, i] = channel.quantise(spectra.labels[:, i])
    return records.tobytes()


def model_files(compiled: CompiledSpectra, model: bytes, target: str) -> dict[str, bytes]:
    """Those of a node that scores with the model, and has no link."""
    return {
        "task.json": compiled.json(),
        "settings.json": image.settings_file(compiled, {"board": TARGETS[target][1]}),
        f"data/{LIVE}": struct.pack("<I", zlib.crc32(model)) + model,
    }


def correct_nodes(run: Run[CompiledSpectra], progress: Progress) -> None:
    """Have each node correct the model that it has just adopted, as it would if it were left running."""
    folders = [run.private(node) for node in run.nodes.values()] * run.compiled.task.model.correct
    folders = [folder for folder in folders if (folder / "data" / LIVE).exists()]
    with ThreadPoolExecutor(os.cpu_count()) as workers:
        made = workers.map(lambda folder: correct_node(run.compiled, folder), folders)
        for done, (folder, own) in enumerate(zip(folders, made, strict=True), 1):
            progress("Correcting", done, len(folders))
            if own:
                (folder / _OWN).write_bytes(own)


def correct_node(compiled: CompiledSpectra, folder: Path, target: str = "unix") -> bytes | None:
    """The corrected model of a node that starts from the flash in `folder`, if it has samples enough."""
    flash = read_folder(folder / "data", "data/")
    return _run(compiled, _CORRECT, model_files(compiled, b"", target) | flash, target).get(_OWN)


def score(run: Run[CompiledSpectra], spectra: Spectra, progress: Progress, corrected: bool = True) -> Scores:
    """Each spectrum as its own node would. One from an unknown node gets the shared model."""
    shared = trained_outcome(run).vector(NEWCOMER)[0]
    owns = {name: run.private(node) / _OWN for name, node in run.nodes.items() if corrected}
    places: dict[Path | None, list[int]] = {}
    for place, name in enumerate(spectra.nodes):
        places.setdefault(owns[name] if name in owns and owns[name].exists() else None, []).append(place)
    values, distances = np.empty((len(spectra), len(run.compiled.channels))), np.empty(len(spectra))
    for own, some in places.items():
        scores = score_with(
            run.compiled, shared, spectra[np.array(some)], progress, own=own.read_bytes() if own else None
        )
        values[some], distances[some] = scores.values, scores.distances
    return Scores(values, distances)


def _run(
    compiled: CompiledSpectra, script: str, files: dict[str, bytes], target: str = "unix"
) -> dict[str, bytes]:
    with scratch_folder("score") as scratch:
        board = board_class(target)(scratch)
        run_on(board, script, files, timeout_s=900, linked=True, program=compiled.program)
        return board.read_files()


def score_with(
    compiled: CompiledSpectra,
    model: bytes,
    spectra: Spectra,
    progress: Progress,
    target: str = "unix",
    own: bytes | None = None,
) -> Scores:
    """`own` is a node's corrected copy of the model."""
    parts = []
    for at in range(0, len(spectra), _PIECE):
        progress("Scoring", at, len(spectra))
        files = model_files(compiled, model, target) | ({_OWN: own} if own else {})
        files["spectra"] = pack_spectra(compiled, spectra[at : at + _PIECE])
        parts.append(_run(compiled, _SCRIPT, files, target)["scores"])
    levels = np.frombuffer(b"".join(parts), "<u2").reshape(len(spectra), -1)
    values = []
    for channel, column in zip(compiled.channels.values(), levels.T[1:], strict=True):
        low, high = channel.range
        digits = 1 - math.floor(math.log10((high - low) / TOP_VALUE))  # no more than a level holds
        values.append((low + column / TOP_VALUE * (high - low)).round(digits))
    return Scores(np.transpose(values), levels[:, 0] / 256)
