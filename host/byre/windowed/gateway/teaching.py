"""Offer each row to training once and never again, so that no reading's privacy is spent twice.

The archive marks a row as offered before the firmware sees it. Rows wait up to two days, so that readings
from the farm's other files can join them; their labels are not known by then anyway. Rows older than any
offered so far go through a separate, temporary herd. A row that falls among an animal's offered rows of one
day is left out.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from byre.store.store import now_ms
from byre.task.fields import DAY_MS, MINUTE_MS
from byre.windowed.gateway.archive import Archive, Rows
from byre.windowed.gateway.twins import emptied, expect, feed, room_for, twin
from byre_node.kernels.readings import MISSING
from byre_node.windowed.node import Node
from byre_node.windowed.task import OUTCOMES

_WAIT_MS = 2 * DAY_MS


class _NoScores:
    def settle(self, time_ms: int) -> None: ...

    def take(self, *reading: Any) -> bool:
        return False

    def save(self) -> None: ...


class Teaching:
    """The node's trainer asks this, in place of a pipeline, for the time and to spare the past."""

    def __init__(self, node: Node, archive: Archive, data: Path, floor_ms: int) -> None:
        self._node, self._archive, self._data = node, archive, data
        self._wait_ms = min(_WAIT_MS, node.task.late_minutes * MINUTE_MS)
        archive.note(floor_ms=max(archive.fact("floor_ms"), floor_ms))
        self._live = self._twin(data)

    @property
    def now_minute(self) -> int:
        return max(int(self._archive.fact("newest_ms")) // MINUTE_MS, int(self._live.pipeline.now_minute))

    def spare_the_past(self) -> None:
        """This folder was restored from a copy, and the original may have offered any row that was due."""
        known_ms = max(self._archive.fact("floor_ms"), self._archive.fact("newest_ms"))
        self._archive.note(floor_ms=max(known_ms, now_ms() - self._wait_ms))
        self._archive.db.commit()

    def take_outcomes(self, rows: Rows) -> None:
        """They label whatever rows are trained on, so they don't wait."""
        task = self._node.task
        if task.labels == OUTCOMES:
            known = rows[(rows["values"][:, task.label_channel] < task.classes) & (rows["animal"] > 0)]
            for row in known[np.argsort(known["time_ms"])]:
                name, label = self._archive.names[row["animal"]], int(row["values"][task.label_channel])
                self._node.labels.record(name, int(row["time_ms"]), label)

    def advance(self) -> Iterator[bool]:
        """Offer the rows that have waited long enough. It yields often, and True at the end of a day."""
        archive, until_ms, past = self._archive, now_ms() - self._wait_ms, None
        if room_for(self._node, archive) > self._live.task.max_subjects:
            self._live = self._twin(self._data)
        query = "SELECT day, spans FROM offered WHERE has_more AND day <= ? ORDER BY day"
        for day, marks in archive.db.execute(query, (until_ms // DAY_MS,)).fetchall():
            offered_ms = archive.fact("offered_ms")
            rows = self._claim(day, marks, until_ms)
            if (is_past := rows["time_ms"] <= offered_ms).any():
                past = past or self._twin(emptied(self._data / "past"))
                past.pipeline.units.floor_ms = archive.fact("floor_ms")
                if marks:  # other animals' rows have had the barn's readings of this day
                    rows["values"][is_past, self._node.task.animal_channels :] = MISSING
                yield from self._feed(past, rows[is_past])
            yield from self._feed(self._live, rows[~is_past])
            if len(rows):
                self._live.pipeline.save()
            yield True
        if past:
            past.pipeline.finish()
            emptied(self._data / "past")

    def _claim(self, day: int, marks: bytes, until_ms: int) -> Rows:
        archive, task = self._archive, self._node.task
        rows, spans = archive.rows(day), np.zeros((len(archive.names), 2), "<i8")
        spans[: len(marks) // 16] = np.frombuffer(marks, "<i8").reshape(-1, 2)
        times_ms, (first_ms, last_ms) = rows["time_ms"], spans[rows["animal"]].T
        is_due = (times_ms > archive.fact("floor_ms")) & (times_ms <= until_ms)
        rows = rows[is_due & ((times_ms < first_ms) | (times_ms > last_ms))]
        spans[spans[:, 1] == 0, 0] = np.iinfo(np.int64).max  # an animal with none yet
        np.minimum.at(spans[:, 0], rows["animal"], rows["time_ms"])
        np.maximum.at(spans[:, 1], rows["animal"], rows["time_ms"])
        marks, has_more = spans.tobytes() if spans[:, 1].any() else b"", bool((times_ms > until_ms).any())
        archive.db.execute("REPLACE INTO offered VALUES (?, ?, ?)", (day, marks, has_more))
        archive.note(offered_ms=max(archive.fact("offered_ms"), int(spans[:, 1].max())))
        archive.db.commit()
        if task.labels == OUTCOMES:
            rows["values"][:, task.label_channel] = MISSING
        return rows

    def _feed(self, node: Any, rows: Rows) -> Iterator[bool]:
        expect(node, node.pipeline.readings + len(rows))  # a long load comes a day at a time
        units = node.pipeline.units
        for _ in feed(node, self._archive.packed(rows)):
            yield False
            units.floor_ms = max(units.floor_ms, self._archive.fact("floor_ms"))  # it may just have risen
        node.alerts.take()

    def _twin(self, folder: Path) -> Any:
        made = twin(self._node, folder, room_for(self._node, self._archive), trains=True)
        if not made.task.averages:  # where finer readings are averaged, the scorer does that
            made.scorer = _NoScores()
        return made
