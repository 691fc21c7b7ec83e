"""Hand the site's orders to the plug-ins in `care`, which are loaded for as long as that takes."""

import asyncio
import json
import os
import sys

from byre_node import frames
from byre_node.compat import plug_in, tidy
from byre_node.station import guard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from byre_node.net.mqtt import Client


class Remote:
    """In safe mode there is no `station`. A node whose settings have no `key` takes no orders."""

    def __init__(self, client: "Client", settings: "dict[str, Any]", station: "Any") -> None:
        self.client, self.settings, self.station = client, settings, station
        self.on_trial = guard.on_trial()
        self.answered = False  # by the coordinator
        self._orders: Any = None
        self._pass_on = client.on_message
        client.on_message = self._receive

    def status(self) -> "dict[str, Any]":
        status = {name: self.settings.get(name) for name in "release firmware login authority chip".split()}  # noqa: SIM905
        size = os.statvfs(".")
        status.update({"trial": self.on_trial, "flash_bytes": size[0] * size[2]})
        return status

    async def say(self, report: "dict[str, Any]", text: bytes = b"") -> None:
        await self.client.publish("byre/%s/care" % self.settings["node"], json.dumps(report).encode() + text)

    async def restart(self, last_job: "Callable[[], None] | None" = None) -> None:
        self.client.error = OSError("restarting")
        self.client.end()  # now, or the broker would announce the old session's end during the next
        await asyncio.sleep(0.1)
        if self.station:
            self.station.save()
        if last_job:
            last_job()
        guard.restart()

    def _receive(self, topic: bytes, payload: bytes) -> None:
        kind = payload[1] if len(payload) > 1 else 0
        self.answered |= kind == frames.CLOCK
        if self.on_trial and kind not in (frames.CLOCK, frames.RECEIPT):
            return  # a rollback would lose models and records, so they wait
        if kind not in (frames.ORDER, frames.PIECE):
            self._pass_on(topic, payload)
        elif self._orders:
            self._orders.receive(payload)
        elif kind == frames.ORDER and "key" in self.settings:
            tidy(True)
            self._orders = plug_in("updates", "orders").Orders(self)
            asyncio.create_task(self._obey())
            self._orders.receive(payload)

    async def _obey(self) -> None:
        try:
            await self._orders.run()
        finally:
            self._orders = None
            for name in [each for each in sys.modules if each.startswith("byre_node.updates")]:
                del sys.modules[name]
            sys.modules["byre_node"].updates = None  # type: ignore[attr-defined]
