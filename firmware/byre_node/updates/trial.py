"""Try an update, and keep it only if it boots, scores and reconnects.

The loader, which no update replaces, renames "trial" to "tried" and starts the spare slot once. Whatever
ends that run, the next boot is of the old slot, unless `judge` has rewritten "slot". The file's first line
is JSON, and the loader adds the exception that ended the run.
"""

import asyncio
import json
import os
import sys

from byre_node import start
from byre_node.alerts import Alerts
from byre_node.compat import const
from byre_node.station import journal
from byre_node.storage import Storage
from byre_node.updates import files

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

_SETTLE_S = const(3)
_MOST_CUTS = const(5)  # firmware that browns the board out looks like a power cut


def _read() -> "tuple[dict[str, Any], str]":
    with open("tried") as file:
        return json.loads(file.readline()), file.read()


def prepare(node: "Any", settings: "dict[str, Any]") -> None:
    """The first boot rehearses, and the second is the node. A new task's leaves the old history alone."""
    trial = _read()[0]
    if "fits" not in trial:
        start.program_for(settings).rehearse(node)
        # Firmware that can't take the next update must not stay.
        from byre_node.updates.orders import Orders  # noqa: F401

        trial["fits"] = node.task.layout == trial["layout"]
        files.erase(journal.SCRATCH)
        Storage(".").write("trial", json.dumps(trial).encode(), b"\n")
        journal.restart()
    if not trial["fits"]:
        node.alerts = Alerts(Storage("data"), node.wake)


async def judge(station: "Station") -> None:
    trial, remote, began_ms = _read()[0], station.remote, station.clock.uptime_ms()
    client = station.link.client
    await asyncio.sleep(_SETTLE_S)
    while True:
        if not (station.answered and client.connected):
            lack = "it did not reconnect (%s)" % (client.error or "the coordinator did not answer")
        elif trial["reads"] and not station.node.status()["readings"]:
            lack = "its readings stopped"
        else:
            break
        if station.clock.uptime_ms() - began_ms > 1000 * trial["seconds"]:
            station.save()
            raise RuntimeError(lack)
        await asyncio.sleep(0.25)
    Storage(".").write("slot", sys.path[0].encode())
    await remote.restart()


def settle(was_cut: bool) -> None:
    """At the first boot after a trial, in whichever slot won."""
    trial, why = _read()
    number, cuts = trial["number"], files.recall()["cuts"] + 1
    if number == start.read_settings()["release"]:
        files.remember({"cuts": 0})
        for name in os.listdir(sys.path[0]):
            # Delete these, as each takes a whole block of flash.
            if name.startswith("manifest-") or name in ("patch.json", "signature"):
                files.erase(sys.path[0] + "/" + name)
        journal.log("kept update %d" % number)
    elif was_cut and not why and cuts < _MOST_CUTS:
        files.remember({"cuts": cuts})
        journal.log("the power failed during update %d" % number)
    else:
        why = why or ("the power kept failing" if was_cut else "it hung")
        files.remember({"failed": number, "why": why, "cuts": 0})
        journal.log("rolled back update %d: %s" % (number, why))
    files.erase(journal.SCRATCH)
    files.erase("tried")
    journal.restart()  # with a heap that this code has not broken up
