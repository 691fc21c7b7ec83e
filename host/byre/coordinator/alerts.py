"""An alert's life: raised and ended by a node, acknowledged or closed by a person. Each step is audited."""

import sqlite3
from typing import Any, NamedTuple

from byre.coordinator.events import FIRST_MS, LAST_MS
from byre.errors import ByreError
from byre.store import chain
from byre.store.store import Store
from byre.task import Compiled
from byre.task.words import describe_alert

OPEN = "NOT ended AND until_ms IS NULL"
MAX_NOTE = 500


class Event(NamedTuple):
    time_ms: int
    subject: str
    kind: str
    ended: bool
    about: str
    value: float | None


def take(compiled: Compiled, store: Store, farm: str, node: str, event: Event) -> None:
    """A repeat changes nothing."""
    db = store.db
    insert = """INSERT OR IGNORE INTO alerts (farm, node, time_ms, subject, kind, ended, about, value)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)"""
    cursor = db.execute(insert, (farm, node, *event))
    if not cursor.rowcount:
        return
    alert_id = cursor.lastrowid
    time_ms = event.time_ms if FIRST_MS <= event.time_ms < LAST_MS else store.clock()  # it has no clock
    # A start also ends the like alert before it: the node has lost power, and forgotten that one.
    query = (
        f"SELECT * FROM alerts INDEXED BY open_alerts WHERE farm = ? AND subject = ? AND {OPEN} AND id != ?"
    )
    for alert in db.execute(query, (farm, event.subject, alert_id)).fetchall():
        same_place = event.subject or alert["node"] == node  # each node has its own barn
        if same_place and _matter(alert["kind"], alert["about"]) == _matter(event.kind, event.about):
            _end(store, alert, time_ms, "" if event.ended else "raised again")
    if event.ended:
        return
    text = describe_alert(compiled, event.kind, event.about, event.value)
    facts = {"subject": event.subject, "kind": event.kind, "about": event.about, "value": event.value}
    entry = chain.append(store, farm, "alert", time_ms, alert=alert_id, node=node, text=text, **facts)
    db.execute("UPDATE alerts SET entry = ? WHERE id = ?", (entry, alert_id))
    sold = "SELECT 1 FROM animals WHERE farm = ? AND subject = ? AND gone_ms NOT NULL"
    if db.execute(sold, (farm, event.subject)).fetchone():
        close_all(store, farm, event.subject, time_ms, "she is sold")


def acknowledge(store: Store, alert_id: int, by: str, note: str) -> None:
    """The first acknowledgement stands."""
    alert = _find(store, alert_id, note)
    if alert["acknowledged_by"] is None:
        store.db.execute("UPDATE alerts SET acknowledged_by = ?, note = ? WHERE id = ?", (by, note, alert_id))
        chain.append(store, alert["farm"], "acknowledged", store.clock(), **_named(alert), by=by, note=note)


def close(store: Store, alert_id: int, by: str, note: str) -> None:
    """For an alert that no node will end, such as that of a sensor which has been taken out."""
    acknowledge(store, alert_id, by, note)
    alert = _find(store, alert_id, note)
    if alert["until_ms"] is None:
        _end(store, alert, store.clock(), f"closed by {by}")


def close_all(store: Store, farm: str, subject: str, time_ms: int, reason: str) -> None:
    query = f"SELECT * FROM alerts INDEXED BY open_alerts WHERE farm = ? AND subject = ? AND {OPEN}"
    for alert in store.db.execute(query, (farm, subject)).fetchall():
        _end(store, alert, time_ms, reason)


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE:
        raise ByreError(f"A note has at most {MAX_NOTE} characters, and this has {len(note):,}; shorten it.")


def _find(store: Store, alert_id: int, note: str) -> sqlite3.Row:
    check_note(note)
    if alert := store.db.execute("SELECT * FROM alerts WHERE id = ? AND NOT ended", (alert_id,)).fetchone():
        return alert
    raise ByreError(f"There is no alert {alert_id}.")


def _matter(kind: str, about: str) -> tuple[str, str]:
    """What a start and its end have in common."""
    return kind.split()[0], "" if kind == "risk" else about


def _named(alert: sqlite3.Row) -> dict[str, Any]:
    return {"alert": alert["id"], "subject": alert["subject"], "kind": alert["kind"], "about": alert["about"]}


def _end(store: Store, alert: sqlite3.Row, time_ms: int, reason: str) -> None:
    if alert["time_ms"] < LAST_MS:
        time_ms = max(time_ms, alert["time_ms"])
    store.db.execute("UPDATE alerts SET until_ms = ? WHERE id = ?", (time_ms, alert["id"]))
    chain.append(store, alert["farm"], "alert ended", time_ms, **_named(alert), reason=reason)
