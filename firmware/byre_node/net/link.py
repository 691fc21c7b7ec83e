"""The node's connection to the site's broker. No other part of the firmware knows a topic."""

from byre_node import frames
from byre_node.compat import seldom
from byre_node.net import mqtt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any

    from byre_node.board import Board, Stream


class Link:
    """Run `client.run()` as a task."""

    @seldom
    def __init__(self, board: "Board", settings: "dict[str, Any]") -> None:
        self._board, self._broker = board, (settings["host"], settings["port"], settings.get("tls"))
        self._topic = "byre/%s/" % settings["node"]
        self._handlers: dict[int, Callable[[bytes], object]] = {}
        self.client = mqtt.Client(
            self._connect,
            settings["node"],
            (self._topic + "down",),
            self.receive,
            user=settings.get("user"),
            password=settings.get("password"),
            will=(self._topic + "status", '{"online": false}'),
            keepalive_s=settings.get("keepalive_s", 60),
            max_message_bytes=frames.MAX_BYTES,
        )

    @seldom
    def on(self, kind: int, handler: "Callable[[bytes], object]") -> None:
        """The handler gets each frame of this kind, still to be checked. It must not block."""
        self._handlers[kind] = handler

    def send(self, leaf: str, payload: "mqtt.Data", qos: int = 0) -> "Awaitable[bool]":
        """Whether it was written, or with QoS 1 acknowledged. The broker keeps the latest status."""
        return self.client.publish(self._topic + leaf, payload, qos, leaf == "status")

    def _connect(self) -> "Awaitable[Stream]":
        return self._board.open_stream(*self._broker)

    def receive(self, _topic: bytes, payload: bytes) -> None:
        if len(payload) > 1 and payload[1] in self._handlers:
            self._handlers[payload[1]](payload)
