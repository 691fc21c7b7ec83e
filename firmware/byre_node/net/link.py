"""The node on MQTT: rounds, records, alerts, scores and its status."""

import asyncio
import gc
import json
from struct import unpack_from

from byre_node import frames
from byre_node.compat import const, ticks_diff, ticks_ms
from byre_node.net import mqtt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from byre_node.boards import Board
    from byre_node.windowed.node import Node

_RECEIPT_MS = const(2000)
_STATUS_MS = const(600000)


def connect(
    board: "Board", settings: "dict[str, Any]", receive: "Callable[[bytes, bytes], object]"
) -> mqtt.Client:
    name, host, port, tls = settings["node"], settings["host"], settings["port"], settings.get("tls")
    return mqtt.Client(
        lambda: board.open_stream(host, port, tls),
        name,
        ("byre/%s/down" % name,),
        receive,
        user=settings.get("user"),
        password=settings.get("password"),
        will=("byre/%s/status" % name, '{"online": false}'),
        keepalive_s=settings.get("keepalive_s", 60),
        max_message_bytes=frames.MAX_BYTES,
    )


class Link:
    """A plug-in may add to `handlers`, by kind of frame, and set `health` to add to the status."""

    def __init__(self, node: "Node", settings: "dict[str, Any]") -> None:
        self._node = node
        self._topic = "byre/%s/" % settings["node"]
        self.client = connect(node.board, settings, self._receive)
        self.handlers: dict[int, Callable[[frames.Frame], object]] = {}
        self.health: Callable[[], dict[str, Any]] = dict
        self._request: frames.Frame | None = None
        self._answering: frames.Frame | None = None
        self._asked = asyncio.Event()
        self._receipts: list[int] = []
        self._batch = b""  # the alerts that await a receipt
        self._batch_checksum = 0
        self._batch_ms = 0

    async def answer_rounds(self) -> None:
        while True:
            await self._asked.wait()
            self._asked.clear()
            request = self._answering = self._request
            if request:
                await self._reply(await self._node.trainer.answer(request))
                self._node.wake.set()

    async def _reply(self, reply: "bytes | bytearray") -> None:
        self._answering = None
        await self.client.publish(self._topic + "up", reply)  # if it is lost, the coordinator asks again

    async def report(self) -> None:
        """Send whatever waits, each time that the node wakes this."""
        node, client = self._node, self.client
        told, told_ms = None, 0
        while True:
            await client.up.wait()
            node.wake.clear()
            now_ms = ticks_ms()
            state = (client.sessions, node.model.live_version)
            if state != told or ticks_diff(now_ms, told_ms) > _STATUS_MS:
                told, told_ms = state, now_ms
                await client.publish(self._topic + "status", self._status(), 1, True)
            while self._receipts:
                receipt = frames.encode(frames.RECEIPT, node.task.id, model=self._receipts.pop(0))
                await client.publish(self._topic + "alerts", receipt)
            if node.alerts.waiting and (not self._batch or ticks_diff(now_ms, self._batch_ms) > _RECEIPT_MS):
                self._batch, self._batch_ms = self._batch or node.alerts.oldest(), now_ms
                frame = frames.encode(frames.ALERTS, node.task.id, self._batch)
                self._batch_checksum = unpack_from("<I", frame, len(frame) - 4)[0]
                await client.publish(self._topic + "alerts", frame)
            if node.scorer.batch:
                frame = frames.encode(
                    frames.SCORES, node.task.id, node.scorer.batch, 0, node.model.live_version
                )
                node.scorer.batch = bytearray()
                await client.publish(self._topic + "scores", frame)
            frame = bytearray()  # free the last one
            await node.wake.wait()

    def _receive(self, _topic: bytes, payload: bytes) -> None:
        node, frame = self._node, frames.Frame(payload)
        if frame.kind in (frames.ASK, frames.ADOPT):
            if not (self._answering and self._answering.checksum == frame.checksum):
                self._request = frame
                self._asked.set()
        elif frame.kind == frames.RECEIPT:
            if self._batch and frame.model == self._batch_checksum:
                node.alerts.delivered(self._batch)
                self._batch = b""
                node.wake.set()
        elif frame.kind in self.handlers:
            self.handlers[frame.kind](frame)
        elif frame.task != node.task.id:
            pass
        elif frame.kind == frames.RECORD:
            node.take_record(frame.body)
            self._receipts.append(frame.checksum)
            node.wake.set()
        elif frames.DELTA <= frame.kind <= frames.SCALING and not self._answering:
            node.model.receive(frame, node.trainer.sums)

    def _status(self) -> str:
        node = self._node
        gc.collect()
        status = self.health()
        status.update(node.status())
        status.update(
            {
                "online": True,
                "task": node.task.id,
                "model": node.model.live_version,
                "alerts_lost": node.alerts.lost,
                "spent": node.ledger.most_spent(),
                "heap_free": gc.mem_free() if hasattr(gc, "mem_free") else None,
            }
        )
        return json.dumps(status)
