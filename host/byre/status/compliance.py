"""The compliance report of a farm and period.

It is a function of the farm's audit log and of nothing else, and every entry is checked on the way. So an
inspector who holds an export of the log gets the same report as the site does.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from byre.errors import ByreError
from byre.store import chain
from byre.tables import write_csv
from byre.task.fields import HOUR_MS

LATE_MS = HOUR_MS  # an entry written longer than this after the time that it gives is marked
_FOR_EVER = 1 << 62
_MOMENTS = ("record", "training")  # the sections whose lines do not last


@dataclass
class Line:
    start_ms: int
    text: str
    entry: int | None = None
    end_ms: int | None = None  # None if it still goes on, or is a moment
    subject: str = ""
    by: str = ""
    note: str = ""
    remark: str = ""
    details: list[dict[str, Any]] = field(default_factory=list)
    late_ms: int | None = None  # when it was written, if that was late
    end_late_ms: int | None = None  # and when its end was
    void: bool = False  # an alert that came of a mistake, since corrected


@dataclass
class Report:
    farm: str
    start_ms: int
    end_ms: int
    checkpoint: chain.Checkpoint | None = None
    written_ms: int = 0  # when the last entry was
    broken: list[int] = field(default_factory=list)  # entries that fail their hashes
    missing: list[tuple[int, int]] = field(default_factory=list)  # the first and last of each run
    unmonitored_ms: int = 0
    sections: dict[str, list[Line]] = field(default_factory=dict)


class _Told(NamedTuple):
    """An entry that has been checked."""

    entry: chain.Entry
    facts: dict[str, Any]
    late_ms: int | None

    def line(self, text: str, remark: str = "") -> Line:
        return Line(self.entry.time_ms, text, self.entry.number, remark=remark, late_ms=self.late_ms)


def period(first: date, last: date, zone: tzinfo, now_ms: int) -> tuple[int, int]:
    """From the start of the first day to the end of the last, or to now."""
    if not date(2000, 1, 1) <= first <= last <= date(2099, 12, 31):
        raise ByreError(f"{first} to {last} is not a period; give a first day that is not after the last.")
    start, end = (
        int(datetime.combine(day, time(), zone).timestamp()) for day in (first, last + timedelta(1))
    )
    if start * 1000 > now_ms:
        raise ByreError(f"{first} is in the future; give an earlier first day.")
    return start * 1000, min(end * 1000, now_ms + 1)


def build(entries: Iterable[chain.Entry], farm: str, start_ms: int, end_ms: int, now_ms: int) -> Report:
    """`entries` is the farm's whole log."""
    report, damage = Report(farm, start_ms, end_ms), chain.Damage()
    try:
        log = _read(chain.check_each(entries, damage), report, now_ms)
        sections = {"not monitored": _gaps(report, log), **_in_force(log), **_events(log)}
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise chain.Broken(
            f"The log of {farm!r} has an entry that Byre did not write ({error!r})."
        ) from error
    report.broken, report.missing = damage.changed, damage.missing
    for name, lines in sections.items():
        report.sections[name] = sorted(
            (
                line
                for line in lines
                if line.start_ms < end_ms
                and (line.start_ms if name in _MOMENTS else line.end_ms or _FOR_EVER) >= start_ms
            ),
            key=lambda line: line.start_ms,
        )
        for line in report.sections[name]:
            if line.entry in damage.unchecked:
                _remark(line, "can't be checked, as the entry before it is missing")
    return report


def _read(entries: Iterable[chain.Entry], report: Report, now_ms: int) -> list[_Told]:
    log = []
    for entry in entries:
        # An entry can't have been written before the one that it follows, so an earlier time is not believed.
        # Nor is a time in the future.
        written_ms = max(entry.logged_ms, report.written_ms)
        report.written_ms = written_ms if written_ms <= now_ms + LATE_MS else report.written_ms
        late_ms = written_ms if written_ms - entry.time_ms > LATE_MS else None
        log.append(_Told(entry, json.loads(entry.facts), late_ms))
    if log:
        last = log[-1].entry
        report.checkpoint = chain.Checkpoint.model_construct(
            farm=last.farm, entries=last.number, hash=last.hash
        )
    return log


def _remark(line: Line, text: str) -> None:
    line.remark = "; ".join(filter(None, (line.remark, text)))


def _in_force(log: list[_Told]) -> dict[str, list[Line]]:
    sections: dict[str, list[Line]] = {"limits": [], "model": []}
    current: dict[tuple[str, str], Line] = {}
    # A node may report a version before the site has numbered it. A later entry may have the number.
    models = [told.facts for told in log if told.entry.kind == "model"]
    numbers = {facts["version"]: facts["number"] for facts in models if facts["number"]}
    for told in log:
        entry, facts = told.entry, told.facts
        if facts.get("reason") == "retired" or entry.kind in sections:
            for kind in [entry.kind] if entry.kind in sections else sections:
                if earlier := current.pop((kind, facts["node"]), None):
                    earlier.end_ms = entry.time_ms
        if entry.kind == "model":
            number = facts["number"] or numbers.get(facts["version"])
            name = f"Model {number}," if number else "Model"
            text = f"{name} version {facts['version']}" if facts["scoring"] else "No model: limits alone"
        elif entry.kind == "limits":
            known = facts["limits"] is not None
            text = "The site's limits" if known else "Other limits than the site's task has"
        else:
            continue
        line = current[entry.kind, facts["node"]] = told.line(text, remark=facts["node"])
        line.details = facts.get("limits") or []
        sections[entry.kind].append(line)
    return sections


def _events(log: list[_Told]) -> dict[str, list[Line]]:
    sections: dict[str, list[Line]] = {name: [] for name in ("risk", "limit", "sensor", "record", "training")}
    alerts: dict[int, Line] = {}
    records: dict[int, Line] = {}
    for told in log:
        kind, facts = told.entry.kind, told.facts
        line = told.line(facts.get("text", ""))
        line.subject, line.by, line.note = (
            facts.get("subject", ""),
            facts.get("by", ""),
            facts.get("note", ""),
        )
        alert = alerts.get(facts.get("alert"))  # type: ignore[arg-type]
        if kind == "alert":
            if alert and _restates(line, alert):
                line.by, line.note, line.remark = alert.by, alert.note, f"in place of entry {alert.entry}"
                vars(alert).update(vars(line))
            else:
                alerts[facts["alert"]] = line
                section = {"risk": "risk", "herd change": "risk", "limit": "limit"}.get(
                    facts["kind"], "sensor"
                )
                sections[section].append(line)
        elif kind == "alert ended" and alert:
            if facts.get("void"):
                alert.void, alert.end_ms = True, min(alert.end_ms or _FOR_EVER, line.start_ms)
                alert.end_ms = max(alert.start_ms, alert.end_ms)
                del alerts[facts["alert"]]
            else:
                alert.end_ms, alert.end_late_ms = line.start_ms, told.late_ms
            _remark(alert, facts["reason"])
        elif kind == "acknowledged" and alert:
            alert.by, alert.note = line.by, line.note
        elif kind == "record":
            line.remark, records[facts["record"]] = "undelivered", line
            sections["record"].append(line)
            if facts["corrects"] in records:
                records[facts["corrects"]].remark = f"replaced by entry {line.entry}"
        elif kind == "delivered" and facts["record"] in records:
            records[facts["record"]].remark = records[facts["record"]].remark.replace("undelivered", "")
        elif kind == "training":
            sections["training"].append(line)
    mistakes = [line for lines in sections.values() for line in lines if line.void]
    kept = {name: [line for line in lines if not line.void] for name, lines in sections.items()}
    return kept | {"mistake": mistakes}


def _restates(later: Line, earlier: Line) -> bool:
    """A later entry may tell the same alert anew. It can't make one vanish that was over by its start."""
    return later.subject == earlier.subject and later.start_ms <= (earlier.end_ms or _FOR_EVER)


def _gaps(report: Report, log: list[_Told]) -> list[Line]:
    """When no node was watching; and on a farm with several, when one of them was not."""
    changes: list[tuple[int, str, Line | None, bool]] = []
    last_ms: dict[str, int] = {}
    for told in log:
        entry, facts = told.entry, told.facts
        if entry.kind in ("monitored", "not monitored"):
            # A lapse is known only afterwards, but no entry can vouch for a time long before it was written.
            claimed_ms = entry.time_ms if facts["reason"] or not told.late_ms else entry.logged_ms
            time_ms = last_ms[facts["node"]] = max(claimed_ms, last_ms.get(facts["node"], 0))
            lapse = Line(time_ms, facts["text"], entry.number) if facts["reason"] else None
            changes.append((time_ms, facts["node"], lapse, facts["reason"] == "retired"))

    whole = [Line(0, "No node had connected yet")]
    partial: list[Line] = []
    watching: set[str] = set()
    lapses: dict[str, Line] = {}
    for time_ms, node, lapse, retired in sorted(changes, key=lambda change: change[0]):
        if node in lapses:
            lapses.pop(node).end_ms = time_ms
        watching = watching - {node} if lapse else watching | {node}
        if whole[-1].end_ms is None:
            whole[-1].end_ms = time_ms
        if lapse and not watching:
            whole.append(lapse)
        elif lapse and not retired:
            lapse.remark, lapses[node] = "another node was monitoring", lapse
            partial.append(lapse)
    for line in whole + partial:
        line.start_ms = max(line.start_ms, report.start_ms)
        line.end_ms = report.end_ms if line.end_ms is None else min(line.end_ms, report.end_ms)
    report.unmonitored_ms = sum(max(0, (line.end_ms or 0) - line.start_ms) for line in whole)
    return [line for line in whole + partial if (line.end_ms or 0) > line.start_ms]


def save_csv(report: Report, zone: tzinfo, path: Path) -> None:
    def when(time_ms: int | None) -> str:
        return "" if time_ms is None else datetime.fromtimestamp(time_ms // 1000, zone).isoformat()

    def remark(line: Line) -> str:
        late = line.late_ms and f"late: written {when(line.late_ms)}"
        end_late = line.end_late_ms and f"its end was late: written {when(line.end_late_ms)}"
        return "; ".join(each for each in (line.remark, late, end_late) if each)

    head = Line(report.start_ms, "Compliance report", end_ms=report.end_ms)
    if kept := report.checkpoint:
        head.entry, head.remark = kept.entries, kept.hash
    if report.written_ms < report.end_ms:
        head.note = (
            f"The log's last entry was written {when(report.written_ms)}, and it tells of nothing later"
        )
    broken = [Line(report.start_ms, "This entry has been changed", number) for number in report.broken]
    broken += [Line(report.start_ms, f"Entries {a} to {b} are missing", a) for a, b in report.missing]
    rows = [
        (
            *(report.farm, section, when(line.start_ms), when(line.end_ms), line.subject, text),
            *(line.by, line.note, remark(line), line.entry or ""),
        )
        for section, lines in {"report": [head], "broken": broken, **report.sections}.items()
        for line in lines
        for text in [f"{limit['title']}: {limit['text']}" for limit in line.details] or [line.text]
    ]
    columns = ["farm", "section", "from", "until", "animal", "what", "by", "note", "remark", "entry"]
    write_csv(pd.DataFrame(rows, columns=columns, dtype=object), path)
