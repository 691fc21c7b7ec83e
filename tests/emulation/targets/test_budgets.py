"""The board's budgets. Instruction counts are exact, so any rise shows."""

import json

import pytest

from byre.build import filesystem, footprint, image
from byre.task import compile_task, load_task
from byre.windowed.packing import pack_readings
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.rv32 import FLASH_BYTES
from byre_emulation.fleet.costs import default_wiring
from byre_emulation.windowed import bench
from byre_emulation.windowed.bench import workload
from byre_node import alerts
from byre_node.windowed.sensing import rows
from support import byre, require, run_on

pytestmark = pytest.mark.board

# What the counts are now, for a wired node on a tight heap. Lower one when it falls; a rise of over 3% fails.
COUNTS = {
    "dairy-risk-paper": {
        "trees_instructions": 25_400,
        "tick_instructions": 691_000,
        "train_instructions_per_example": 178_000,
    },
    "dairy-risk": {
        "trees_instructions": 7_300,
        "tick_instructions": 560_000,
        "train_instructions_per_example": 58_400,
    },
}
MOST_TREES_INSTRUCTIONS = 29_800
MOST_ERASES_A_DAY = 5000


def allowed_heap(compiled):
    """What `byre flash` asks of a chip, and the heap's own tables, which take 3 bits for each 16 bytes."""
    return compiled.heap_bytes(default_wiring(compiled)["station"]) * 131 // 128


@pytest.fixture(autouse=True)
def tools():
    require(QemuBoard.missing_tools())


@pytest.mark.parametrize("task", COUNTS)
def test_no_count_regresses(task):
    costs = json.loads(byre("bench", task, "--json").stdout)
    for name, count in COUNTS[task].items():
        assert 0.8 * count < costs[name] <= 1.03 * count, name
        assert costs[name.replace("instructions", "ms")] == pytest.approx(costs[name] / 160_000, abs=1e-3)
    assert costs["trees_instructions"] <= MOST_TREES_INSTRUCTIONS
    assert 0 < costs["erases_a_day"] <= MOST_ERASES_A_DAY and costs["flash_years"] >= 10
    assert 48_000 < costs["heap_bytes"] <= allowed_heap(compile_task(load_task(task)))
    assert costs["flash_bytes"] <= FLASH_BYTES
    assert costs["history_days"] >= 28


def test_counts_are_the_same_each_time():
    compiled = compile_task(load_task("farms20"))
    assert bench.count_instructions(compiled) == bench.count_instructions(compiled)


@pytest.mark.parametrize("task", ["cow-behaviour", "mastitis"])
def test_the_other_examples_fit_the_heap_that_is_asked_for_them(task):
    compiled = compile_task(load_task(task))
    assert bench.fits(compiled, allowed_heap(compiled) // 1024 * 1024)


def test_a_full_herds_full_flash_takes_no_more_than_is_said():
    compiled = compile_task(load_task("dairy-risk"))
    task, files = compiled.node, image.node_files(compiled, "rv32imc", {})
    files |= {f"b/{name[2:]}": content for name, content in files.items() if name.startswith("a/")}
    files |= workload.stored_files(compiled, compiled.history_units)
    _, file_bytes, count = rows.geometry(task.max_subjects, task.animal_words)
    files |= {f"data/herd/rows2-{number}": bytes(file_bytes) for number in range(count + 1)}
    files["data/alerts"] = bytes(alerts.MAX_BYTES)
    said_bytes = footprint.flash_bytes(compiled, "rv32imc", {})
    assert filesystem.read_image(filesystem.build_image(files, said_bytes - 8 * 4096)) == files


TICKS = """
import gc, struct
from byre_node import start
from byre_node.windowed import feed as packed
start.learn_names()  # as on a farm, or the count would depend on which rare functions have run
node = start.load(".")[0]
layout = packed.record_format(node.task)
with open("readings", "rb") as file:
    records = [struct.unpack(layout, file.read(struct.calcsize(layout))) for _ in range(7)]

def heap_after(first, last):
    for tick in range(first, last):
        record = records[tick % 7]
        packed.take(node, (records[0][0] + tick * 300000,) + record[1:])
        node.scores.batch = bytearray()
    node.history.save()  # or the count would depend on how full its batch for flash is
    gc.collect()
    return gc.mem_alloc()

used = [0, 0]
used[0] = heap_after(0, 1000)
used[1] = heap_after(1000, 10000)
print(used[0], used[1], node.ledger.open_block)
"""


@pytest.mark.parametrize("task", COUNTS)
def test_the_heap_is_no_fuller_after_ten_thousand_ticks(tmp_path, task):
    compiled = compile_task(load_task(task, ["herd.max_animals=1"]))
    files = workload.stored_files(compiled, 1) | {
        "task.json": compiled.json(),
        "settings.json": image.settings_file(compiled, {"board": "emulated"}),
        "readings": pack_readings(compiled, workload.readings(compiled, 7)),
    }
    early, late, blocks = map(
        int, run_on(QemuBoard(tmp_path, seed=bytes(32)), TICKS, files, 500, linked=True).split()
    )
    assert blocks > 1
    assert late <= early
