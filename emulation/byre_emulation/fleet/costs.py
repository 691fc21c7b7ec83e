"""What every family's benchmark shares: the wiring, times, wear and the smallest heap."""

import tomllib
from collections.abc import Callable
from typing import Any

from byre.build import footprint
from byre.build.filesystem import BLOCK_BYTES
from byre.errors import ByreError
from byre.site import wiring
from byre.task import Compiled
from byre_emulation.boards.rv32 import FLASH_BYTES, MAX_HEAP_BYTES
from byre_emulation.fleet.family import Progress

MEGAHERTZ = 160
_HEAP_STEP = 1024
_LEAST_HEAP_BYTES = 32 * 1024  # in which no node runs
_RATED_ERASES = 100_000  # of a sector, as makers of NOR flash commonly state


def default_wiring(compiled: Compiled) -> dict[str, Any]:
    """The settings of a newly enrolled node, which takes lines on a UART."""
    return {"station": wiring.station_settings(wiring.Wiring(**tomllib.loads(wiring.TEMPLATE)), compiled)}


def years_of_life(compiled: Compiled, settings: dict[str, Any], erases_a_day: int) -> int:
    """Of a 4 MB flash. littlefs spreads the erases over the blocks that no lasting file holds."""
    lasting = footprint.slots_bytes(compiled, "rv32imc", settings) + 1024 * compiled.history_kilobytes
    return (FLASH_BYTES - lasting) // BLOCK_BYTES * _RATED_ERASES // (365 * max(1, erases_a_day))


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
    """To within `step`. The search starts from the task's own estimate, in strides that double."""
    estimate = compiled.heap_bytes(default_wiring(compiled)["station"])
    fails = works = min(estimate // step * step, MAX_HEAP_BYTES)
    stride, tries = 2 * step, 0
    progress("Finding the smallest heap", 0, 1)
    while not trial(compiled, works):
        if works == MAX_HEAP_BYTES:
            raise ByreError(f"{compiled.task.name} does not run in {works:,} bytes of heap; make it smaller.")
        fails, works, stride = works, min(works + stride, MAX_HEAP_BYTES), 2 * stride
    while fails == works:
        fails, stride = max(works - stride, _LEAST_HEAP_BYTES), 2 * stride
        if fails > _LEAST_HEAP_BYTES and trial(compiled, fails):
            works = fails
    while works - fails > step:
        tries += 1
        progress("Finding the smallest heap", tries, tries + ((works - fails) // step).bit_length())
        middle = (fails + works) // 2 // step * step
        fails, works = (fails, middle) if trial(compiled, middle) else (middle, works)
    return works
