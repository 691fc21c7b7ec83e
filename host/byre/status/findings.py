"""What people found when they looked at listed animals.

A finding is a record whose note begins with the word for it. It is an outcome where the task learns from that
word, so an outcome that was typed or uploaded counts as a finding too.
"""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from byre.coordinator.events import FINDING
from byre.coordinator.hub import View
from byre.status import herd
from byre.store import alert_rows, record_rows
from byre.task import words
from byre.task.base import IN_HEAT, NOTHING_FOUND, UNWELL
from byre.task.fields import DAY_MS, MINUTE_MS

TALLIED_DAYS = 30
_AFTERWARDS_MS = 2 * DAY_MS  # for how long after her listing has ended a finding still belongs to it


@dataclass(frozen=True)
class Finding:
    record: int
    word: str  # one of the task's `findings`
    by: str
    time_ms: int

    @property
    def is_ill(self) -> bool:
        return self.word not in (IN_HEAT, NOTHING_FOUND)

    @property
    def text(self) -> str:
        plain = {UNWELL: "Ill", IN_HEAT: "In heat", NOTHING_FOUND: "Nothing found"}
        return plain.get(self.word) or f"Ill: {self.word.replace('_', ' ')}"


@dataclass(frozen=True)
class Tally:
    """Of the animals that were listed lately. Each counts once, under the worst that was found."""

    listed: int
    ill: int
    in_heat: int
    nothing: int

    @property
    def checked(self) -> int:
        return self.ill + self.in_heat + self.nothing


def answer_to(view: View, farm: str, alerts: Sequence[herd.Alert]) -> Finding | None:
    """What was found since the site heard of the latest of one animal's alerts."""
    latest = max(alerts, key=lambda alert: alert.id)
    heard_ms = alert_rows.logged_ms(view.db, latest.id)
    rows = [
        row
        for channel in _channels(view)
        for row in record_rows.standing(view.db, farm, channel, latest.animal)
        if row["entered_ms"] >= heard_ms and row["latest_ms"] > latest.time_ms - DAY_MS
    ]
    return _finding(view, max(rows, key=lambda row: row["id"])) if rows else None


def tally(view: View, farm: str) -> Tally:
    since_ms = view.now_ms - TALLIED_DAYS * DAY_MS
    spans = alert_rows.urgent_spans(view.db, farm, words.sensors(view.compiled), since_ms)
    ill, in_heat, checked = set(), set(), set()
    for channel in _channels(view):
        for row in record_rows.standing_since(view.db, farm, channel, since_ms):
            if any(
                start_ms - MINUTE_MS <= row["latest_ms"]
                and (until_ms is None or row["time_ms"] <= until_ms + _AFTERWARDS_MS)
                for start_ms, until_ms in spans.get(row["subject"], ())
            ):
                checked.add(row["subject"])
                if (finding := _finding(view, row)).is_ill:
                    ill.add(row["subject"])
                elif finding.word == IN_HEAT:
                    in_heat.add(row["subject"])
    return Tally(len(spans), len(ill), len(in_heat - ill), len(checked - ill - in_heat))


def _channels(view: View) -> list[str]:
    return [name for name in (view.compiled.outcome_name, FINDING) if name]


def _finding(view: View, record: sqlite3.Row) -> Finding:
    known, word = view.compiled.findings, record["note"].partition("; ")[0]
    if record["channel"] != FINDING and known.get(word) != record["value"]:  # it was typed, or corrected
        cases = [each for each, label in known.items() if label]
        word = NOTHING_FOUND if not record["value"] else cases[0] if len(cases) == 1 else UNWELL
    return Finding(record["id"], word, record["author"], record["time_ms"])
