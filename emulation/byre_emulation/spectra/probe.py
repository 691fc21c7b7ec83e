"""Runs on the emulated board, and prints what a spectrum costs there."""

import json
import time

import _board

from byre_node.compat import zeros
from byre_node.spectra.kernels import START, accumulate
from byre_node.spectra.model import LIVE, MODEL_BYTES
from byre_node.spectra.rows import Row
from byre_node.start import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_RUNS = 100  # to share out garbage collection, of which a single run has all or none by chance
ticks, elapsed = time.ticks_cpu, time.ticks_diff  # type: ignore[attr-defined]


def main() -> None:
    node = load(".")[0]
    task, row, counts = node.task, Row(node.task, 2), {}
    raw = bytearray(4 * task.raw_points)
    with open("spectrum", "rb") as file:
        file.readinto(raw)
    with node.model.open(LIVE) as model:
        model.read(MODEL_BYTES + 2 * task.points)
        row.read(model)
    lanes, gaps = node.sample + node.sample, zeros("H", START + task.points)
    jobs: dict[str, Callable[[], object]] = {
        "prepare": lambda: node.prepare(raw),
        "target": lambda: row.score(gaps, 3, 0, 32767),
        "exact": lambda: row.value(node.sample, 0, 32767),
        "score": lambda: node.scorer.score(node.sample),
        "accumulate": lambda: accumulate(START, 0, node.sample, START + task.points, lanes, 12345678, 0),
    }
    jobs["prepare"]()
    for _ in range(2):  # the first fills the interpreter's caches
        began = ticks()
        jobs["target"]()
        counts["target_instructions"] = elapsed(ticks(), began)
    for name in ("prepare", "exact", "score", "accumulate"):
        began = ticks()
        for _ in range(_RUNS):
            jobs[name]()
        counts[name + "_instructions"] = elapsed(ticks(), began) // _RUNS
    counts["native_code_bytes"] = _board.native_code_bytes()
    print(json.dumps(counts))
