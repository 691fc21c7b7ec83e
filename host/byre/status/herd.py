"""One farm's animals, alerts, sensors and records."""

import sqlite3
from dataclasses import dataclass, field
from typing import Any

from byre.coordinator import presence, withdrawals
from byre.coordinator.hub import View
from byre.status import fleet
from byre.store import alert_rows, animal_rows, record_rows, tag_rows
from byre.task import words
from byre.task.fields import DAY_MS

_RECORD = ("id", "time_ms", "channel", "value", "author", "note")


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
    withhold_until_ms: int | None = None  # for a withdrawal

    @property
    def weight(self) -> int:
        """Among urgent alerts: 3 for an open limit such as a fever, 2 for a listing, and 1 if it is over."""
        return 1 if self.until_ms is not None else 3 if self.kind == "limit" else 2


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
    withhold_until_ms: int | None = None  # None unless her milk is to be withheld now
    alerts: list[Alert] = field(default_factory=list)  # open, or urgent and over within a day but unseen

    @property
    def concerns(self) -> list[Alert]:
        """The most pressing first."""
        return sorted((alert for alert in self.alerts if alert.urgent), key=lambda alert: -alert.weight)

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
    name = animal and name_of(view, farm, animal)
    return [_alert(view, row) for row in alert_rows.latest(view.db, farm, name, limit, before)]


def animals(view: View, farm: fleet.Farm, alerts: list[Alert], sold_too: bool = False) -> list[Animal]:
    """Those who most need checking come first."""
    compiled, fresh_ms = view.compiled, view.now_ms - presence.stale_ms(view.compiled)
    troubled = {node.name for node in farm.nodes if node.trouble}
    left_ms, herd = fleet.left_ms(view), {}
    for row in animal_rows.of_farm(view.db, farm.name):
        animal = herd[row["subject"]] = Animal(row["id"], row["subject"], row["time_ms"] or None)
        animal.sold = row["gone_ms"] is not None
        if row["score"] is not None and not animal.sold and row["node"] not in troubled:
            animal.missing = left_ms <= row["time_ms"] < fresh_ms
            if row["time_ms"] >= fresh_ms:
                animal.score = row["score"]
                animal.score_text = compiled.describe_score(row["class"], row["score"], row["drivers"])
                animal.causes = compiled.causes(row["drivers"])
                animal.parts = compiled.parts(row["drivers"])
    for alert in alerts:
        if alert.animal:  # a farm that sends alerts alone has no other animals
            herd.setdefault(alert.animal, Animal(None, alert.animal)).alerts.append(alert)
    for name, until_ms in withheld(view, farm.name).items():
        herd.setdefault(name, Animal(None, name)).withhold_until_ms = until_ms
    listed = (each for each in herd.values() if sold_too or not each.sold or each.withhold_until_ms)
    if compiled.scores_files:
        return sorted(listed, key=lambda file: (-(file.time_ms or 0), file.name))
    return sorted(listed, key=_place)


def _place(animal: Animal) -> tuple[int, int, float, str]:
    weight = max((alert.weight for alert in animal.alerts if alert.urgent), default=0)
    return -animal.urgency, -weight, -(animal.score or 0), animal.name


def withheld(view: View, farm: str) -> dict[str, int]:
    """Each animal whose milk must stay out of the tank now, and until when. The soonest to end come first."""
    return withdrawals.running(view.compiled, view.db, farm, view.now_ms)


def name_of(view: View, farm: str, spelling: str) -> str:
    """The name under which she is shown, by any spelling of her tag."""
    return tag_rows.find(view.db, farm, spelling) or spelling


def sensor_health(view: View, alerts: list[Alert]) -> dict[str, list[Alert]]:
    """Each sensor's open faults, by its title."""
    health: dict[str, list[Alert]] = {
        words.title(view.compiled, name): [] for name in words.sensors(view.compiled)
    }
    for alert in alerts:
        if alert.kind not in ("risk", "limit", "herd change"):
            health.setdefault(words.title(view.compiled, alert.about or "node"), []).append(alert)
    return health


def records(view: View, farm: str, animal: str | None, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    """Undelivered ones first, and then the latest entered."""
    ends = withheld(view, farm)
    rows = record_rows.listed(view.db, farm, animal and name_of(view, farm, animal), limit, offset)
    return [
        {name: row[name] for name in _RECORD}
        | {name: bool(row[name]) for name in ("delivered", "superseded")}
        | {
            "animal": row["subject"],
            "text": words.describe_record(view.compiled, row["channel"], row["value"]),
        }
        | {"withdrawal": describe_withdrawal(view, row, ends.get(row["subject"]))}
        for row in rows
    ]


def describe_withdrawal(view: View, record: sqlite3.Row, until_ms: int | None) -> str:
    """Of a treatment that stands. `until_ms` is her own end, which another treatment may have set."""
    channel = withdrawals.channels(view.compiled).get(record["channel"])
    if not channel or record["superseded"] or record["value"] is None:
        return ""
    end_ms = withdrawals.end_ms(channel, record)
    if until_ms and end_ms > view.now_ms:
        return words.withhold(until_ms, view.zone, view.now_ms)
    ended = f"This withdrawal ended {words.when(end_ms, view.zone, view.now_ms)}"
    return f"{words.withhold(until_ms, view.zone, view.now_ms)}, for another treatment" if until_ms else ended


def undelivered(view: View, farm: str) -> int:
    return record_rows.undelivered(view.db, farm)


def _alert(view: View, row: sqlite3.Row) -> Alert:
    what = row["kind"], row["about"], row["value"]
    text, urgent = fleet.alert_text(view, row), fleet.is_urgent(view.compiled, *what[:2])
    life = row["time_ms"], row["until_ms"], row["acknowledged_by"], row["note"], row["withhold_until_ms"]
    return Alert(row["id"], row["subject"], *what, text, urgent, *life)
