"""What a task costs on the emulated board, with the node wired as `byre enroll` leaves it."""

import json
import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from byre.build import footprint, image
from byre.errors import ByreError
from byre.report.runs import Run
from byre.task.fields import DAY_MS
from byre.windowed import Compiled
from byre.windowed.packing import pack_readings
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.rv32 import DEFAULT_HEAP_BYTES
from byre_emulation.boards.script import run_on
from byre_emulation.fleet.costs import MEGAHERTZ, default_wiring, smallest_heap, with_times, years_of_life
from byre_emulation.fleet.fleet import Fleet, NodeStopped, Options, Progress
from byre_emulation.windowed.bench import workload

_TICKS = 240
_PATIENCE_S = 60
_UNLINKED = {"node": workload.NODE, "host": "", "port": 0}
_SPARE_BYTES = 8192  # of heap while counting, about what the default task has on an ESP32-C3


def bench(compiled: Compiled, progress: Progress) -> dict[str, Any]:
    if reason := QemuBoard.missing_tools():
        raise ByreError(reason)
    heap_bytes = smallest_heap(compiled, progress, fits)
    progress("Counting instructions", 0, 1)
    settings = default_wiring(compiled)
    # The smallest heap can differ by a kibibyte between runs, and would move the counts. The estimate can't.
    usual_bytes = (compiled.heap_bytes(settings["station"]) + _SPARE_BYTES) // 1024 * 1024
    counts = count_instructions(compiled, max(usual_bytes, heap_bytes + _SPARE_BYTES // 2))
    return {
        "task": compiled.task.name,
        **with_times(counts),
        "megahertz": MEGAHERTZ,
        "heap_bytes": heap_bytes,
        "flash_bytes": footprint.flash_bytes(compiled, "rv32imc", settings),
        "flash_years": years_of_life(compiled, settings, counts["erases_a_day"]),
        "history_days": round(compiled.history_days, 1),
        "animals": compiled.node.max_subjects,
    }


def count_instructions(compiled: Compiled, heap_bytes: int = DEFAULT_HEAP_BYTES) -> dict[str, int]:
    """The same every time. Garbage collection is included, so the heap's size matters a little."""
    task = compiled.node
    passes = max(task.size, -(-_TICKS // task.max_subjects))
    slots = task.size + passes + 1  # the last ends each animal's period for her baseline
    files = workload.stored_files(compiled) | {
        "task.json": compiled.json(late_minutes=0, baseline_slots=task.baseline_slots and slots - 1),
        "settings.json": image.settings_file(
            compiled, {"board": "emulated", **_UNLINKED, **default_wiring(compiled)}
        ),
        "readings": pack_readings(compiled, workload.readings(compiled, slots)),
        "request": workload.gradient_request(compiled),
    }
    source = (
        Path(__file__).with_name("probe.py").read_text(encoding="utf-8") + f"\nmain({task.size}, {passes})"
    )
    with tempfile.TemporaryDirectory(prefix="byre-bench-") as scratch:
        board = QemuBoard(
            Path(scratch), seed=bytes(32), heap_bytes=heap_bytes, count_instructions=True, repeatable=True
        )
        counts: dict[str, int] = json.loads(
            run_on(board, source, files, 1800, linked=True, **compiled.economies(default_wiring(compiled)))
        )
    examples = workload.windows(compiled) * compiled.task.strategy.local_steps
    counts["train_instructions_per_example"] = -(-counts["round_instructions"] // examples)
    erases = counts.pop("erases") / passes
    for_baselines = max(0, counts.pop("last_erases") - erases) / (task.baseline_slots or math.inf)
    counts["erases_a_day"] = math.ceil((erases + for_baselines) * DAY_MS / task.period_ms)
    return dict(sorted(counts.items()))


def fits(compiled: Compiled, heap_bytes: int, settings: dict[str, Any] | None = None) -> bool:
    """Whether a node with a full herd boots, connects, scores and gets through every kind of phase."""
    strategy = compiled.task.strategy.model_copy(
        update={"rounds": 3, "local_steps": min(2, compiled.task.strategy.local_steps)}
    )
    compiled = replace(compiled, task=compiled.task.model_copy(update={"strategy": strategy}))
    every, herd = workload.readings(compiled, compiled.node.size + 3), compiled.node.max_subjects
    readings, last = every[: len(every) - herd], every[len(every) - herd :]
    options = Options(
        "qemu", seed=0, board={"heap_bytes": heap_bytes}, settings=settings or default_wiring(compiled)
    )
    scored: list[bytes] = []
    with tempfile.TemporaryDirectory(prefix="byre-bench-") as scratch:
        run = Run.create(Path(scratch), compiled, [workload.NODE])
        try:
            with Fleet(run, readings, options, lambda *_: None) as fleet:
                fleet.coordinator.handlers["scores"] = lambda _, payload: scored.append(payload)
                fleet.start(workload.stored_files(compiled, 200))
                fleet.train()
                # A wired node sends scores at once only while its link is up, as it surely is by now.
                fleet.feed.push(fleet.tokens[workload.NODE], last, pause=True)
                deadline = time.monotonic() + _PATIENCE_S
                while (fleet.feed.backlog() or not scored) and time.monotonic() < deadline:
                    fleet.poll()
                fleet.inspect()
        except NodeStopped as error:
            if "MemoryError" not in str(error):
                raise
            return False
    if not scored:
        raise ByreError(f"The node of {compiled.task.name} sent no score, so its heap can't be measured.")
    return True
