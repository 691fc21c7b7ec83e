"""`byre gateway` for a windowed task: the board's firmware under CPython, fed from exported tables."""

import asyncio
from array import array
from pathlib import Path
from typing import Any

import numpy as np

from byre.coordinator.events import pack_subject
from byre.system import Say
from byre.windowed import Compiled
from byre.windowed.exports import Exports
from byre.windowed.readings import Readings
from byre_node import start
from byre_node.net.link import Link
from byre_node.windowed.node import Node
from byre_node.windowed.reporting.summaries import Summaries

_LOOK_S = 2


def build_node() -> tuple[Node, dict[str, Any]]:
    """The gateway's node and its settings, from the working directory."""
    return start.load(".")


async def run(compiled: Compiled, farm: str, folder: Path, watched: Path, say: Say) -> None:
    exports = Exports(compiled, farm, watched, folder / "data" / "exports")
    say(f"Watching {watched}")
    node, settings = build_node()
    link = Link(node.board, settings)
    summaries = node.summaries = Summaries(node, link)

    def health() -> dict[str, Any]:
        return {"faults": "; ".join(f"{name}: can't be used" for name in exports.problems)[:300]}

    try:
        await asyncio.gather(
            *start.jobs(node, link, health), summaries.run(), _watch(summaries, exports, say)
        )
    finally:
        summaries.save()
        node.pipeline.save()


async def _watch(summaries: Summaries, exports: Exports, say: Say) -> None:
    node = summaries.node
    while True:
        if batches := await asyncio.to_thread(exports.fresh):
            await _take(summaries, batches)
            node.pipeline.save()
            exports.taken()
            for readings in batches:
                say(f"{readings.source}: {len(readings):,} new readings")
        await asyncio.sleep(_LOOK_S)


async def _take(summaries: Summaries, batches: list[Readings]) -> None:
    """All the files' readings in order of time, or one file's would make the others' look late."""
    times = np.concatenate([readings.times_ms for readings in batches])
    files = np.repeat(np.arange(len(batches)), [len(readings) for readings in batches])
    rows = np.concatenate([np.arange(len(readings)) for readings in batches])
    for at in np.argsort(times, kind="stable"):
        readings, row = batches[files[at]], rows[at]
        bursts = readings.bursts
        burst = array("H", bursts[row].tobytes()) if bursts is not None and bursts[row, 0] else None
        values = array("H", readings.values[row].tobytes())
        summaries.node.pipeline.take(pack_subject(readings.subjects[row]), int(times[at]), values, burst)
        await asyncio.sleep(0)
        while summaries.busy:
            await asyncio.sleep(0.002)
