"""The faults that strike a fleet while it trains. docs/reference/faults.md describes each."""

import random
import struct
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from byre.coordinator import long_vectors
from byre.coordinator.replies import unpack_sums
from byre_node import frames

if TYPE_CHECKING:
    from byre_emulation.fleet.fleet import Fleet

OF_MESSAGES = ("loss", "duplicate", "delay")  # these are the proxy's
LIES = ("reversed", "huge", "random")
_OUTAGE_S = {"partition": 1.5, "power": 0.1, "broker": 0.3, "coordinator": 0.0}
_MOST_POLLS = 4  # into a round, before its faults strike
_HUGE_SHIFT = 15


class Chaos:
    """Which fault strikes whom in which round follows from the seed. Call `poll` after the fleet's."""

    def __init__(self, fleet: "Fleet") -> None:
        self._fleet, self._odds, self._seed = fleet, fleet.options.faults, fleet.options.seed or 0
        self._round = self._polls = 0
        self._planned: list[tuple[int, str, str]] = []  # at which poll, what, and to whom
        self._outages: dict[tuple[str, str], float] = {}  # and when each ends
        self.struck: Counter[str] = Counter()
        names = sorted(fleet.run.nodes)
        self._luck("liars").shuffle(names)
        self.liars: dict[str, str] = {}  # by the table's name for the node
        for lie in LIES:
            count = round(self._odds.get(lie, 0) * len(names))
            self.liars |= dict.fromkeys(names[len(self.liars) : len(self.liars) + count], lie)

    def is_off(self, name: str) -> bool:
        return ("power", name) in self._outages

    def poll(self, round_: int) -> None:
        if round_ != self._round:
            self._round, self._polls = round_, 0
            self._planned = [(0, *rest) for _, *rest in self._planned] + self._plan(round_)  # type: ignore[assignment]
        due = [fault for fault in self._planned if fault[0] <= self._polls]
        self._polls += 1
        for fault in due:
            self._planned.remove(fault)
            if fault[1:] not in self._outages:
                self._switch(*fault[1:], on=False)
                self._outages[fault[1:]] = time.monotonic() + _OUTAGE_S[fault[1]]
                self.struck[fault[1]] += 1
        self.mend(time.monotonic())

    def mend(self, until: float = float("inf")) -> None:
        for (kind, name), end in sorted(self._outages.items()):
            # The coordinator can't start without its broker.
            if end <= until and not (kind == "coordinator" and ("broker", "") in self._outages):
                del self._outages[kind, name]
                self._switch(kind, name, on=True)

    def wrap(self, receive: Callable[[str, bytes], None]) -> Callable[[str, bytes], None]:
        """A handler of nodes' replies, which gets the liars' updates as they would have sent them."""
        lies = {self._fleet.run.nodes[name]: lie for name, lie in self.liars.items()}

        def on_reply(node: str, data: bytes) -> None:
            engine = self._fleet.coordinator.engine
            if (
                node in lies
                and engine.phase
                and engine.phase.label == "gradient"
                and node in engine.phase.asks
            ):
                frame, release = frames.Frame(data), engine.phase.asks[node].release
                if release and (frame.kind, frame.step) == (frames.REPLY, engine.step):
                    data = _falsify(frame, release.length, lies[node], self._luck(node, frame.step))
            receive(node, data)

        return on_reply

    def _plan(self, round_: int) -> list[tuple[int, str, str]]:
        victims = [(kind, name) for kind in ("partition", "power") for name in self._fleet.run.nodes]
        planned = []
        for kind, name in [*victims, ("broker", ""), ("coordinator", "")]:
            if kind in self._odds and (luck := self._luck(kind, name, round_)).random() < self._odds[kind]:
                planned.append((luck.randrange(_MOST_POLLS), kind, name))
        return planned

    def _switch(self, kind: str, name: str, on: bool) -> None:
        fleet = self._fleet
        if kind == "partition" and fleet.proxy:
            (fleet.proxy.partitioned.discard if on else fleet.proxy.partitioned.add)(fleet.run.nodes[name])
        elif kind == "power":
            fleet.boards[name].start() if on else fleet.boards[name].stop()
        elif kind == "broker":
            fleet.broker.start() if on else fleet.broker.stop(grace_s=0)
        elif kind == "coordinator" and on:
            fleet.replace_coordinator()

    def _luck(self, *what: object) -> random.Random:
        return random.Random(repr((self._seed, *what)))


def _falsify(frame: frames.Frame, length: int, lie: str, luck: random.Random) -> bytes:
    errors, shift = struct.unpack_from(frames.REPLY_FORMAT, frame.body)
    sums = unpack_sums(frame.body[frames.REPLY_BYTES :], length)
    if lie == "reversed":
        sums = -sums
    else:  # as large as the true one, unless it is huge
        noise = np.random.default_rng(luck.getrandbits(32)).normal(size=length)
        sums, shift = noise * np.sqrt(np.mean(sums**2)), _HUGE_SHIFT if lie == "huge" else shift
    levels = sums.clip(-32767, 32767).astype(np.int64)
    body = long_vectors.compress(levels, max(16, len(frame.body) - frames.REPLY_BYTES))[0]
    head = struct.pack(frames.REPLY_FORMAT, errors, shift)
    return bytes(frames.encode(frames.REPLY, frame.task, body, frame.step, frame.model, head))
