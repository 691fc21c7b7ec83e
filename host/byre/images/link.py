"""A gateway's node on MQTT. It trains in another thread, so the connection stays alive meanwhile."""

import asyncio
import json
import struct
import time
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar

from byre.images.node import Node
from byre.system import topics
from byre_node import frames
from byre_node.boards import cpython
from byre_node.net import mqtt

_STATUS_S = 600
_LOOK_S = 0.25
_SHARE_S = 1
_BETWEEN_S = 0.005  # results, or the site would take a folder of them for a flood
_MOST_WAITING = 256  # frames; the coordinator sends again whatever is dropped
_Result = TypeVar("_Result")


class Link:
    def __init__(self, node: Node, settings: dict[str, Any], workers: Executor | None = None) -> None:
        self.node, self._workers = node, workers
        self.health: dict[str, Any] = {}  # added to the status
        self.results: list[bytes] = []  # a frame of scores for each picture
        self._shares: bool = settings["shares_scores"]
        self._topic = partial(topics.of_node, settings["node"])
        self._client = mqtt.Client(
            lambda: cpython.open_stream(settings["host"], settings["port"], settings.get("tls")),
            settings["node"],
            (self._topic(topics.DOWN),),
            self._receive,
            user=settings.get("user"),
            password=settings.get("password"),
            will=(self._topic("status"), '{"online": false}'),
            timeout_ms=120_000,  # a whole model may be on its way
            max_message_bytes=node.compiled.frame_bytes,
        )
        self._inbox: asyncio.Queue[frames.Frame] = asyncio.Queue(_MOST_WAITING)
        self._answering: frames.Frame | None = None
        self._asked_again = False
        self._busy = asyncio.Lock()

    async def run(self) -> None:
        await asyncio.gather(self._client.run(), self._answer(), self._report(), self._share())

    async def work(self, job: Callable[..., _Result], *arguments: Any) -> _Result:
        """Whatever touches the node goes through here, one job at a time."""
        async with self._busy:
            return await asyncio.get_running_loop().run_in_executor(self._workers, job, *arguments)

    def _receive(self, _topic: bytes, payload: bytes) -> None:
        try:
            frame = frames.Frame(payload)
        except ValueError:
            return
        if self._answering and self._answering.checksum == frame.checksum:
            self._asked_again = True
        elif not self._inbox.full():
            self._inbox.put_nowait(frame)

    async def _answer(self) -> None:
        while True:
            frame = self._answering = await self._inbox.get()
            try:
                reply = await self.work(self.node.receive, frame)
            except (ValueError, struct.error):  # a model's frame that makes no sense
                reply = None
            self._answering, self._asked_again = None, False
            if reply:
                await self._client.publish(self._topic("up"), reply)

    async def _share(self) -> None:
        """Each result is sent once in a connection, so a site that was away or restored gets them all."""
        session, sent = None, set[bytes]()
        while self._shares:
            await self._client.up.wait()
            if session != self._client.sessions:
                session, sent = self._client.sessions, set()
            results = self.results
            for result in results:
                if result not in sent:
                    await self._client.publish(self._topic("scores"), result, 1)
                    await asyncio.sleep(_BETWEEN_S)
            sent = set(results)
            await asyncio.sleep(_SHARE_S)

    async def _report(self) -> None:
        node, told, told_s = self.node, None, 0.0
        while True:
            await self._client.up.wait()
            if self._asked_again and self._answering and self._answering.kind == frames.ASK:
                # Say that the model has come, or it is sent again with every reminder.
                self._asked_again = False
                await self._client.publish(self._topic("up"), node.whereabouts(self._answering))
            state = (self._client.sessions, node.model.live_version, dict(self.health))
            if state != told or time.monotonic() - told_s > _STATUS_S:
                told, told_s = state, time.monotonic()
                status = {
                    "online": True,
                    "task": node.compiled.id,
                    "model": node.model.live_version,
                    "ready": node.model.ready,
                    "spent": node.ledger.most_spent(),
                }
                await self._client.publish(self._topic("status"), json.dumps(self.health | status), 1, True)
            await asyncio.sleep(_LOOK_S)
