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
from byre_node.windowed import running
from byre_node.windowed.node import Node
from byre_node.windowed.reporting.summaries import Digest

_LOOK_S = 2


def build_node() -> tuple[Node, dict[str, Any]]:
    """The gateway's node and its settings, from the working directory."""
    return start.load(".")


async def run(compiled: Compiled, farm: str, folder: Path, watched: Path, say: Say) -> None:
    exports = Exports(compiled, farm, watched, folder / "data" / "exports")
    say(f"Watching {watched}")
    node, settings = build_node()
    link = Link(node, settings)
    link.health = lambda: {"faults": "; ".join(f"{name}: can't be used" for name in exports.problems)[:300]}
    units, digest = node.pipeline.units, Digest(node, link.client, settings["node"])
    units.floor_ms = max(units.floor_ms, 1000 * settings["floor_s"])
    try:
        await asyncio.gather(*running.jobs(node, link, settings), digest.run(), _watch(digest, exports, say))
    finally:
        digest.save()
        node.pipeline.save()


async def _watch(digest: Digest, exports: Exports, say: Say) -> None:
    node = digest.node
    while True:
        if batches := await asyncio.to_thread(exports.fresh):
            await _take(digest, batches)
            node.pipeline.save()
            exports.taken()
            for readings in batches:
                say(f"{readings.source}: {len(readings):,} new readings")
        await asyncio.sleep(_LOOK_S)


async def _take(digest: Digest, batches: list[Readings]) -> None:
    """All the files' readings in order of time, or one file's would make the others' look late."""
    times = np.concatenate([readings.times_ms for readings in batches])
    files = np.repeat(np.arange(len(batches)), [len(readings) for readings in batches])
    rows = np.concatenate([np.arange(len(readings)) for readings in batches])
    for at in np.argsort(times, kind="stable"):
        readings, row = batches[files[at]], rows[at]
        bursts = readings.bursts
        burst = array("H", bursts[row].tobytes()) if bursts is not None and bursts[row, 0] else None
        values = array("H", readings.values[row].tobytes())
        digest.node.pipeline.take(pack_subject(readings.subjects[row]), int(times[at]), values, burst)
        await asyncio.sleep(0)
        while digest.busy:
            await asyncio.sleep(0.002)
