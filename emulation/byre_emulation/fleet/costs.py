"""What every family's benchmark shares: times from counts of instructions, and the smallest heap."""

from collections.abc import Callable
from typing import Any

from byre.errors import ByreError
from byre_emulation.boards.rv32 import DEFAULT_HEAP_BYTES, MAX_HEAP_BYTES
from byre_emulation.fleet.family import Progress

MEGAHERTZ = 160
_HEAP_STEP = 1024


def with_times(counts: dict[str, int]) -> dict[str, float]:
    times = {
        name.replace("instructions", "ms"): round(count / MEGAHERTZ / 1000, 3)
        for name, count in counts.items()
        if "instructions" in name
    }
    return {**counts, **times}


def smallest_heap(
    compiled: Any, progress: Progress, trial: Callable[[Any, int], bool], step: int = _HEAP_STEP
) -> int:
    """To within `step`, by bisection."""
    fails, works, tries = 32 * 1024, DEFAULT_HEAP_BYTES, 0
    while not trial(compiled, works):
        if works == MAX_HEAP_BYTES:
            raise ByreError(f"{compiled.task.name} does not run in {works:,} bytes of heap; make it smaller.")
        fails, works = works, 2 * works
    while works - fails > step:
        tries += 1
        progress("Finding the smallest heap", tries, tries + ((works - fails) // step).bit_length())
        middle = (fails + works) // 2 // step * step
        fails, works = (fails, middle) if trial(compiled, middle) else (middle, works)
    return works
