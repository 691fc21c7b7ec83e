"""Give a finished model to the nodes that lack it. Each is dealt with alone, so none waits for another."""

import math
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass

from byre.coordinator.delivery import Delivery, Whereabouts
from byre.store.outcome import Outcome
from byre.task import Compiled
from byre_node import frames

STEP = 0  # of its frames, which belong to no round
_MOST_BACK_OFF = 20


@dataclass
class _Errand:
    where: Whereabouts | None = None  # until the node says
    due: float = -math.inf
    attempts: int = 0


class Handout:
    def __init__(
        self, compiled: Compiled, outcome: Outcome, send: Callable[[str, bytes], None], retry_s: float
    ) -> None:
        self.outcome = outcome
        self._task_id, self._send, self._retry_s = compiled.id, send, retry_s
        self._delivery = Delivery(compiled, outcome.models)
        self._errands: dict[str, _Errand] = {}

    def offer(self, node: str) -> None:
        self._errands.setdefault(node, _Errand()).due = -math.inf

    def drop(self, node: str) -> None:
        self._errands.pop(node, None)

    def receive(self, node: str, frame: frames.Frame) -> None:
        if not (errand := self._errands.get(node)):
            return
        if frame.kind == frames.BEHIND:
            if (where := Whereabouts(*struct.unpack("<IIII", frame.body))) != errand.where:
                self._errands[node] = _Errand(where)
        elif frame.kind == frames.REFUSED or frame.model == self.outcome.version(node):
            self.drop(node)

    def tick(self) -> None:
        now = time.monotonic()
        for node, errand in self._errands.items():
            if now >= errand.due:
                route = (
                    self._delivery.route(errand.where, *self.outcome.holding(node)) if errand.where else []
                )
                adopt = frames.encode(frames.ADOPT, self._task_id, b"", STEP, self.outcome.version(node))
                for frame in (*route, bytes(adopt)):
                    self._send(node, frame)
                errand.attempts += 1
                errand.due = now + self._retry_s * min(errand.attempts, _MOST_BACK_OFF)
