"""Byre's tree kernel beside its peers, in instructions and heap on the emulated board.

    python tools/bench_trees.py [--emlearn PATH/emlearn_trees.mpy]

Each scores 400 depth-4 trees on 34 features. The peers' are general trees from scikit-learn; Byre's are
oblivious, and share their features in fours. emlearn-micropython's module must be built for rv32imc.
"""

import argparse
import json
import tempfile
from pathlib import Path

import m2cgen
import numpy as np
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from byre.build.compile import compile_module
from byre.task import compile_task, load_task
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.rv32 import MAX_HEAP_BYTES
from byre_emulation.boards.script import run_on
from byre_emulation.windowed.bench import count_instructions

TREES, DEPTH, FEATURES, WINDOWS = 400, 4, 34, 20
_BATCH = 20  # m2cgen's trees in one function; MicroPython's compiler takes no more

# `load()` gives a function of one window.
_MEASURE = """
import array, gc, json, time
{load}
windows = [array.array({typecode!r}, window) for window in {windows}]
gc.collect()
before = gc.mem_alloc()
score = load()
gc.collect()
heap = gc.mem_alloc() - before
score(windows[0])
counts = []
for window in windows:
    gc.collect()
    began = time.ticks_cpu()
    score(window)
    counts.append(time.ticks_diff(time.ticks_cpu(), began))
print(json.dumps([sum(counts) // len(counts), heap]))
"""
_M2CGEN = """
def load():
    parts = [__import__("part%d" % i).score for i in range({count})]
    return lambda window: sum(part(window) for part in parts)
"""
_EMLEARN = """
import emlearn_trees
def load():
    model, out = emlearn_trees.new({trees}, {nodes}, {leaves}), array.array("f", [0, 0])
    with open("model.csv") as file:
        emlearn_trees.load_model(model, file)
    return lambda window: model.predict(window, out)
"""


def measure(load: str, typecode: str, windows: np.ndarray, files: dict[str, bytes]) -> list[int]:
    source = _MEASURE.format(load=load, typecode=typecode, windows=windows[:WINDOWS].tolist())
    with tempfile.TemporaryDirectory() as scratch:
        board = QemuBoard(Path(scratch), heap_bytes=MAX_HEAP_BYTES, count_instructions=True)
        return json.loads(run_on(board, source, files))


def with_m2cgen(windows: np.ndarray, labels: np.ndarray) -> list[int]:
    files = {}
    for i in range(TREES // _BATCH):
        forest = RandomForestRegressor(_BATCH, max_depth=DEPTH, max_features="sqrt", random_state=i)
        code = m2cgen.export_to_python(forest.fit(windows, labels))
        files[f"part{i}.mpy"] = compile_module(f"part{i}.py", code.encode(), "rv32imc")
    return measure(_M2CGEN.format(count=len(files)), "f", windows, files)


def with_emlearn(module: Path, windows: np.ndarray, labels: np.ndarray) -> list[int]:
    import emlearn  # pip install emlearn

    forest = RandomForestClassifier(TREES, max_depth=DEPTH, random_state=0).fit(windows, labels)
    text = emlearn.convert(forest, method="inline", dtype="int16_t").save(name="model", format="csv")
    rows = [line[0] for line in text.splitlines() if line]
    load = _EMLEARN.format(trees=TREES, nodes=rows.count("n"), leaves=rows.count("l"))
    return measure(load, "h", windows, {"emlearn_trees.mpy": module.read_bytes(), "model.csv": text.encode()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--emlearn", type=Path, help="emlearn_trees.mpy, for rv32imc")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    windows, labels = rng.integers(0, 128, (4000, FEATURES)), rng.integers(0, 2, 4000)  # synthetic
    compiled = compile_task(load_task("dairy-risk-paper", ["strategy.local_steps=1"]))
    structure = len(compiled.node.tests) + 4 * len(compiled.node.cuts) + 2 * 4 * TREES // 4  # with two paths
    rows = {"Byre": [count_instructions(compiled)["trees_instructions"], (TREES << DEPTH) + structure]}
    rows["m2cgen"] = with_m2cgen(windows, labels)
    if arguments.emlearn:
        rows["emlearn-micropython"] = with_emlearn(arguments.emlearn, windows, labels)
    print(f"{'':22}{'Instructions':>14}{'Model heap':>12}")
    for name, (instructions, heap_bytes) in rows.items():
        print(f"{name:22}{instructions:>14,}{heap_bytes:>12,}")


if __name__ == "__main__":
    main()
