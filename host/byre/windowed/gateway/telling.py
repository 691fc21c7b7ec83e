"""What a gateway tells its site. It remembers the events that it has told, so it can take them back."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd

from byre.coordinator import withdrawals
from byre.store.scores import KEPT_DAYS
from byre.store.store import now_ms
from byre.tables.days import days_alone
from byre.task.fields import DAY_MS, HOUR_MS, MINUTE_MS
from byre.windowed import Compiled
from byre.windowed.gateway.archive import Archive
from byre.windowed.gateway.twins import Event
from byre.windowed.readings import Readings
from byre_node import alerts, frames
from byre_node.kernels.readings import BREACHED, SILENT, TOP
from byre_node.kernels.trees import CERTAIN
from byre_node.scores import Scores
from byre_node.windowed.node import Node
from byre_node.windowed.sensing import review

_EVENT = struct.Struct(frames.EVENT_FORMAT)
_ENTRIES_A_FRAME = 200
_LEVELS = bytes(1 + round(each * frames.LEVELS / CERTAIN) for each in range(CERTAIN + 1))  # by probability
_EXPORT_WAIT_MS = 26 * HOUR_MS  # a daily export may be this far behind the farm's other files


def _entry(subject: bytes, peak: int, latest: int, best: int, time_ms: int) -> bytes:
    name, minute = subject.rstrip(b"\0"), time_ms % frames.QUARTER_MS // MINUTE_MS
    return b"%c%b%c%c%c%c" % (len(name), name, _LEVELS[peak], _LEVELS[latest], best, minute)


class Peaks:
    """Takes the place of a board's summaries. A PC has room to hold every score until it is sent."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._quarters: dict[int, dict[bytes, tuple[int, int, int, int]]] = defaultdict(dict)
        self._latest: dict[bytes, tuple[int, int, int, bytearray]] = {}
        self._changed: set[int] = set()
        self._charted_from_ms = now_ms() - KEPT_DAYS * DAY_MS

    def take(self, subject: bytes, time_ms: int) -> None:
        """It runs for every reading, so it only notes the score."""
        scorer = self._node.scorer
        best, probability = scorer.best, scorer.probability
        self._latest[subject] = time_ms, best, probability, scorer.drivers[:]
        if time_ms > self._charted_from_ms:
            entries = self._quarters[quarter := time_ms // frames.QUARTER_MS]
            self._changed.add(quarter)
            peak = entries[subject][0] if subject in entries else 0
            entries[subject] = probability if probability > peak else peak, probability, best, time_ms

    def of_quarters(self) -> Iterator[bytearray]:
        """Frames of the peaks that have changed. They replace the site's, so the last quarter's are kept."""
        quarters, self._changed = {each: self._quarters[each] for each in self._changed}, set()
        self._quarters = defaultdict(dict, sorted(self._quarters.items())[-1:])
        for quarter, found in sorted(quarters.items()):
            entries = [_entry(subject, *fields) for subject, fields in found.items()]
            for at in range(0, len(entries), _ENTRIES_A_FRAME):
                body = struct.pack("<IB", quarter, frames.PLAIN) + b"".join(entries[at:][:_ENTRIES_A_FRAME])
                yield frames.encode(frames.SUMMARY, self._node.task.id, body, model=1)

    def of_latest(self) -> Iterator[bytearray]:
        """Frames of each animal's latest score, with its causes."""
        latest, self._latest, scores = self._latest, {}, Scores(self._node.wake)
        for subject, score in latest.items():
            name = subject.rstrip(b"\0")
            if not scores.add(name, *score):
                yield self.frame(scores.batch)
                scores.batch = bytearray()
                scores.add(name, *score)
        if scores.batch:
            yield self.frame(scores.batch)

    def frame(self, body: bytes | bytearray) -> bytearray:
        return frames.encode(frames.SCORES, self._node.task.id, body, 0, self._node.model.live_version)


class Teller:
    """Events go into the node's own queue, which outlasts a restart, before the archive notes them."""

    def __init__(self, compiled: Compiled, node: Node, archive: Archive) -> None:
        self._archive, self._db, self._add = archive, archive.db, node.alerts.add
        self._channels = list(compiled.channels)
        self._withdrawals = {
            self._channels.index(name): each for name, each in withdrawals.channels(compiled).items()
        }
        self._held_back: set[tuple[bytes, int]] = set()
        node.alerts.keeper = self  # so that its queue has no limit

    def on_alert(self, kind: int) -> None:
        """A PC has no buzzer."""

    def find_room(self) -> int:
        return 1 << 30

    def tell_treatments(self, readings: Readings) -> None:
        found = []
        for index, channel in self._withdrawals.items():
            levels = readings.values[:, index]
            given = readings[(levels > channel.level_limits()[1]) & (levels <= TOP)]
            times_ms = given.times_ms - (given.times_ms % MINUTE_MS == 1)
            if given.time_texts is not None and len(given):  # see `records.take_treatment`
                times_ms = times_ms + days_alone(pd.Series(given.time_texts))
            for tag, time_ms, level in zip(given.subjects, times_ms, given.values[:, index], strict=True):
                fields = int(time_ms), self._archive.names[self._archive.animal(tag)], index, int(level)
                if self._db.execute("INSERT OR IGNORE INTO treatments VALUES (?, ?, ?, ?)", fields).rowcount:
                    found.append(fields)
        self._spell(self._archive.new_spellings)
        self._archive.new_spellings.clear()
        for time_ms, name, index, level in found:
            self._add(time_ms, name, BREACHED, index, level)

    def tell_changes(self, events: dict[Event, int], since_ms: int, until_ms: int) -> None:
        """Make what has been told of the rows from `since_ms` equal to `events`, as a showing has them."""
        wanted = {_EVENT.pack(*event): events[event] for event in self._worth_telling(events, until_ms)}
        query = "SELECT event, hour_ms FROM told WHERE hour_ms >= ? ORDER BY id"
        told = dict(self._db.execute(query, (since_ms,)))
        # Retractions go first, or one might undo a new event that differs from it only in its value.
        for event in [event for event in told if event not in wanted]:
            self._db.execute("DELETE FROM told WHERE hour_ms = ? AND event = ?", (told[event], event))
            time_ms, name, kind, channel, value = _EVENT.unpack(event)
            kind = value if kind == alerts.STILL_OPEN else kind
            self._tell(_EVENT.pack(time_ms, name, alerts.RETRACTED, channel, kind), None)
        for event, hour_ms in wanted.items():
            if event not in told:
                self._tell(event, hour_ms)
            elif told[event] != hour_ms:
                update = "UPDATE told SET hour_ms = ? WHERE hour_ms = ? AND event = ?"
                self._db.execute(update, (hour_ms, told[event], event))

    def tell_again(self, shown: Node, missed_ms: int) -> None:
        """Answer a review: what was told since the site may have missed things, and what is open now."""
        self._db.execute("DELETE FROM told WHERE hour_ms IS NULL AND told_ms < ?", (now_ms() - 400 * DAY_MS,))
        told = self._db.execute("SELECT event FROM told WHERE told_ms >= ? ORDER BY id", (missed_ms,))
        for event in self._review(shown, told):
            self._add(*event)

    def standing(self, shown: Node, since_ms: int) -> Iterator[Event]:
        """What a site that knew nothing would need, to have the alerts of the rows from `since_ms`."""
        told = self._db.execute("SELECT event FROM told WHERE hour_ms >= ? ORDER BY id", (since_ms,))
        return self._review(shown, told)

    def _review(self, shown: Node, told: Iterable[tuple[bytes]]) -> Iterator[Event]:
        for tag in self._archive.long_tags():
            yield from review.spelling(tag)
        query, since_ms = (
            "SELECT * FROM treatments WHERE time_ms >= ?",
            now_ms() - self._longest_withdrawal_ms(),
        )
        for time_ms, name, index, level in self._db.execute(query, (since_ms,)):
            yield time_ms, name, BREACHED, index, level
        for (packed,) in told:
            yield _EVENT.unpack(packed)
        for event in review.open_now(shown):
            if not (
                event[2:] == (alerts.STILL_OPEN, event[3], SILENT) and (event[1], event[3]) in self._held_back
            ):
                yield event

    def _worth_telling(self, events: Iterable[Event], until_ms: int) -> Iterator[Event]:
        """Not treatments, which are told as they are read. Nor a sensor that is silent only because the file
        that has its readings is yet to come."""
        covered_ms, self._held_back = self._archive.fact("covered_ms", {}), set()
        for event in events:
            time_ms, name, kind, channel, _ = event
            if (
                kind == SILENT
                and until_ms - _EXPORT_WAIT_MS < covered_ms.get(self._channels[channel], 0) < time_ms
            ):
                self._held_back.add((name, channel))
            elif not (kind in (BREACHED, alerts.TREATED_BEFORE) and channel in self._withdrawals):
                yield event

    def _tell(self, event: bytes, hour_ms: int | None) -> None:
        self._add(*_EVENT.unpack(event))
        self._db.execute("INSERT INTO told VALUES (NULL, ?, ?, ?)", (hour_ms, event, now_ms()))

    def _spell(self, long_tags: Iterable[str]) -> None:
        for tag in long_tags:
            for event in review.spelling(tag):
                self._add(*event)

    def _longest_withdrawal_ms(self) -> int:
        return max(map(withdrawals.longest_ms, self._withdrawals.values()), default=0)
