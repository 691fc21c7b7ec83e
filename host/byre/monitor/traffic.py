"""What has passed through a broker. Its memory is bounded, whatever comes."""

import contextlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from byre.coordinator.presence import SILENT_MS
from byre.monitor.decode import describe_foreign, describe_frame, printable
from byre.store.status import read_status
from byre.system import topics
from byre_node import frames

MAX_NAMES = 50_000  # of topics, and of nodes; further topics are counted together
OTHERS = "(other topics)"
TAIL = 100
_RATE_S = 10
_FRAME_LEAVES = ("up", "down", "alerts", "scores")
# Mosquitto's names. Other brokers' $SYS topics are passed over.
_SYS = {
    "version": "version",
    "uptime": "uptime",
    "clients/connected": "clients",
    "load/messages/received/1min": "received_a_minute",
    "load/messages/sent/1min": "sent_a_minute",
    "load/bytes/received/1min": "bytes_received_a_minute",
    "load/bytes/sent/1min": "bytes_sent_a_minute",
    "publish/messages/dropped": "dropped",
    "retained messages/count": "retained",
    "heap/current": "heap_bytes",
}


@dataclass
class Topic:
    messages: int = 0
    bytes: int = 0
    corrupt: int = 0
    _rate: float = 0
    _at: float = 0

    def add(self, size: int, now: float) -> None:
        self._rate, self._at = self.rate(now) + 1 / _RATE_S, now
        self.messages += 1
        self.bytes += size

    def rate(self, now: float) -> float:
        """Messages a second, lately."""
        return self._rate * math.exp((self._at - now) / _RATE_S)


@dataclass
class Node:
    status: dict[str, Any] = field(default_factory=dict)
    heard_at: float | None = None


@dataclass
class Round:
    step: int
    asked: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)


class Traffic:
    """`take` may be called from another thread than the rest."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._started = clock()
        self.subscribed: list[str] = []
        self.refused: list[str] = []  # filters that the broker would not grant
        self._topics: dict[str, Topic] = {}
        self._nodes: dict[str, Node] = {}
        self._broker: dict[str, float | str] = {}
        self._round = Round(0)
        self._foreign = 0
        self._tail: deque[tuple[float, str, int, frames.Frame | bytes, bool]] = deque(maxlen=TAIL)

    def take(self, topic: str, payload: bytes) -> None:
        with self._lock:
            if topic.startswith("$SYS/"):
                return self._take_system(topic, payload)
            counts = self._topics.get(topic)
            if counts is None:
                fits = len(self._topics) < MAX_NAMES and len(topic) <= 1024
                counts = self._topics.setdefault(topic if fits else OTHERS, Topic())
            counts.add(len(payload), self._clock())
            frame, corrupt = None, False
            match topics.split(topic):
                case (node, leaf) if (leaf == "status" or leaf in _FRAME_LEAVES) and len(node) <= 256:
                    try:
                        frame = self._take_byres(node, leaf, payload)
                    except ValueError:
                        counts.corrupt, corrupt = counts.corrupt + 1, True
                case _:
                    self._foreign += 1
            kept = frame if frame and len(payload) <= 65536 else payload[:1024]
            self._tail.append((time.time(), topic, len(payload), kept, corrupt))

    def snapshot(self) -> dict[str, Any]:
        """What `--json` prints. Names are as they came, so a terminal must pass them through `printable`."""
        with self._lock:
            now, round_ = self._clock(), self._round
            warmth = max(0.1, 1 - math.exp((self._started - now) / _RATE_S))  # a young average reads low
            return {
                "seconds": round(now - self._started, 1),
                "broker": dict(self._broker),
                "topics": {
                    name: {"messages": topic.messages, "bytes": topic.bytes, "corrupt": topic.corrupt}
                    | {"per_second": round(topic.rate(now) / warmth, 2)}
                    for name, topic in self._topics.items()
                },
                "nodes": {name: _describe_node(node, now) for name, node in self._nodes.items()},
                "round": {
                    "round": round_.step >> 8,
                    "phase": round_.step & 255,
                    "asked": len(round_.asked | round_.answered | round_.refused),
                    "answered": len(round_.answered),
                    "refused": len(round_.refused),
                    "waiting_for": sorted(round_.asked - round_.answered - round_.refused),
                }
                if round_.step
                else None,
                "subscribed": self.subscribed,
                "refused": self.refused,
                "foreign": self._foreign,
                "corrupt": sum(topic.corrupt for topic in self._topics.values()),
            }

    def tail(self, count: int) -> list[tuple[float, str, int, str]]:
        """The latest messages' times, topics, sizes and meanings, safe to print."""
        with self._lock:
            latest = list(self._tail)[-count:]
        lines = []
        for at, topic, size, kept, corrupt in latest:
            text = describe_foreign(kept) if isinstance(kept, bytes) else describe_frame(kept)
            lines.append((at, printable(topic), size, f"CORRUPT {text}" if corrupt else text))
        return lines

    def _take_system(self, topic: str, payload: bytes) -> None:
        if key := _SYS.get(topic.removeprefix("$SYS/broker/")):
            text = self._broker[key] = printable(payload[:64].decode(errors="replace"))
            with contextlib.suppress(ValueError):
                if math.isfinite(number := float(text)):
                    self._broker[key] = int(number) if number.is_integer() else number

    def _take_byres(self, name: str, leaf: str, payload: bytes) -> frames.Frame | None:
        if leaf == "status" and not payload:  # its retained status is being cleared
            self._nodes.pop(name, None)
            return None
        status, frame = (read_status(payload), None) if leaf == "status" else (None, frames.Frame(payload))
        if name not in self._nodes and len(self._nodes) >= MAX_NAMES:
            return frame
        node = self._nodes.setdefault(name, Node())
        if status is not None:
            node.status = status if status.get("online") else node.status | status
        elif leaf != "down":
            node.status["online"] = True
        if leaf != "down" and node.status.get("online"):
            node.heard_at = self._clock()
        if frame:
            self._follow_round(name, frame)
        return frame

    def _follow_round(self, node: str, frame: frames.Frame) -> None:
        if frame.kind in (frames.ASK, frames.ADOPT):
            if frame.step != self._round.step:
                self._round = Round(frame.step)
            self._round.asked.add(node)
        elif frame.kind in (frames.REPLY, frames.REFUSED):
            if not self._round.step:
                self._round = Round(frame.step)
            if frame.step == self._round.step:
                (self._round.answered if frame.kind == frames.REPLY else self._round.refused).add(node)


def _describe_node(node: Node, now: float) -> dict[str, Any]:
    status, quiet_s = node.status, None if node.heard_at is None else round(now - node.heard_at, 1)
    presence = "unheard" if "online" not in status else "online" if status["online"] else "offline"
    if presence == "online" and (status.get("safe_mode") or (quiet_s or 0) > SILENT_MS / 1000):
        presence = "safe mode" if status.get("safe_mode") else "silent"
    numbers = {key: status.get(key) for key in ("heap_free", "rssi", "model", "animals", "readings")}
    words = status.get("faults") or status.get("crash")
    complaint = printable(str(words)) if words else None
    return {
        "online": bool(status.get("online")),
        "presence": presence,
        "quiet_s": quiet_s,
        "complaint": complaint,
    } | numbers
