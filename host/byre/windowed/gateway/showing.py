"""Compute scores and alerts from the archive's rows and the site's records, in order of time.

A `Showing` is one such pass, and only moves forward. When a row or record arrives for a time that it has
passed, a new pass starts from a checkpoint before that time. A pass never trains, so it spends no privacy and
may see a row any number of times.
"""

import io
import pickle
import zipfile
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from byre.task.fields import DAY_MS, HOUR_MS
from byre.windowed.gateway.archive import Archive, Rows
from byre.windowed.gateway.telling import Peaks
from byre.windowed.gateway.twins import Event, emptied, expect, feed, room_for, twin
from byre_node.windowed.node import Node
from byre_node.windowed.sensing import amend, review

_CHECKPOINT_ROWS = 5000  # between checkpoints, at least; going through them again takes a moment
_HOURLY_DAYS = 2  # further back, checkpoints are a day apart
_SWEEP_MS = 6 * HOUR_MS  # how often lapsed alerts are ended
_MEMORY = "scorer"


class Showing:
    """`events` are alerts' starts and ends since `since_ms`, each with the hour of the row that gave it."""

    def __init__(self, node: Node, archive: Archive, folder: Path, from_ms: int, shares: bool) -> None:
        self._archive, self.folder = archive, emptied(folder)
        archive.db.execute("DELETE FROM checkpoints WHERE time_ms > ?", (from_ms,))
        query = "SELECT time_ms, state FROM checkpoints ORDER BY time_ms DESC LIMIT 1"
        since_ms, state = archive.db.execute(query).fetchone() or (0, b"")
        self.since_ms: int = since_ms
        memory = _unpack_state(state, folder) if state else {}
        self.node = twin(node, folder, room_for(node, archive), trains=False, shares=shares)
        vars(self.node.scorer).update(memory)
        self.peaks = self.node.summaries = Peaks(self.node)
        self.events: dict[Event, int] = {}
        self.until_ms = self.since_ms - 1  # the time of the last row that it has seen
        self.closed_ms = self.until_ms  # whatever comes for this time, or an earlier one, is late
        self.is_superseded = False  # another has begun, so this one's state is no longer worth keeping
        self._hour_ms = self._swept_ms = -1
        self._records_from_ms = self._checkpoint_ms = self.since_ms
        self._unsaved_rows = 0

    def advance(self) -> Iterator[bool]:
        """Go through the rows after `until_ms`. It yields often, and may be left off where it yields True."""
        days = self._archive.days(self.until_ms + 1)
        expect(self.node, sum(count for day, count in days.items() if day * DAY_MS > self.until_ms))
        for day in days:
            rows = self._archive.rows(day)
            rows = rows[rows["time_ms"] > self.until_ms]
            hours = rows["time_ms"] // HOUR_MS
            for part in np.split(rows, np.flatnonzero(np.diff(hours)) + 1) if len(rows) else ():
                self._begin_hour(int(part["time_ms"][0]), is_recent=max(days) - day <= _HOURLY_DAYS)
                yield from self._take(part)
                yield True

    def pause(self, now_ms: int) -> None:
        """No more rows have come for now: score those that wait, and end what has lapsed by the clock."""
        self.node.scorer.save()
        self._collect()
        review.lapse(self.node, now_ms - now_ms % _SWEEP_MS)
        for time_ms, *_ in self.node.alerts.events:  # a row from before that sweep might have prevented it
            self.closed_ms = max(self.closed_ms, time_ms - time_ms % _SWEEP_MS + _SWEEP_MS - 1)
        self._collect()

    def forget_before(self, time_ms: int) -> None:
        self.since_ms = max(self.since_ms, time_ms - time_ms % HOUR_MS)
        self.events = {event: hour_ms for event, hour_ms in self.events.items() if hour_ms >= self.since_ms}

    def _begin_hour(self, first_ms: int, is_recent: bool) -> None:
        if (hour_ms := first_ms - first_ms % HOUR_MS) == self._hour_ms:
            return
        self.node.scorer.settle(first_ms)
        for record in self._records_until(hour_ms):
            amend.apply(self.node, *record)
        self._collect()
        is_due = is_recent or hour_ms // DAY_MS > self._checkpoint_ms // DAY_MS
        if is_due and self._unsaved_rows >= _CHECKPOINT_ROWS and not self.is_superseded:
            self._checkpoint(hour_ms)
        if (sweep_ms := hour_ms - hour_ms % _SWEEP_MS) > self._swept_ms:
            review.lapse(self.node, sweep_ms)
        self._hour_ms, self._swept_ms = hour_ms, sweep_ms

    def _take(self, rows: Rows) -> Iterator[bool]:
        self.until_ms = int(rows["time_ms"][-1])
        scores_by_hour = self.node.task.lister == "daily"
        self.closed_ms = max(self.closed_ms, self._hour_ms + HOUR_MS - 1 if scores_by_hour else self.until_ms)
        self._unsaved_rows += len(rows)
        packed, start = self._archive.packed(rows), 0
        for record in self._records_until(self.until_ms):  # each follows the readings of its own time
            end = int(np.searchsorted(rows["time_ms"], record[0], "right"))
            yield from feed(self.node, packed[start:end])
            amend.apply(self.node, *record)
            start = end
        yield from feed(self.node, packed[start:])
        self._collect()

    def _records_until(self, time_ms: int) -> list[Event]:
        query = "SELECT * FROM records WHERE time_ms >= ? AND time_ms < ? ORDER BY time_ms, kind, channel"
        records = self._archive.db.execute(query, (self._records_from_ms, time_ms)).fetchall()
        self._records_from_ms = max(self._records_from_ms, time_ms)
        return records

    def _collect(self) -> None:
        self.events |= dict.fromkeys(self.node.alerts.take(), max(self._hour_ms, self.since_ms))

    def _checkpoint(self, hour_ms: int) -> None:
        db = self._archive.db
        db.execute("REPLACE INTO checkpoints VALUES (?, ?)", (hour_ms, pack_state(self.node, self.folder)))
        db.execute(
            """DELETE FROM checkpoints WHERE time_ms < ?1
            AND time_ms NOT IN (SELECT min(time_ms) FROM checkpoints GROUP BY time_ms / ?2)""",
            (hour_ms - (_HOURLY_DAYS + 1) * DAY_MS, DAY_MS),
        )
        self._checkpoint_ms, self._unsaved_rows = hour_ms, 0


def pack_state(node: Node, folder: Path) -> bytes:
    """The herd's files, as a board would save them, and what the scorer holds only in its RAM."""
    node.pipeline.save()
    plain = {key: held for key, held in vars(node.scorer).items() if type(held) in (int, list, dict, array)}
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MEMORY, pickle.dumps(plain))
        for path in (folder / "herd").iterdir():
            archive.writestr(f"herd/{path.name}", path.read_bytes())
    return packed.getvalue()


def _unpack_state(state: bytes, folder: Path) -> dict[str, Any]:
    with zipfile.ZipFile(io.BytesIO(state)) as archive:
        archive.extractall(folder)
        return _PlainUnpickler(io.BytesIO(archive.read(_MEMORY))).load()


class _PlainUnpickler(pickle.Unpickler):
    """It makes numbers, containers and arrays, and runs no other code."""

    def find_class(self, module: str, name: str) -> Any:
        if module != "array":
            raise pickle.UnpicklingError(f"a checkpoint holds a {module}.{name}")
        return super().find_class(module, name)
