"""Messages on their way from the network's thread to the coordinator's, in a queue for each node.

Nodes take turns, so one that floods the site delays no other. The broker sends all nodes' messages down one
connection, though, so a topic that is written faster than it can be read is left out of the subscription.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from byre.system import topics

MESSAGES_A_SECOND = 2000
MUTE_S = 60
_BURST_S = 0.5  # so many seconds' worth may come at once
_MESSAGE_BYTES = 4096  # a longer message counts as several
_MOST_WAITING_BYTES = 32 << 20  # past which a node's oldest messages go
_TURN_BYTES = 8192
_LEAST_BYTES = 256  # what holding and handling any message costs
_MESSAGES_AT_ONCE = 2000
_PAUSE_S, _MOST_PAUSES = 0.01, 10
_STRANGERS = ""


@dataclass
class _Lane:
    messages: deque[tuple[str, bytes]] = field(default_factory=deque)
    waiting_bytes: int = 0
    # When it would finish sending its messages so far, if it kept to the allowed rate.
    calm_at: float = -math.inf

    def pop(self) -> tuple[str, bytes]:
        message = self.messages.popleft()
        self.waiting_bytes -= max(len(message[1]), _LEAST_BYTES)
        return message


class Inbox:
    """`nodes` are those that are known; all other names share a queue.

    `subscribe` is called, on either thread, with all the topic filters that are wanted from then on.
    """

    def __init__(self, leaves: Iterable[str], subscribe: Callable[[list[str]], None], guarded: bool) -> None:
        self.nodes: frozenset[str] = frozenset()
        self._leaves, self._subscribe, self._guarded = tuple(leaves), subscribe, guarded
        self._arrival = threading.Condition()
        self._lanes: dict[str, _Lane] = {}
        self._turns: dict[str, _Lane] = {}  # those with messages, the longest unserved first
        self._muted: dict[tuple[str, str], float] = {}  # by node and leaf, until when
        self._flooders: set[str] = set()
        self._read_at = -math.inf

    def filters(self) -> list[str]:
        """MQTT can't leave one node out of a wildcard, so the others are then named."""
        found = []
        for leaf in self._leaves:
            if muted := {node for node, each in self._muted if each == leaf}:
                found += [topics.of_node(node, leaf) for node in sorted(self.nodes - muted)]
            else:
                found.append(topics.of_every_node(leaf))
        return found

    def put(self, topic: str, payload: bytes) -> None:
        node, leaf = topics.split(topic)
        node = node if node in self.nodes else _STRANGERS
        now = self._read_at = time.monotonic()
        with self._arrival:
            if (node, leaf) in self._muted:
                return
            lane = self._lanes.get(node) or self._lanes.setdefault(node, _Lane())
            lane.calm_at = max(lane.calm_at, now) + (1 + len(payload) // _MESSAGE_BYTES) / MESSAGES_A_SECOND
            if self._guarded and lane.calm_at > now + _BURST_S:
                self._mute(node, leaf, lane, now)
                return
            lane.messages.append((topic, payload))
            lane.waiting_bytes += max(len(payload), _LEAST_BYTES)
            while self._guarded and lane.waiting_bytes > _MOST_WAITING_BYTES:
                lane.pop()
                self._flooders.add(node)
            self._turns[node] = lane
            self._arrival.notify()

    def take(self, wait_s: float, busy: Collection[str] = ()) -> list[tuple[str, bytes]]:
        """A turn's worth from each node that is not `busy`. If there is none, it first waits for one."""
        taken: list[tuple[str, bytes]] = []
        self._let_the_network_catch_up()
        with self._arrival:
            if not (self._turns or busy):
                self._arrival.wait(wait_s)
            for node in [node for node in self._turns if node not in busy]:
                if len(taken) >= _MESSAGES_AT_ONCE:
                    break
                lane = self._turns.pop(node)
                left_bytes = lane.waiting_bytes - _TURN_BYTES * (1 if self._guarded else 64)
                while lane.messages and lane.waiting_bytes > left_bytes:
                    taken.append(lane.pop())
                if lane.messages:
                    self._turns[node] = lane
            if over := [key for key, until in self._muted.items() if until <= time.monotonic()]:
                for key in over:
                    del self._muted[key]
                self._subscribe(self.filters())
        return taken

    def flooders(self) -> set[str]:
        """The nodes that have lost messages since this was last asked."""
        with self._arrival:
            found, self._flooders = self._flooders - {_STRANGERS}, set()
        return found

    def _let_the_network_catch_up(self) -> None:
        """Python runs one thread at a time. While this one is busy, the other reads too slowly to keep up."""
        with self._arrival:
            is_behind = self._muted or any(lane.waiting_bytes > _TURN_BYTES for lane in self._turns.values())
        for _ in range(_MOST_PAUSES if self._guarded and is_behind else 0):
            if time.monotonic() > self._read_at + _PAUSE_S:
                break
            time.sleep(_PAUSE_S)

    def _mute(self, node: str, leaf: str, lane: _Lane, now: float) -> None:
        """Stop reading a node's topic and drop its waiting messages, so that its other topics are heard."""
        self._muted[node, leaf] = now + MUTE_S
        self._subscribe(self.filters())
        self._flooders.add(node)
        lane.messages = deque(each for each in lane.messages if not each[0].endswith(f"/{leaf}"))
        lane.waiting_bytes = sum(max(len(payload), _LEAST_BYTES) for _, payload in lane.messages)
        lane.calm_at = now + len(lane.messages) / MESSAGES_A_SECOND
