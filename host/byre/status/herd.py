"""One farm's animals, alerts, sensors and records."""

import sqlite3
from dataclasses import dataclass, field
from typing import Any

from byre.coordinator import presence
from byre.coordinator.hub import View
from byre.status import fleet
from byre.store import alert_rows, animal_rows, record_rows
from byre.task import words
from byre.task.fields import DAY_MS


@dataclass
class Alert:
    id: int
    animal: str  # empty for the barn
    kind: str
    about: str
    value: float | None
    text: str
    urgent: bool
    time_ms: int
    until_ms: int | None
    acknowledged_by: str | None
    note: str | None


@dataclass
class Animal:
    id: int | None
    name: str
    time_ms: int | None = None  # of her latest score
    score: float | None = None  # None unless it is current
    score_text: str = ""
    causes: list[str] = field(default_factory=list)
    parts: dict[str, float] = field(default_factory=dict)
    missing: bool = False  # she was being scored, and no longer is
    sold: bool = False
    alerts: list[Alert] = field(default_factory=list)  # open, or urgent and over within a day but unseen

    @property
    def concerns(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert.urgent]

    @property
    def urgency(self) -> int:
        """3 to check now, 2 for an alert that is acknowledged or over, and 1 if she is missing."""
        if any(alert.until_ms is None and not alert.acknowledged_by for alert in self.concerns):
            return 3
        return 2 if self.concerns else int(self.missing)


def current_alerts(view: View, farm: str) -> list[Alert]:
    """Those that are open, and urgent ones that came and went in the last day with nobody seeing them."""
    alerts = (_alert(view, row) for row in alert_rows.open_or_unseen(view.db, farm, view.now_ms - DAY_MS))
    return [alert for alert in alerts if alert.until_ms is None or alert.urgent]


def past_alerts(
    view: View, farm: str, animal: str | None, limit: int, before: int | None = None
) -> list[Alert]:
    """The latest to arrive first. `before` is an id."""
    return [_alert(view, row) for row in alert_rows.latest(view.db, farm, animal, limit, before)]


def animals(view: View, farm: fleet.Farm, alerts: list[Alert], sold_too: bool = False) -> list[Animal]:
    """Those who most need checking come first."""
    compiled, fresh_ms = view.compiled, view.now_ms - presence.stale_ms(view.compiled)
    troubled = {node.name for node in farm.nodes if node.trouble}
    herd = {}
    for row in animal_rows.of_farm(view.db, farm.name):
        animal = herd[row["subject"]] = Animal(row["id"], row["subject"], row["time_ms"] or None)
        animal.sold = row["gone_ms"] is not None
        if row["score"] is not None and not animal.sold and row["node"] not in troubled:
            animal.missing = row["time_ms"] < fresh_ms
            if not animal.missing:
                animal.score = row["score"]
                animal.score_text = compiled.describe_score(row["class"], row["score"], row["drivers"])
                animal.causes = compiled.causes(row["drivers"])
                animal.parts = compiled.parts(row["drivers"])
    for alert in alerts:
        if alert.animal:  # a farm that sends alerts alone has no other animals
            herd.setdefault(alert.animal, Animal(None, alert.animal)).alerts.append(alert)
    listed = (animal for animal in herd.values() if sold_too or not animal.sold)
    return sorted(listed, key=lambda animal: (-animal.urgency, -(animal.score or 0), animal.name))


def sensor_health(view: View, alerts: list[Alert]) -> dict[str, list[Alert]]:
    """Each sensor's open faults, by its title."""
    health: dict[str, list[Alert]] = {
        words.title(view.compiled, name): [] for name in words.sensors(view.compiled)
    }
    for alert in alerts:
        if alert.kind not in ("risk", "limit"):
            health.setdefault(words.title(view.compiled, alert.about or "node"), []).append(alert)
    return health


def records(view: View, farm: str, animal: str | None, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    """Undelivered ones first, and then the latest entered."""
    return [
        dict(row)
        | {name: bool(row[name]) for name in ("delivered", "superseded")}
        | {"text": words.describe_record(view.compiled, row["channel"], row["value"])}
        for row in record_rows.listed(view.db, farm, animal, limit, offset)
    ]


def undelivered(view: View, farm: str) -> int:
    return record_rows.undelivered(view.db, farm)


def _alert(view: View, row: sqlite3.Row) -> Alert:
    what = row["kind"], row["about"], row["value"]
    text, urgent = words.describe_alert(view.compiled, *what), fleet.is_urgent(view.compiled, *what[:2])
    life = row["time_ms"], row["until_ms"], row["acknowledged_by"], row["note"]
    return Alert(row["id"], row["subject"], *what, text, urgent, *life)
