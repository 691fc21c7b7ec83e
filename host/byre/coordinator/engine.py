"""The round engine. It drives any strategy, and does no I/O but through its store, `send` and `clock`."""

import json
import logging
import math
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from byre.coordinator.delivery import Delivery, Whereabouts
from byre.coordinator.phases import NEWCOMER, Ask, Outcome, Phase, Reply, Steps
from byre.coordinator.replies import unpack_sums
from byre.store.store import Campaign, Store
from byre.task.base import Compiled
from byre_node import frames

_log = logging.getLogger(__name__)

REFUSALS = {
    frames.OTHER_TASK: "it runs another task",
    frames.OLD_ROUND: "it has already answered a later round",
    frames.NOT_PERMITTED: "its farm does not permit this release",
    frames.NO_DATA: "it has no history that is ready and unspent",
    frames.OVER_BUDGET: "its privacy budget would be overspent",
    frames.MALFORMED: "it could not use the request",
}
_PLANNED_BY = ("animals", "day", "keep_every")
# A node may report a later step than ours. That moves us on by at most this many steps at once, and never
# beyond a quarter of the range, so that a faulty node can't use the numbers up.
_MAX_CLAIM, _LAST_CLAIM = 1 << 22, 1 << 30
_BACK_OFF, _MOST_BACK_OFF = 1.1, 20

Planner = Callable[[dict[str, Any], Outcome | None], Steps[Outcome]]


@dataclass
class _Pending:
    request: bytes
    due: float = -math.inf
    attempts: int = 0


class Engine:
    """Call `receive` with each frame from a node, and `tick` often. An unfinished campaign resumes by itself.

    `planner(plan, last outcome)` gives a campaign's steps. `send` must hold frames until the store commits.
    """

    def __init__(
        self,
        compiled: Compiled,
        store: Store,
        planner: Planner,
        send: Callable[[str, bytes], None],
        clock: Callable[[], float],
        retry_s: float,
    ) -> None:
        self._compiled, self._settings = compiled, compiled.task.strategy
        self._store, self._planner, self._send, self._clock = store, planner, send, clock
        self._retry_s = retry_s
        self.outcome = store.last_outcome(compiled.id)
        self.phase: Phase | None = None
        self.step = 0
        self._complained = self._is_outrun = self._has_reply = False
        self._pending: dict[str, _Pending] = {}
        self._whereabouts: dict[str, Whereabouts] = {}
        self._absent: set[str] = set()  # missed a deadline, and not heard from since
        if campaign := store.open_campaign(compiled.id):
            self._run(campaign)

    def begin(self, plan: dict[str, Any]) -> None:
        """The plan gains each node's farm and what it last said of its herd, so that it resumes alike."""
        rows = {node: self._store.node(node) for node in plan["nodes"]}
        said = {node: json.loads(row["status"]) for node, row in rows.items()}
        farms = {node: row["farm"] for node, row in rows.items()}
        statuses = {
            node: {key: status[key] for key in _PLANNED_BY if key in status}
            for node, status in said.items()
            if "task" in status
        }
        self._run(
            self._store.begin_campaign(self._compiled.id, plan | {"farms": farms, "statuses": statuses})
        )

    @property
    def round(self) -> int:
        """Within the campaign, from 1."""
        return (self.step >> 8) - self._campaign.first_round + 1

    @property
    def waiting_for(self) -> str:
        if not self.phase:
            return ""
        names = ", ".join(list(self._pending)[:5]) + (", ..." if len(self._pending) > 5 else "")
        short = self._quorum - self._answered
        quorum = f"; the quorum of {self._quorum} needs {short} more" if short > 0 else ""
        return f"round {self.round} ({self.phase.label}) waits for {names}{quorum}"

    def receive(self, node: str, data: bytes) -> None:
        """Take a node's frame. One that is late, repeated, damaged or unasked for is counted and ignored."""
        self._absent.discard(node)
        if self.step:
            self._store.count_bytes(self.step, node, len(data), 0)
        try:
            frame = frames.Frame(data)
            if self.phase and node in self._pending and frame.step == self.step:
                self._take(node, self.phase.asks[node], frame, data)
        except (ValueError, struct.error) as error:
            _log.warning("Ignored a frame from %s: %s.", node, error)

    def retry(self, node: str) -> None:
        """The node has just connected, so ask it again now."""
        self._absent.discard(node)
        if node in self._pending:
            self._pending[node].due = -math.inf

    def extend_deadline(self) -> None:
        """After a pause, the phase has its whole time again."""
        self._opened = self._clock()

    def tick(self) -> None:
        now = self._clock()
        while self.phase and self._may_close(now):
            self._absent.update(self._pending)
            if self._is_outrun and not (self._has_reply or self._campaign.plan.get("again")):
                _log.warning(
                    "The nodes have answered later rounds than this site knows of, so it begins again."
                )
                self.begin(self._campaign.plan | {"again": True})
            else:
                self._advance(self._replies)
        for node, pending in self._pending.items():
            if self.phase and now >= pending.due:
                ask = self.phase.asks[node]
                route = [*self._delivery.route(self._where(node), ask.model, ask.scaling), pending.request]
                for frame in route:
                    self._send(node, frame)
                self._store.count_bytes(self.step, node, 0, sum(map(len, route)))
                pending.due = now + self._retry_s * min(_BACK_OFF**pending.attempts, _MOST_BACK_OFF)
                pending.attempts = min(pending.attempts + 1, 100)

    def _may_close(self, now: float) -> bool:
        late = now >= self._opened + self._settings.deadline / 1000
        if self._answered < self._quorum:
            if late and not self._complained:
                self._complained = True
                _log.warning("Past its deadline, %s.", self.waiting_for)
            return False
        return late or self._absent.issuperset(self._pending)

    def _take(self, node: str, ask: Ask, frame: frames.Frame, data: bytes) -> None:
        if frame.kind == frames.BEHIND:
            whereabouts = Whereabouts(*struct.unpack("<IIII", frame.body))
            if whereabouts != self._where(node):
                self._whereabouts[node] = whereabouts
                self.retry(node)
            return
        if frame.kind == frames.REFUSED:
            reason, step = struct.unpack("<BI", frame.body)
            result = REFUSALS.get(reason, "it gave an unknown reason")
            self._store.note_claimed_step(node, min(step, self.step + _MAX_CLAIM, _LAST_CLAIM))
            self._is_outrun |= reason == frames.OLD_ROUND
        elif frame.kind == frames.REPLY and (frame.task, frame.model) == (
            self._compiled.id,
            self._version(ask),
        ):
            self._replies[node] = _decode(ask, frame)
            self._whereabouts[node] = Whereabouts(self._delivery.version(ask.model), zlib.crc32(ask.scaling))
            self._has_reply, result = True, "ok"
        else:
            raise ValueError("it does not answer the request")
        self._store.add_answer(self.step, node, data, result)
        self._answered += 1
        del self._pending[node]

    def _run(self, campaign: Campaign) -> None:
        self._campaign = campaign
        held = self.outcome.models if self.outcome else {}
        self._delivery = Delivery(self._compiled, held)
        self._steps = self._planner(campaign.plan, self.outcome)
        self.phase, self.step = None, (campaign.first_round << 8) - 1
        self._selection = self._need = 0
        # A restored database may use round numbers that nodes refuse as old. If no node has yet spent privacy
        # in this campaign, it can start again at no loss.
        self._is_outrun = self._has_reply = False
        self._advance(None)

    def _advance(self, replies: dict[str, Reply] | None) -> None:
        """Hand over the replies and open the next phase, going through any that the store has closed."""
        while True:
            last, self._pending = self.phase, {}
            if replies is not None:
                replies = dict(sorted(replies.items()))  # the order of arrival must not change a sum
            try:
                phase = self._steps.send(replies)  # type: ignore[arg-type]
            except StopIteration as end:
                self._close(last, replies)
                return self._finish(last, end.value)
            self._close(last, replies)
            closed = self._open(phase, last is None)
            if not closed:
                return None
            replies = self._replies

    def _close(self, phase: Phase | None, replies: dict[str, Reply] | None) -> None:
        if phase and replies is not None:
            payers = [node for node in replies if phase.asks[node].release]
            self._store.close_phase(self.step, phase.notes, payers)

    def _open(self, phase: Phase, first: bool) -> bool:
        """True if the phase was already closed."""
        self.phase = phase
        self.step = (self.step | 255) + 1 if phase.new_round or first else self.step + 1
        if phase.need is not None:
            self._selection, self._need = self.step, phase.need
        final = all(ask.release is None for ask in phase.asks.values())
        for key, model in phase.models.items():
            self._delivery.ship(key, model, final)
        asks = {node: ask for node, ask in phase.asks.items() if node != NEWCOMER}
        checksum = zlib.crc32(
            repr([(node, self._version(ask), ask.release) for node, ask in asks.items()]).encode()
        )
        stored = self._store.open_phase(self._campaign, self.step, phase.label, checksum)
        if stored["digest"] != checksum:
            _log.warning("The unfinished training was planned with other settings, so it is given up.")
            self._store.end_campaign(self._campaign, None)
            self.phase = None
            return False

        paid_steps = self._store.paid_steps()
        self._pending = {node: _Pending(self._request(ask, paid_steps[node])) for node, ask in asks.items()}
        self._replies: dict[str, Reply] = {}
        quorum = self._settings.quorum if phase.quorum is None else phase.quorum
        self._answered, self._quorum = 0, math.ceil(quorum * len(asks))
        self._opened, self._complained = self._clock(), False
        for node, data in self._store.answers(self.step).items():
            self._take(node, asks[node], frames.Frame(data), data)
        return bool(stored["closed"])

    def _finish(self, last: Phase | None, outcome: Outcome) -> None:
        if last and NEWCOMER in last.asks:
            outcome.holdings |= {node: (ask.model, ask.scaling.hex()) for node, ask in last.asks.items()}
            keys = {key for key, _ in outcome.holdings.values()}
            outcome.models = {key: self._delivery.held(key).tolist() for key in sorted(keys)}
        self._store.end_campaign(self._campaign, outcome)
        self.outcome, self.phase = outcome, None

    def _request(self, ask: Ask, paid_step: int) -> bytes:
        kind, body = frames.ADOPT, b""
        if release := ask.release:
            fields = (
                release.kind,
                self._selection,
                self._need,
                release.cost,
                paid_step,
                self._settings.uplink_bytes,
            )
            kind, body = frames.ASK, struct.pack(frames.ASK_FORMAT, *fields) + release.arguments
        return bytes(frames.encode(kind, self._compiled.id, body, self.step, self._version(ask)))

    def _version(self, ask: Ask) -> int:
        return self._delivery.version(ask.model) ^ zlib.crc32(ask.scaling)

    def _where(self, node: str) -> Whereabouts:
        """Until a node says, guess that it holds what it was last given."""
        if node not in self._whereabouts:
            known = self.outcome and node in self.outcome.holdings
            held = (
                self.outcome.vector(node) if self.outcome and known else (self._delivery.blank.tobytes(), b"")
            )
            self._whereabouts[node] = Whereabouts(*map(zlib.crc32, held))
        return self._whereabouts[node]


def _decode(ask: Ask, frame: frames.Frame) -> Reply:
    if not ask.release:
        return Reply(np.zeros(0), 0)
    if not ask.release.length:
        return Reply(np.zeros(0), 0, bytes(frame.body))
    errors, shift = struct.unpack_from(frames.REPLY_FORMAT, frame.body)
    if shift > 15:
        raise ValueError("its sums are too large")
    sums = unpack_sums(frame.body[frames.REPLY_BYTES :], ask.release.length)
    return Reply(sums * 2**shift if shift else sums, errors)
