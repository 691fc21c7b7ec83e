"""Safe mode: no sensors, history or model. The node says why, takes orders, and tries again in an hour."""

import asyncio
import json

from byre_node import start
from byre_node.compat import const
from byre_node.net.link import Link
from byre_node.station import journal
from byre_node.station.health import identity
from byre_node.station.remote import Remote
from byre_node.station.signals import Signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BEATS = const(14400)


def run_safely(board: "Any", crash: "str | None") -> None:
    asyncio.run(_run(board, crash))


async def _run(board: "Any", crash: "str | None") -> None:
    settings = start.read_settings()
    link = Link(board, settings)
    Remote(link, settings, None)
    client, status = link.client, identity(settings)
    status.update({"online": True, "safe_mode": True, "crash": crash})
    signals, watchdog, told = Signals(settings["station"]), journal.watchdog(), 0
    asyncio.create_task(client.run())
    if hasattr(board, "keep_online"):
        asyncio.create_task(board.keep_online(None))
    for beat in range(_BEATS):
        watchdog.feed()
        signals.light(beat & 1)
        if not beat % 40:
            print("byre: safe mode, after", crash)
        if client.connected and client.sessions != told:
            told = client.sessions
            await link.send("status", json.dumps(status), 1)
        await asyncio.sleep(0.25)
