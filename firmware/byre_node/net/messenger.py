"""Between the node and its link: rounds, models and records come in; alerts, scores and the status go out."""

import asyncio
import json
from struct import unpack_from

from byre_node import frames
from byre_node.compat import const, seldom, ticks_diff, ticks_ms, tidy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from byre_node.net.link import Link
    from byre_node.node import Node

_RECEIPT_MS = const(2000)
_STATUS_MS = const(600000)


class Messenger:
    """`health` adds to the status. Firmware `on_trial` takes no model or record: a rollback loses them."""

    @seldom
    def __init__(
        self, node: "Node", link: "Link", health: "Callable[[], dict[str, Any]]", on_trial: bool
    ) -> None:
        self._node, self._link, self._health = node, link, health
        self._request: frames.Frame | None = None
        self._answering = 0  # the checksum of the request in hand
        self._asked = asyncio.Event()
        self._receipts: list[int] = []
        self._batch = b""  # the alerts that await a receipt
        self._batch_checksum = 0
        self._batch_ms = 0
        receive = self._receive
        link.on(frames.RECEIPT, receive)
        for kind in () if on_trial else range(frames.ASK, frames.REVIEW + 1):
            link.on(kind, receive)

    async def answer_rounds(self) -> None:
        while True:
            await self._asked.wait()
            self._asked.clear()
            await self._answer()  # a method of its own, as a local here would keep training in the heap

    async def _answer(self) -> None:
        request, self._request = self._request, None
        if request:
            self._answering = request.checksum
            node = self._node
            while node.is_owed_a_turn or node.long_jobs:
                await asyncio.sleep(0.1)
            node.is_full = node.is_cramped
            reply = await node.trainer.answer(request)
            node.is_full, self._answering = False, 0
            tidy(False)
            node.wake.set()
            await self._link.send("up", reply)  # if it is lost, the coordinator asks again

    async def report(self) -> None:
        """Send whatever waits, each time that the node wakes this."""
        node, link = self._node, self._link
        told, told_ms = None, 0
        while True:
            await link.client.up.wait()
            node.wake.clear()
            now_ms = ticks_ms()
            state = (link.client.sessions, node.model.live_version, node.news)
            if (state != told or ticks_diff(now_ms, told_ms) > _STATUS_MS) and not node.is_full:
                told, told_ms = state, now_ms
                await link.send("status", self._status(), 1)
            while self._receipts:
                receipt = frames.encode(frames.RECEIPT, node.task.id, model=self._receipts.pop(0))
                await link.send("alerts", receipt)
            if node.alerts.waiting and (not self._batch or ticks_diff(now_ms, self._batch_ms) > _RECEIPT_MS):
                self._batch, self._batch_ms = self._batch or node.alerts.oldest(), now_ms
                frame = frames.encode(
                    frames.ALERTS, node.task.id, self._batch, 0, node.alerts.more_than(self._batch)
                )
                self._batch_checksum = unpack_from("<I", frame, len(frame) - 4)[0]
                await link.send("alerts", frame)
            if node.scores.batch:
                frame = frames.encode(
                    frames.SCORES, node.task.id, node.scores.batch, 0, node.model.live_version
                )
                node.scores.batch = bytearray()
                await link.send("scores", frame)
            frame = bytearray()  # free the last one
            await node.wake.wait()

    @seldom
    def _receive(self, payload: bytes) -> None:
        node, frame = self._node, frames.Frame(payload)
        if frame.kind in (frames.ASK, frames.ADOPT):
            if frame.checksum != self._answering:
                self._request = frame
                self._asked.set()
        elif frame.kind == frames.RECEIPT:
            if self._batch and frame.model == self._batch_checksum:
                node.alerts.delivered(self._batch)
                self._batch = b""
                node.wake.set()
        elif frame.task != node.task.id or node.is_full:  # the site sends it again
            pass
        elif frame.kind == frames.RECORD:
            node.take_record(frame.body)
            self._receipts.append(frame.checksum)
            node.wake.set()
        elif frame.kind == frames.REVIEW:
            node.take_review(frame.body)
        elif not self._answering:
            node.take_model(frame)

    @seldom
    def _status(self) -> str:
        from byre_node.memory import measure

        node, status = self._node, measure()
        status.update(self._health())
        status.update(node.status())
        status.update(
            {
                "online": True,
                "task": node.task.id,
                "model": node.model.live_version,
                "alerts_lost": node.alerts.lost,
                "spent": node.ledger.most_spent(),
            }
        )
        return json.dumps(status)
