"""The coordinator on a broker. All its work is done by the thread that calls `poll`."""

import gc
import json
import logging
import math
import struct
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Self

from byre.coordinator import alerts, events, handout, quotas, records, summaries, upgrade
from byre.coordinator.engine import Engine
from byre.coordinator.inbox import Inbox
from byre.coordinator.planner import planner
from byre.coordinator.presence import Presence
from byre.coordinator.sheets import Sheets
from byre.coordinator.verdicts import Verdicts
from byre.errors import ByreError
from byre.store import record_rows, tag_rows, training_rows, verdict_rows
from byre.store.outcome import Outcome
from byre.store.scores import Score, Scores
from byre.store.status import read_status
from byre.store.store import Store, setting
from byre.system import topics
from byre.system.mqtt import Link
from byre.task import Compiled
from byre.task.fields import DAY_MS
from byre_node import frames

_log = logging.getLogger(__name__)

_SCORES_A_TURN = 1000
_MOST_BYTES = {frames.ALERTS: 8 << 10, frames.SUMMARY: 64 << 10}  # in a frame's body
_WARN_EVERY_S = 10


class Coordinator:
    """`connection` is passed on to `Link`. Only nodes in the store are listened to.

    `handlers` maps the last part of a node's topic to a function of the node's name and the payload. Add to
    it before entering. Quotas hold only if `guarded` is set by then, as an emulated fleet sends months of
    messages in seconds.
    """

    def __init__(
        self, compiled: Compiled, store: Store, host: str, port: int, retry_s: float = 30, **connection: Any
    ) -> None:
        self.compiled, self.store = compiled, store
        self._address, self._connection = (host, port), connection
        self._retry_s = retry_s
        self.guarded, self.tally = False, quotas.Tally()
        self._warned: dict[str, float] = {}  # when each topic's fault was last logged
        self._unstored: dict[str, list[Score]] = {}  # the rest of a node's long frame of scores
        self._handout: handout.Handout | None = None
        self._pinned: tuple[int, Outcome | None] = 0, None
        self._outbox: list[tuple[str, bytes]] = []
        self._records_sent: dict[str, tuple[int, int, float]] = {}  # the record's id, its CRC, and when
        self._farms: dict[str, str] = {}  # of each node in service
        self.other_tasks: dict[int, Compiled] = {}  # by id: those that nodes may run during an update
        self.presence = Presence(compiled, store)
        self.verdicts = Verdicts(compiled, store, self.send)
        self._sheets = Sheets(compiled, store, self.send)
        self._scores = Scores(store, lambda node: self._is_within(quotas.NAMES, node))
        self._held_statuses: dict[str, bytes] = {}  # each node's latest, if it came past the quota
        self._heard: set[str] = set()  # nodes with a status that `welcome` has not seen
        self.engine = Engine(compiled, store, planner(compiled), self.send, time.monotonic, retry_s)
        self.handlers: dict[str, Callable[[str, bytes], None]] = {
            "up": self._on_up,
            "alerts": self._on_alerts,
            "scores": self._on_scores,
            "status": self._on_status,
        }

    def __enter__(self) -> Self:
        upgrade.read_treatments(self.compiled, self.store)
        self._inbox = inbox = Inbox(self.handlers, lambda filters: self.link.follow(filters), self.guarded)
        inbox.nodes = frozenset(self.store.nodes())
        # A clean session keeps nothing over a lost connection, so QoS 1 would only slow the broker's queue.
        self.link = Link(*self._address, inbox.filters(), inbox.put, qos=0, **self._connection)
        self.link.__enter__()
        gc.freeze()  # or each full collection would pause a round to go through all the libraries' objects
        return self

    def __exit__(self, *error: Any) -> None:
        gc.unfreeze()
        self.link.__exit__(*error)

    def train(self, seed: int = 0, insist: bool = False, nodes: list[str] | None = None) -> None:
        """Begin a campaign with `nodes`, or all. With `insist` it trains even on too little evidence."""
        if not self.paused:
            nodes = nodes or list(self.store.nodes())
            self.engine.begin({"nodes": nodes, "seed": seed, "insist": insist, "train": True})

    def ready_nodes(self) -> list[str]:
        """Those that are online, and running this task."""
        statuses = {name: json.loads(row["status"]) for name, row in self.store.nodes().items()}
        return [name for name, status in statuses.items() if self._is_ready(status)]

    def _is_ready(self, status: dict[str, Any]) -> bool:
        return bool(
            status.get("online") and status.get("task") == self.compiled.id and not status.get("safe_mode")
        )

    @property
    def paused(self) -> bool:
        """Whether training is held, by a pause or by a pinned model. Scoring and alerts go on."""
        return bool(setting(self.store.db, "paused") or setting(self.store.db, "pinned"))

    @property
    def is_training(self) -> bool:
        """Whether a campaign that spends privacy is unfinished, be it running or held."""
        campaign = self.store.open_campaign(self.compiled.id)
        return bool(campaign and campaign.plan["train"])

    def pause(self, paused: bool) -> None:
        """A campaign that is under way stops at its round, and resumes from there."""
        self.store.set("paused", paused)
        self.engine.extend_deadline()

    def pin(self, number: int | None) -> None:
        """Keep every node on this model, and train no other, until it is unpinned with None.

        A campaign that is under way is held as by a pause. With none, this becomes the current model.
        """
        if number is not None and not self.is_training:
            self.roll_back(number)
        elif number is not None:
            self._kept_model(number)
        self.store.set("pinned", number)
        self.engine.extend_deadline()
        self._heard.update(self.store.nodes())
        self.welcome()

    def roll_back(self, number: int) -> None:
        """Make this the current model, from which training goes on. A campaign under way is given up."""
        store, outcome = self.store, self._kept_model(number)
        if unfinished := store.open_campaign(self.compiled.id):
            store.end_campaign(unfinished, None)
        store.end_campaign(store.begin_campaign(self.compiled.id, {"nodes": [], "train": False}), outcome)
        if setting(store.db, "pinned"):
            store.set("pinned", number)
        self.engine.outcome, self.engine.phase = outcome, None
        self._heard.update(store.nodes())
        self.welcome()

    def welcome(self) -> None:
        """Give the pinned or current model to each node whose new status shows another."""
        if not (self._heard and (outcome := self._model_to_hand_out())):
            return
        if not self._handout or self._handout.outcome is not outcome:
            self._handout = handout.Handout(self.compiled, outcome, self.send, self._retry_s)
        for name in sorted(self._heard):
            status = json.loads(self.store.node(name)["status"])
            if self._is_ready(status) and status.get("model") != outcome.version(name):
                self._handout.offer(name)
            else:
                self._handout.drop(name)
        self._heard.clear()

    def _model_to_hand_out(self) -> Outcome | None:
        """None while a campaign gives nodes their models."""
        if not self.engine.phase:
            return self.engine.outcome if self.engine.outcome and self.engine.outcome.models else None
        number = setting(self.store.db, "pinned")
        if number and number != self._pinned[0]:
            self._pinned = number, training_rows.outcome_of_model(self.store.db, self.compiled.id, number)
        return self._pinned[1] if number else None

    def _kept_model(self, number: int) -> Outcome:
        if (outcome := training_rows.outcome_of_model(self.store.db, self.compiled.id, number)) is None:
            raise ByreError(f"Model {number} is no longer kept, or is for another task; choose a later one.")
        return outcome

    def record(self, node: str, subject: str, time_ms: int, channel: str, value: float | None) -> int:
        """Hold a record until the node has it on flash. Returns its id in the store."""
        farm = self.store.node(node)["farm"]
        record = records.Record(farm, tag_rows.enter(self.store.db, farm, subject), time_ms, channel, value)
        return records.hold(self.compiled, self.store, record, node)

    def send(self, node: str, frame: bytes) -> None:
        """The frame goes once the store has committed."""
        self._outbox.append((node, frame))

    def poll(self, wait_s: float = 0.05) -> None:
        """Handle what has come, waiting up to `wait_s` for it; then commit, and only then send."""
        messages = self._inbox.take(wait_s, self._unstored)
        for node in list(self._unstored):
            self._take_scores(node, [])
        for message in messages:
            self._dispatch(*message)
        for node, payload in list(self._held_statuses.items()):
            if self.tally.has_room(quotas.STATUSES, (node, b""), self.store.clock()):
                self._on_status(node, payload)
        for node in self._inbox.flooders():
            self.presence.complain(node, "flood")
        if self.engine.phase and not (self.paused and self.is_training):
            self.engine.tick()
        if self._handout and self._handout.outcome is not self._model_to_hand_out():
            self._handout = None
        if self._handout:
            self._handout.tick()
        self._scores.flush()
        self.presence.flush()
        alerts.settle(self.compiled, self.store)
        self.verdicts.ask()
        self._offer_records()
        self._sheets.send()
        self.store.commit()
        outbox, self._outbox = self._outbox, []
        # These may be lost, as whatever matters is sent until it is answered.
        self.link.publish_all((topics.of_node(node, topics.DOWN), frame) for node, frame in outbox)

    def _dispatch(self, topic: str, payload: bytes) -> None:
        node, leaf = topics.split(topic)
        if node not in self._farms:
            row = self.store.node(node)
            if not (row and row["active"]):
                return
            self._farms[node] = row["farm"]
            if node not in self._inbox.nodes:
                self._inbox.nodes |= {node}
        try:
            self.handlers[leaf](node, payload)
            if leaf != "status":  # a status may be retained, or a will, and so be no sign of life
                self.presence.heard(node)
        except (ValueError, OverflowError, struct.error) as error:
            if leaf == "status" and payload:
                self.presence.complain(node, "bad status")
            if time.monotonic() - self._warned.get(topic, -math.inf) > _WARN_EVERY_S:
                self._warned[topic] = time.monotonic()
                _log.warning("Ignored a message on %s: %s.", topic, error)

    def _is_within(self, quota: quotas.Quota, node: str, subject: bytes = b"", amount: int = 1) -> bool:
        """Whether the node is within this quota. If it is, `amount` is charged to the quota."""
        if not self.guarded:
            return True
        if not self.tally.has_room(quota, (node, subject), self.store.clock()):
            self.presence.complain(node, quota.what)
            return False
        if amount:
            self.tally.use(quota, (node, subject), self.store.clock(), amount)
        return True

    def _on_up(self, node: str, payload: bytes) -> None:
        if self._handout and (frame := frames.Frame(payload)).step == handout.STEP:
            self._handout.receive(node, frame)
        else:
            self.engine.receive(node, payload)

    def _on_status(self, node: str, payload: bytes) -> None:
        status = read_status(payload)
        self._held_statuses.pop(node, None)
        if self.presence.would_log(node, status) and not self._is_within(quotas.STATUSES, node):
            self._held_statuses[node] = payload
            return
        if status.get("day"):  # the schedule goes by it, so no node may be ahead of the calendar
            status["day"] = max(0, min(status["day"], self.store.clock() // DAY_MS + 1))
        if "task" in status:
            status["understood"] = status["task"] in self.other_tasks
        was_online = self.presence.take_status(node, status, self.link.sessions)
        self._heard.add(node)
        if status.get("online") and not was_online:
            self.engine.retry(node)
            self._records_sent.pop(node, None)
        if status.get("online") and status.get("reviews"):
            self.verdicts.heard_status(node, has_returned=not was_online)
        if status.get("online") and status.get("prints"):
            self._sheets.heard_status(node, self._farms[node])

    def _task_of(self, frame: frames.Frame) -> Compiled | None:
        """The task by which a frame of scores or alerts is read, if it is known and has such frames."""
        task = self.compiled if frame.task == self.compiled.id else self.other_tasks.get(frame.task)
        return task if task and task.detail_bytes else None

    def _on_scores(self, node: str, payload: bytes) -> None:
        frame, farm = _read_frame(payload), self._farms[node]
        if not (task := self._task_of(frame)) or frame.kind not in (frames.SCORES, frames.SUMMARY):
            return
        scores: list[Score] = []
        if frame.kind == frames.SCORES:
            scores += events.unpack_scores(task, bytes(frame.body))
        elif task.sends_summaries:
            for each in list(summaries.unpack(self.store.db, farm, bytes(frame.body), task.detail_bytes)):
                self._scores.take_peak(farm, each.subject, each.times_ms, each.peak, bool(frame.model))
                if each.latest:
                    scores.append((each.latest[0], each.subject, *each.latest[1:]))
        if task is not self.compiled:  # its causes would be given this task's names
            scores = [(*score[:4], b"") for score in scores]
        self._take_scores(node, scores)
        self.presence.heard(node, reading=True)

    def _take_scores(self, node: str, scores: list[Score]) -> None:
        """A whole herd's may come in one frame. Other nodes' messages then go between its parts."""
        scores = self._unstored.pop(node, []) + scores
        if self.guarded and len(scores) > _SCORES_A_TURN:
            scores, self._unstored[node] = scores[:_SCORES_A_TURN], scores[_SCORES_A_TURN:]
        self._scores.take(self._farms[node], node, scores)

    def _on_alerts(self, node: str, payload: bytes) -> None:
        frame = _read_frame(payload)
        if frame.kind == frames.ALERTS:
            self._take_alerts(node, frame)
        elif frame.kind == frames.RECEIPT and node in self._records_sent:
            record, checksum, _ = self._records_sent[node]
            if frame.model == checksum:
                records.delivered(self.store, record)
                del self._records_sent[node]

    def _take_alerts(self, node: str, frame: frames.Frame) -> None:
        """Only what is stored counts. Past a quota there is no receipt, so the node keeps its alerts."""
        subjects = Counter(event[1] for event in struct.iter_unpack(frames.EVENT_FORMAT, frame.body))
        wanted = [(quotas.ALERTS, b""), *((quotas.ALERTS_OF_ONE, subject) for subject in subjects)]
        if not all(self._is_within(quota, node, subject, 0) for quota, subject in wanted):
            return
        before = verdict_rows.last_rows(self.store.db)
        self.verdicts.take_frame(self._task_of(frame), self._farms[node], node, frame)
        added = max(
            now - then for now, then in zip(verdict_rows.last_rows(self.store.db), before, strict=True)
        )
        for quota, subject in wanted if added > 0 else ():
            self._is_within(quota, node, subject, subjects[subject] or added)
        self.send(node, bytes(frames.encode(frames.RECEIPT, self.compiled.id, model=frame.checksum)))

    def _offer_records(self) -> None:
        """One at a time for each node, so that a correction can't overtake what it corrects."""
        now = time.monotonic()
        for node in record_rows.waiting_nodes(self.store.db):
            sent = self._records_sent.get(node)
            if not sent or now - sent[2] > self._retry_s:
                record = record_rows.next_for(self.store.db, node)
                tag = tag_rows.on_node(self.store.db, record["farm"], record["subject"])
                frame = events.record_frame(self.compiled, record, tag)
                self._records_sent[node] = record["id"], frames.Frame(frame).checksum, now
                self.send(node, frame)


def _read_frame(payload: bytes) -> frames.Frame:
    frame = frames.Frame(payload)
    if len(frame.body) > _MOST_BYTES.get(frame.kind, math.inf):
        raise ValueError(f"a frame of its kind has at most {_MOST_BYTES[frame.kind]:,} bytes")
    return frame
