"""Store what nodes report: starts and ends of alerts, treatments, long tags, and what is open now."""

import struct
import time
from collections import defaultdict
from collections.abc import Callable

from byre.coordinator import alerts, events, records, upgrade, withdrawals
from byre.coordinator.events import Event
from byre.store import record_rows, tag_rows, verdict_rows
from byre.store.store import Store
from byre.store.verdict_rows import Matter
from byre.task import Compiled
from byre.task.fields import HOUR_MS, MINUTE_MS
from byre_node import alerts as kinds
from byre_node import frames

_AHEAD_MS = 5 * MINUTE_MS  # a time further ahead shows a wrong clock
# While a node has more to send, an event waits this long for what may end or retract it.
_FRESH_WAIT_MS, _OLD_WAIT_MS = 1000, 10 * MINUTE_MS
_COUNTED_TO_MS = 15 * MINUTE_MS  # a node's countdown may be this far out
_REVIEW_EVERY_S = 6 * 3600
_REVIEW_PATIENCE_S = 120


class Verdicts:
    """Each node is asked what is open when it is first heard, when it comes back, and every few hours."""

    def __init__(self, compiled: Compiled, store: Store, send: Callable[[str, bytes], None]) -> None:
        self._compiled, self._store, self._send = compiled, store, send
        self._missed_ms = {name: row["heard_ms"] or 0 for name, row in store.nodes().items()}
        self._ask_at: dict[str, float] = {}
        self._next_ask_at = 0.0
        self._still_open: dict[str, set[Matter]] = {}  # of each node whose review is coming in
        self._spellings: dict[str, bytes] = defaultdict(bytes)

    def heard_status(self, node: str, has_returned: bool) -> None:
        if has_returned or node not in self._ask_at:
            self._ask_at[node] = self._next_ask_at = 0

    def ask(self) -> None:
        """The request says since when this site may have missed things, as after a restore."""
        if (now := time.monotonic()) < self._next_ask_at:
            return
        for node in [node for node, due in self._ask_at.items() if due <= now]:
            self._ask_at[node] = now + _REVIEW_PATIENCE_S
            body = struct.pack("<q", self._missed_ms.get(node, 0))
            self._send(node, bytes(frames.encode(frames.REVIEW, self._compiled.id, body)))
        self._next_ask_at = now + 1

    def take_frame(self, task: Compiled | None, farm: str, node: str, frame: frames.Frame) -> None:
        """`task` is None if the frame's is unknown. Its `model` field is 1 if more events wait behind it."""
        packed = list(struct.iter_unpack(frames.EVENT_FORMAT, frame.body))
        for time_ms, subject, code, index, level in packed:
            if not time_ms and code in (kinds.STILL_OPEN, kinds.REVIEWED):  # it keeps no times
                time_ms = self._store.clock()
            if code == kinds.SPELT:
                self._spell(farm, node, struct.pack("<q", time_ms), index, level)
            elif code == kinds.REVIEWING:
                self._still_open[node] = set()
            elif code == kinds.REVIEWED:
                self._end_review(farm, node, time_ms)
            elif code == kinds.COUNTING:
                self._take_countdown(farm, node, events.unpack_alert(task, time_ms, subject, 0, index, level))
            elif code not in (kinds.STILL_OPEN, kinds.RETRACTED):
                kind = kinds.BREACHED if code == kinds.TREATED_BEFORE else code
                if event := events.unpack_alert(task, time_ms, subject, kind, index, level):
                    self.take(farm, node, event, bool(frame.model))
            elif event := events.unpack_alert(task, time_ms, subject, level, index, None):
                handle = self._confirm if code == kinds.STILL_OPEN else self._retract
                handle(self._matter(farm, event), node, event, bool(frame.model))
        if not frame.model:
            verdict_rows.release(self._store.db, farm, node)

    def take(self, farm: str, node: str, event: Event, more_follow: bool = False) -> None:
        """A repeat changes nothing."""
        channel = self._compiled.named_channels.get(event.about) if event.kind == "limit" else None
        if channel and channel.is_withdrawal:
            if not event.ended and event.value is not None:
                records.take_treatment(self._compiled, self._store, farm, node, event)
            elif event.ended:  # from firmware of the first release
                subject = self._matter(farm, event).subject
                upgrade.drop_guesses(self._compiled, self._store, farm, node, subject)
            return
        self._add(self._matter(farm, event), node, event, more_follow)

    def _take_countdown(self, farm: str, node: str, event: Event | None) -> None:
        """Take a withdrawal that a node was counting down, if it ends later than any the site knows."""
        channel = withdrawals.channels(self._compiled).get(event.about) if event else None
        if event and channel and event.value:
            subject = self._matter(farm, event).subject
            upgrade.drop_guesses(self._compiled, self._store, farm, node, subject)
            running = withdrawals.running(self._compiled, self._store.db, farm, self._store.clock())
            known_ms = running.get(subject, self._store.clock())
            if event.time_ms + event.value * (channel.counts_every or 0) > known_ms + _COUNTED_TO_MS:
                self.take(farm, node, event)

    def _matter(self, farm: str, event: Event) -> Matter:
        subject = tag_rows.enter(self._store.db, farm, event.subject, from_node=True)
        return Matter(farm, subject, alerts.matter_of(event.kind, event.about))

    def _add(self, matter: Matter, node: str, event: Event, more_follow: bool, after_ms: int = 0) -> None:
        now_ms, fields = self._store.clock(), event._asdict()
        del fields["subject"]
        order_ms = event.time_ms if events.FIRST_MS <= event.time_ms <= now_ms + _AHEAD_MS else now_ms
        if verdict_rows.add(
            self._store.db, matter, fields | {"node": node, "order_ms": max(order_ms, after_ms)}
        ):
            self._unsettle(matter, node, more_follow, is_old=order_ms < now_ms - HOUR_MS)

    def _unsettle(self, matter: Matter, node: str, more_follow: bool, is_old: bool) -> None:
        wait_ms = _OLD_WAIT_MS if is_old else _FRESH_WAIT_MS
        verdict_rows.unsettle(self._store.db, matter, (self._store.clock() + wait_ms) * more_follow, node)

    def _retract(self, matter: Matter, node: str, event: Event, more_follow: bool) -> None:
        verdict_rows.remove(self._store.db, matter, node, event.time_ms, event.kind, event.ended)
        self._unsettle(matter, node, more_follow, is_old=True)

    def _confirm(self, matter: Matter, node: str, event: Event, more_follow: bool) -> None:
        """It is news if this site has no start of it, or has a record that would have ended it.

        It comes in a review, whose beginning may have been missed, or from a reading after such a record.
        """
        db = self._store.db
        last = verdict_rows.last(db, matter, node)
        if node in self._still_open:
            self._still_open[node].add(matter)
        elif last and event.time_ms < last["order_ms"]:  # from a gateway's late row
            return self._add(matter, node, event, more_follow)
        if not last or last["ended"]:
            after_ms = last["order_ms"] + 1 if last else 0
            self._add(matter, node, event._replace(time_ms=max(event.time_ms, after_ms)), more_follow)
        elif event.kind == "limit" and any(
            last["order_ms"] <= record["time_ms"] < event.time_ms
            for record in record_rows.standing(db, matter.farm, event.about, matter.subject)
        ):
            self._add(matter, node, event, more_follow)
        return None

    def _end_review(self, farm: str, node: str, time_ms: int) -> None:
        """A review whose beginning was not heard ends nothing, and is asked for again."""
        if (still_open := self._still_open.pop(node, None)) is None:
            return
        for row in verdict_rows.open_on(self._store.db, farm, node):
            if (matter := Matter(farm, row["subject"], row["matter"])) not in still_open:
                end = Event(max(time_ms, row["order_ms"] + 1), "", row["kind"], True, row["about"], None)
                self._add(matter, node, end, False, row["order_ms"])
        upgrade.drop_guesses(self._compiled, self._store, farm, node)
        self._missed_ms[node] = events.LAST_MS
        self._ask_at[node] = time.monotonic() + _REVIEW_EVERY_S

    def _spell(self, farm: str, node: str, piece: bytes, index: int, length: int) -> None:
        spelling = self._spellings[node] = self._spellings[node][: 8 * index] + piece
        if len(spelling) == 8 * (index + 1) >= length:
            whole = self._spellings.pop(node)[:length].decode(errors="replace")
            tag_rows.enter(self._store.db, farm, whole[: records.MAX_SUBJECT])
