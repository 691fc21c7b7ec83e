"""The coordinator on a broker. All its work is done by the thread that calls `poll`."""

import json
import logging
import queue
import struct
import time
from collections.abc import Callable
from typing import Any, Self

from byre.coordinator import events
from byre.coordinator.engine import Engine
from byre.coordinator.store import Store
from byre.link import Link
from byre.strategies import planner
from byre.task import Compiled
from byre_node import frames

_log = logging.getLogger(__name__)

_MESSAGES_A_COMMIT = 2000
_MAX_STATUS_BYTES = 4096


class Coordinator:
    """`connection` is passed on to `Link`. Only nodes in the store are listened to.

    `handlers` maps the last part of a node's topic to a function of the node's name and the payload. Add to
    it before entering.
    """

    def __init__(
        self, compiled: Compiled, store: Store, host: str, port: int, retry_s: float = 30, **connection: Any
    ) -> None:
        self.compiled, self.store = compiled, store
        self._address, self._connection = (host, port), connection
        self._retry_s = retry_s
        self._inbox: queue.SimpleQueue[tuple[str, bytes]] = queue.SimpleQueue()
        self._outbox: list[tuple[str, bytes]] = []
        self._records_sent: dict[str, tuple[int, int, float]] = {}  # the record's id, its CRC, and when
        self._known: set[str] = set()
        self._heard: set[str] = set()  # nodes with a status that `welcome` has not seen
        self.engine = Engine(compiled, store, planner(compiled), self.send, time.monotonic, retry_s)
        self.handlers: dict[str, Callable[[str, bytes], None]] = {
            "up": self.engine.receive,
            "alerts": self._on_alerts,
            "status": self._on_status,
        }

    def __enter__(self) -> Self:
        topics = [f"byre/+/{leaf}" for leaf in self.handlers]
        self.link = Link(
            *self._address, topics, lambda *message: self._inbox.put(message), **self._connection
        )
        self.link.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self.link.__exit__(*error)

    def train(self, seed: int = 0, insist: bool = False) -> None:
        """Begin a campaign with every node. With `insist` it trains even on too little evidence."""
        self.engine.begin({"nodes": list(self.store.nodes()), "seed": seed, "insist": insist, "train": True})

    def welcome(self) -> None:
        """Give the current model to each node whose new status shows another, if no campaign is under way."""
        outcome = self.engine.outcome
        if self.engine.phase or not (outcome and outcome.models):
            return
        lacking = []
        for name in sorted(self._heard):
            status = json.loads(self.store.node(name)["status"])
            runs_task = status.get("online") and status.get("task") == self.compiled.id
            if runs_task and status.get("model") != outcome.version(name):
                lacking.append(name)
        self._heard.clear()
        if lacking:
            self.engine.begin({"nodes": lacking, "seed": 0, "insist": False, "train": False})

    def record(self, node: str, subject: str, time_ms: int, channel: str, value: float | None) -> int:
        """Hold a record until the node has it on flash. Returns its id in the store."""
        events.check_record(self.compiled, channel, value)
        insert = "INSERT INTO records (node, time_ms, subject, channel, value) VALUES (?, ?, ?, ?, ?)"
        return self.store.db.execute(insert, (node, time_ms, subject, channel, value)).lastrowid or 0

    def send(self, node: str, frame: bytes) -> None:
        """The frame goes once the store has committed."""
        self._outbox.append((node, frame))

    def poll(self, wait_s: float = 0.05) -> None:
        """Handle what has come, waiting up to `wait_s` for it; then commit, and only then send."""
        try:
            for i in range(_MESSAGES_A_COMMIT):
                self._dispatch(*self._inbox.get(timeout=0 if i else wait_s))
        except queue.Empty:
            pass
        self.engine.tick()
        self._offer_records()
        self.store.commit()
        outbox, self._outbox = self._outbox, []
        for node, frame in outbox:
            self.link.publish(f"byre/{node}/down", frame, qos=0)  # whatever matters is sent until answered

    def _dispatch(self, topic: str, payload: bytes) -> None:
        _, node, leaf = topic.split("/")
        if node not in self._known:
            self._known = set(self.store.nodes())
        if node in self._known:
            try:
                self.handlers[leaf](node, payload)
            except (ValueError, struct.error) as error:
                _log.warning("Ignored a message on %s: %s.", topic, error)

    def _on_status(self, node: str, payload: bytes) -> None:
        status = json.loads(payload) if len(payload) <= _MAX_STATUS_BYTES else None
        if not isinstance(status, dict):
            raise ValueError("it is not a status")
        json.dumps(status, allow_nan=False)  # SQLite would refuse it
        was_online = json.loads(self.store.node(node)["status"]).get("online")
        self.store.set_status(node, status)
        self._heard.add(node)
        if status.get("online") and not was_online:
            self.engine.retry(node)
            self._records_sent.pop(node, None)

    def _on_alerts(self, node: str, payload: bytes) -> None:
        frame = frames.Frame(payload)
        if frame.kind == frames.ALERTS:
            self.store.db.executemany(
                "INSERT OR IGNORE INTO alerts (node, time_ms, subject, kind, ended, about, value) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(node, *alert) for alert in events.unpack_alerts(self.compiled, frame.body)],
            )
            self.send(node, bytes(frames.encode(frames.RECEIPT, self.compiled.id, model=frame.checksum)))
        elif frame.kind == frames.RECEIPT and node in self._records_sent:
            record, checksum, _ = self._records_sent[node]
            if frame.model == checksum:
                self.store.db.execute("UPDATE records SET delivered = 1 WHERE id = ?", (record,))
                del self._records_sent[node]

    def _offer_records(self) -> None:
        """One at a time for each node, so that a correction can't overtake what it corrects."""
        now = time.monotonic()
        query = "SELECT min(id), * FROM records WHERE NOT delivered GROUP BY node"
        for record in self.store.db.execute(query).fetchall():
            sent = self._records_sent.get(record["node"])
            if not sent or now - sent[2] > self._retry_s:
                frame = events.record_frame(self.compiled, record)
                self._records_sent[record["node"]] = record["id"], frames.Frame(frame).checksum, now
                self.send(record["node"], frame)
