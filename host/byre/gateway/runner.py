"""A node on a PC or Pi: the board's firmware under CPython, fed from a folder of exports.

settings.json, task.json   as on a board
gateway.json               the task in full, which says how to read a table
data/                      history, ledger, models and alerts
exports/                   where the farm's software saves its tables
"""

import asyncio
import contextlib
import json
from array import array
from pathlib import Path
from typing import Any

import numpy as np

from byre.build import image
from byre.coordinator.events import pack_subject
from byre.errors import ByreError
from byre.gateway.exports import Exports
from byre.images import require_extra
from byre.images.task import Compiled as NetworkTask
from byre.service.serving import Say
from byre.site.files import write_private
from byre.site.folder import Site
from byre.site.pause import alone
from byre.site.roster import Enrolment, Roster
from byre.task import compile_task
from byre.task.loading import restore_task
from byre.windowed.readings import Readings
from byre_node import start
from byre_node.net.link import Link
from byre_node.windowed import running
from byre_node.windowed.node import Node
from byre_node.windowed.reporting.summaries import Digest

FORMAT = 1
_LOOK_S = 2


def write_gateway(site: Site, enrolment: Enrolment, folder: Path) -> None:
    """Writing it again keeps the node's history and ledger."""
    described = folder / "gateway.json"
    is_own = described.exists() and json.loads(described.read_bytes())["farm"] == enrolment.farm
    if not is_own and folder.exists() and any(folder.iterdir()):
        raise ByreError(f"{folder} is in use, and not as {enrolment.farm}'s gateway; choose a new folder.")
    compiled = site.compiled
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    settings = Roster(site).connection(enrolment) | {"board": "cpython", "sources": []}
    task = compiled.task.model_dump(mode="json")
    write_private(described, json.dumps({"format": FORMAT, "farm": enrolment.farm, "task": task}))
    write_private(folder / "settings.json", image.settings_file(compiled, settings))
    write_private(folder / "task.json", compiled.json())
    (folder / "exports").mkdir(exist_ok=True)


def build_node() -> tuple[Node, dict[str, Any]]:
    """The gateway's node and its settings, from the working directory."""
    return start.load(".")


def run_gateway(folder: Path, exports_folder: Path | None, say: Say) -> None:
    """Until interrupted."""
    folder = folder.absolute()
    watched = (exports_folder or folder / "exports").absolute()
    if not (folder / "gateway.json").is_file():
        raise ByreError(
            f"{folder} is not a gateway's folder; make one with `byre enroll SITE FARM --gateway DIR`."
        )
    if not watched.is_dir():
        raise ByreError(f"{watched} is not a folder; give the one that the farm's software exports to.")
    described = json.loads((folder / "gateway.json").read_bytes())
    if described["format"] != FORMAT:
        raise ByreError(f"{folder} has format {described['format']}, from another Byre; upgrade this one.")
    compiled = compile_task(restore_task(described["task"], str(folder / "gateway.json")))
    with (
        alone(folder / "gateway.lock", f"{folder} has a gateway running already; stop that first."),
        contextlib.chdir(folder),
    ):
        if isinstance(compiled, NetworkTask):
            require_extra()
            from byre.images import gateway

            say(f"Watching {watched}")
            return asyncio.run(gateway.run(compiled, folder, watched, say))
        exports = Exports(compiled, described["farm"], watched, folder / "data" / "exports")
        say(f"Watching {watched}")
        asyncio.run(_run(exports, say))


async def _run(exports: Exports, say: Say) -> None:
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
