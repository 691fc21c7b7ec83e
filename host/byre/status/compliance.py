"""The compliance report of a farm and period. All that it lists comes from the farm's audit log."""

import json
import sqlite3
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Any

import pandas as pd

from byre.coordinator.presence import SILENT_MS
from byre.errors import ByreError
from byre.store import chain, node_rows
from byre.store.store import model_number
from byre.tables import write_csv

_FOR_EVER = 1 << 62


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


@dataclass
class Report:
    farm: str
    start_ms: int
    end_ms: int
    checkpoint: chain.Checkpoint | None
    broken: list[int] = field(default_factory=list)  # entries that fail their hashes
    unmonitored_ms: int = 0
    sections: dict[str, list[Line]] = field(default_factory=dict)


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


def build(db: sqlite3.Connection, farm: str, start_ms: int, end_ms: int, now_ms: int) -> Report:
    report = Report(farm, start_ms, end_ms, chain.checkpoint(db, farm))
    log = []
    for entry, is_intact in chain.bearing_on(db, farm, start_ms, end_ms):
        if is_intact:
            log.append((entry, json.loads(entry.facts)))
        else:
            report.broken.append(entry.number)
    sections = {"not monitored": _gaps(db, report, log, now_ms), **_in_force(db, log), **_events(log)}
    for name, lines in sections.items():
        lasts = name not in ("record", "training")
        report.sections[name] = sorted(
            (line for line in lines if ((line.end_ms or _FOR_EVER) if lasts else line.start_ms) >= start_ms),
            key=lambda line: line.start_ms,
        )
    return report


Log = list[tuple[chain.Entry, dict[str, Any]]]


def _in_force(db: sqlite3.Connection, log: Log) -> dict[str, list[Line]]:
    sections: dict[str, list[Line]] = {"limits": [], "model": []}
    current: dict[tuple[str, str], Line] = {}
    for entry, facts in log:
        if facts.get("reason") == "retired" or entry.kind in sections:
            for kind in [entry.kind] if entry.kind in sections else sections:
                if earlier := current.pop((kind, facts["node"]), None):
                    earlier.end_ms = entry.time_ms
        if entry.kind == "model":
            # A node may report its new version a moment before the model is given its number.
            number = facts["number"] or model_number(db, int(facts["version"], 16))
            name = f"Model {number}" if number else "An unnumbered model"
            text = f"{name}, version {facts['version']}" if facts["scoring"] else "No model: limits alone"
        elif entry.kind == "limits":
            text = (
                "The site's limits"
                if facts["limits"] is not None
                else "Other limits than the site's task has"
            )
        else:
            continue
        line = Line(
            entry.time_ms, text, entry.number, remark=facts["node"], details=facts.get("limits") or []
        )
        sections[entry.kind].append(line)
        current[entry.kind, facts["node"]] = line
    return sections


def _events(log: Log) -> dict[str, list[Line]]:
    sections: dict[str, list[Line]] = {name: [] for name in ("risk", "limit", "sensor", "record", "training")}
    alerts: dict[int, Line] = {}
    kinds: dict[int, str] = {}
    records: dict[int, Line] = {}
    for entry, facts in log:
        told = {name: facts.get(name, "") for name in ("text", "subject", "by", "note")}
        line = Line(entry.time_ms, entry=entry.number, **told)
        if entry.kind == "alert":
            if earlier := alerts.get(facts["alert"]):  # it is restated, after a correction or a late reading
                line.by, line.note = earlier.by, earlier.note
            alerts[facts["alert"]] = line
            kinds[facts["alert"]] = {"risk": "risk", "herd change": "risk", "limit": "limit"}.get(
                facts["kind"], "sensor"
            )
        elif entry.kind == "alert ended" and facts.get("void"):
            alerts.pop(facts["alert"], None)
        elif entry.kind == "alert ended" and facts["alert"] in alerts:
            alerts[facts["alert"]].end_ms, alerts[facts["alert"]].remark = entry.time_ms, facts["reason"]
        elif entry.kind == "acknowledged" and facts["alert"] in alerts:
            alerts[facts["alert"]].by, alerts[facts["alert"]].note = line.by, line.note
        elif entry.kind == "record":
            line.remark, records[facts["record"]] = "undelivered", line
            sections["record"].append(line)
            if facts["corrects"] in records:
                records[facts["corrects"]].remark = f"replaced by entry {entry.number}"
        elif entry.kind == "delivered" and facts["record"] in records:
            records[facts["record"]].remark = records[facts["record"]].remark.replace("undelivered", "")
        elif entry.kind == "training":
            sections["training"].append(line)
    for alert, line in alerts.items():
        sections[kinds[alert]].append(line)
    return sections


def _gaps(db: sqlite3.Connection, report: Report, log: Log, now_ms: int) -> list[Line]:
    """When no node was watching; and on a farm with several, when one of them was not."""
    changes: list[tuple[int, str, Line | None, bool]] = []
    last_ms: dict[str, int] = {}
    for entry, facts in log:
        if entry.kind in ("monitored", "not monitored"):
            time_ms = last_ms[facts["node"]] = max(entry.time_ms, last_ms.get(facts["node"], 0))
            lapse = Line(time_ms, facts["text"], entry.number) if facts["reason"] else None
            changes.append((time_ms, facts["node"], lapse, facts["reason"] == "retired"))
    # A coordinator that is stopped logs nothing, so its last word can't stand for ever.
    for node, heard_ms in node_rows.quiet_but_unlogged(db, report.farm, now_ms - SILENT_MS):
        changes.append((heard_ms, node, Line(heard_ms, f"Nothing has been heard from node {node}"), False))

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

    head = Line(report.start_ms, "Compliance report", end_ms=report.end_ms)
    if kept := report.checkpoint:
        head.entry, head.remark = kept.entries, kept.hash
    broken = [Line(report.start_ms, "This entry has been changed", number) for number in report.broken]
    rows = [
        (
            *(report.farm, section, when(line.start_ms), when(line.end_ms), line.subject, text),
            *(line.by, line.note, line.remark, line.entry or ""),
        )
        for section, lines in {"report": [head], "broken": broken, **report.sections}.items()
        for line in lines
        for text in [f"{limit['title']}: {limit['text']}" for limit in line.details] or [line.text]
    ]
    columns = ["farm", "section", "from", "until", "animal", "what", "by", "note", "remark", "entry"]
    write_csv(pd.DataFrame(rows, columns=columns, dtype=object), path)
