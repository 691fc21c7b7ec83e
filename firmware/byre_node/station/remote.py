"""Hand the site's orders to the code in `updates`, which is loaded for as long as that takes."""

import asyncio
import json

from byre_node import frames, start
from byre_node.compat import seldom, tidy, tidy_for_a_large_job
from byre_node.station import journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from byre_node.net.link import Link


class Remote:
    """In safe mode there is no `station`. A node on trial, or with no `key`, takes no orders."""

    @seldom
    def __init__(self, link: "Link", settings: "dict[str, Any]", station: "Any") -> None:
        self.link, self.station = link, station
        self._orders: Any = None
        if "key" in settings and not journal.on_trial():
            link.on(frames.ORDER, self._receive)
            link.on(frames.PIECE, self._receive)

    @property
    def settings(self) -> "dict[str, Any]":
        return start.read_settings()

    @seldom
    async def say(self, report: "dict[str, Any]", text: bytes = b"") -> None:
        await self.link.send("care", json.dumps(report).encode() + text)

    @seldom
    async def restart(self, last_job: "Callable[[], None] | None" = None) -> None:
        self.link.client.error = OSError("restarting")
        self.link.client.end()  # now, or the broker would announce the old session's end during the next
        await asyncio.sleep(0.1)
        if self.station:
            self.station.save()
        if last_job:
            last_job()
        journal.restart()

    @seldom
    def _receive(self, payload: bytes) -> None:
        node = self.station and self.station.node
        if not self._orders and payload[1] == frames.ORDER and not (node and node.is_full):  # it comes again
            if node:
                node.long_jobs += node.is_cramped
            tidy(True)
            from byre_node.updates.orders import Orders

            self._orders = Orders(self)
            asyncio.create_task(self._obey())
        if self._orders:
            self._orders.receive(payload)

    async def _obey(self) -> None:
        node = self.station and self.station.node
        try:
            tidy_for_a_large_job()
            await self._orders.run()
        finally:
            self._orders = None
            tidy(False)
            if node:
                node.long_jobs -= node.is_cramped
