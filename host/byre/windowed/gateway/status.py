"""A gateway's status. A board sends its own every ten minutes, but news of an export should not wait."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

from byre_node.net.link import Link

_LOOK_S = 0.5


class PromptLink(Link):
    """It remembers the last status, as the broker keeps only one and that must be whole."""

    _status: dict[str, Any] | None = None

    def send(self, leaf: str, payload: Any, qos: int = 0) -> Awaitable[bool]:
        if leaf == "status":
            self._status = json.loads(payload)
        return super().send(leaf, payload, qos)

    async def keep_current(self, news: Callable[[], dict[str, Any]]) -> None:
        """For ever, send the status again whenever any of these keys has changed."""
        while True:
            await asyncio.sleep(_LOOK_S)
            if self._status and self.client.connected and (status := self._status | news()) != self._status:
                await self.send("status", json.dumps(status), 1)
