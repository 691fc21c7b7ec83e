"""Each farm's state, and the order in which they need attention."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from byre.coordinator import presence
from byre.coordinator.hub import View
from byre.store import alert_rows, node_rows
from byre.store.scores import CLOCK_SLACK_MS
from byre.task import Compiled, words
from byre.task.fields import DAY_MS

State = Literal["urgent", "silent", "watch", "fine"]
STATES: dict[State, str] = {"urgent": "Check now", "silent": "Silent", "watch": "Watch", "fine": "All well"}
LOADING = "The gateway is still going through its exports, so the list is not ready."
NO_SCORES = "No current scores have come. Check the node's clock and sensors."

_NEW_MS = 3_600_000
_MISSED_MS = 7 * DAY_MS  # an animal that is unscored for longer has left the herd, or gone dry


@dataclass
class Node:
    name: str
    trouble: str  # empty if it has none
    advice: str
    heard_ms: int | None
    status: dict[str, Any]

    @property
    def faults(self) -> list[str]:
        """What its drivers say is wrong. A sensor that has never read has raised no alert, but shows here."""
        return [fault for fault in str(self.status.get("faults") or "").split("; ") if fault]

    @property
    def file_problems(self) -> list[str]:
        """What a gateway can't use of its exports, each with the cause and the fix."""
        return self.status.get("files") or []


@dataclass
class Farm:
    name: str
    state: State = "fine"
    reason: str = ""
    risk: float | None = None  # the highest current score
    animal: str | None = None  # who has it
    sends_scores: bool = False
    alerts: int = 0
    urgent_alerts: int = 0
    unseen_alert: int | None = None  # an urgent one that came and went in the last day, unacknowledged
    missing: str | None = None  # an animal that was being scored, and no longer is
    sensor_faults: int = 0
    heard_ms: int | None = None  # from the node that has been quiet longest
    nodes: list[Node] = field(default_factory=list)

    @property
    def lacks_scores(self) -> bool:
        return self.sends_scores and self.risk is None

    @property
    def file_problems(self) -> list[str]:
        return [problem for node in self.nodes for problem in node.file_problems]

    @property
    def is_loading(self) -> bool:
        """Whether a gateway is yet to say whom its latest exports list."""
        return any(node.status.get("loading") and not node.trouble for node in self.nodes)

    @property
    def silent(self) -> bool:
        return not self.nodes or any(node.trouble for node in self.nodes)


def is_urgent(compiled: Compiled, kind: str, about: str) -> bool:
    """Risk, a change in the whole herd, or a sensor past its limit. A slow record past its limit can wait."""
    return kind in ("risk", "herd change") or (kind == "limit" and about in words.sensors(compiled))


def left_ms(view: View) -> int:
    """An animal last scored before this is no longer missing. A file never is."""
    if view.compiled.scores_files:
        return view.now_ms
    return view.now_ms - presence.stale_ms(view.compiled) - _MISSED_MS


def ranked(view: View, only: str | None = None) -> list[Farm]:
    """Farms to check now, then silent ones, then the rest; each by risk. `explain` adds the reasons."""
    compiled, farms = view.compiled, defaultdict[str, Farm](lambda: Farm(""))
    fresh_ms = view.now_ms - presence.stale_ms(compiled), view.now_ms + CLOCK_SLACK_MS
    sensors = words.sensors(compiled)
    for row in node_rows.with_herds(view.db, only, sensors, fresh_ms, view.now_ms - DAY_MS, left_ms(view)):
        farm = farms[row["farm"]]
        farm.name, farm.unseen_alert = row["farm"], row["unseen"]
        farm.nodes.append(_node(view, row))
        if not farm.nodes[-1].trouble:
            farm.missing = farm.missing or row["missing"]
        if compiled.has_risk:
            farm.risk, farm.animal = row["score"], row["subject"]
            farm.sends_scores = bool(row["herd"])
    for name, *counts in alert_rows.open_counts(view.db, only, sensors):
        if name in farms:
            farms[name].alerts, farms[name].sensor_faults, farms[name].urgent_alerts = map(int, counts)
    for farm in farms.values():
        farm.heard_ms = min(node.heard_ms or 0 for node in farm.nodes) or None
        # A driver's fault is mostly an alert too, so the two are not added.
        farm.sensor_faults = max(farm.sensor_faults, sum(len(node.faults) for node in farm.nodes))
        if all(node.trouble for node in farm.nodes):
            farm.risk = farm.animal = None
        if farm.urgent_alerts:
            farm.state = "urgent"
        elif farm.silent:
            farm.state = "silent"
        elif (
            farm.alerts
            or farm.unseen_alert
            or farm.sensor_faults
            or farm.file_problems
            or farm.lacks_scores
            or farm.missing
            or farm.is_loading
        ):
            farm.state = "watch"
    tiers = {"urgent": 0, "silent": 1}
    return sorted(farms.values(), key=lambda farm: (tiers.get(farm.state, 2), -(farm.risk or 0), farm.name))


def explain(view: View, farm: Farm) -> Farm:
    """Say why it is in its state."""
    compiled = view.compiled
    parts = [f"{node.trouble}. {node.advice}".strip() for node in farm.nodes if node.trouble][:1]
    if not farm.nodes:
        parts = ["It has no node in service."]
    elif farm.is_loading:
        parts.append(LOADING)
    # A file that can't be read is the likeliest cause.
    elif farm.file_problems and (parts or farm.lacks_scores):
        parts.append(farm.file_problems[0])
    elif farm.lacks_scores and not parts:
        parts = [NO_SCORES]
    first = alert_rows.foremost(
        view.db, farm.name, words.sensors(compiled), view.now_ms - _NEW_MS, farm.animal
    )
    if first and (farm.urgent_alerts or not parts):
        parts.insert(0, f"{_tell(view, first)}{', acknowledged' if first['acknowledged_by'] else ''}.")
    parts = parts or [f"Sensor fault: {fault}." for node in farm.nodes for fault in node.faults][:1]
    if not parts and farm.unseen_alert:
        over = alert_rows.find(view.db, farm.unseen_alert)
        parts = [f"{_tell(view, over)}, now over."]
    if not parts and farm.missing:
        parts = [f"Cow {farm.missing} is no longer being scored. Find her and check her tag."]
    parts = parts or farm.file_problems[:1]
    if not parts and farm.risk is None and compiled.has_risk:
        has_model = any(node.status.get("ready") for node in farm.nodes)
        parts = ["No alerts. It has sent no scores." if has_model else "Within limits. It has no model yet."]
    farm.reason = " ".join(parts) or "No alerts."
    return farm


def one(view: View, name: str) -> Farm:
    return explain(view, next(iter(ranked(view, name)), Farm(name, "silent")))


def alert_text(view: View, alert: sqlite3.Row, with_value: bool = True) -> str:
    if until_ms := alert["withhold_until_ms"]:
        return words.withhold(until_ms, view.zone, view.now_ms)
    return words.describe_alert(
        view.compiled, alert["kind"], alert["about"], alert["value"] if with_value else None
    )


def _tell(view: View, alert: sqlite3.Row) -> str:
    """Without an alert's risk, as the current one stands beside it."""
    who = f"Cow {alert['subject']}" if alert["subject"] else "Barn"
    return f"{who}: {alert_text(view, alert, alert['kind'] != 'risk')}"


def _node(view: View, row: sqlite3.Row) -> Node:
    status = json.loads(row["status"])
    trouble, advice = "", ""
    if view.fault:
        trouble, advice = view.fault, "Nothing is heard from any farm until that is mended."
    elif code := presence.trouble(view.compiled, row, status, view.now_ms)[0]:
        trouble, advice = f"Node {row['name']} {presence.TROUBLES[code][0]}", presence.TROUBLES[code][1]
    return Node(row["name"], trouble, advice, row["heard_ms"], status)
