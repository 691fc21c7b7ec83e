"""An alert's life: raised and ended by a node, acknowledged or closed by a person. Each step is audited."""

import sqlite3
from typing import Any, NamedTuple

from byre.coordinator.events import FIRST_MS, LAST_MS
from byre.errors import ByreError
from byre.store import alert_rows, animal_rows, chain
from byre.store.store import Store
from byre.task import Compiled
from byre.task.words import describe_alert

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
    if (alert_id := alert_rows.add(db, farm, node, event)) is None:
        return
    time_ms = event.time_ms if FIRST_MS <= event.time_ms < LAST_MS else store.clock()  # it has no clock
    # A start also ends the like alert before it: the node has lost power, and forgotten that one.
    for alert in alert_rows.open_of(db, farm, event.subject):
        if alert["id"] == alert_id:
            continue
        same_place = event.subject or alert["node"] == node  # each node has its own barn
        if same_place and _matter(alert["kind"], alert["about"]) == _matter(event.kind, event.about):
            _end(store, alert, time_ms, "" if event.ended else "raised again")
    if event.ended:
        return
    text = describe_alert(compiled, event.kind, event.about, event.value)
    facts = {"subject": event.subject, "kind": event.kind, "about": event.about, "value": event.value}
    entry = chain.append(store, farm, "alert", time_ms, alert=alert_id, node=node, text=text, **facts)
    alert_rows.set_entry(db, alert_id, entry)
    if animal_rows.is_gone(db, farm, event.subject):
        close_all(store, farm, event.subject, time_ms, "she is sold")


def acknowledge(store: Store, alert_id: int, by: str, note: str) -> None:
    """The first acknowledgement stands."""
    alert = _find(store, alert_id, note)
    if alert["acknowledged_by"] is None:
        alert_rows.acknowledge(store.db, alert_id, by, note)
        chain.append(store, alert["farm"], "acknowledged", store.clock(), **_named(alert), by=by, note=note)


def close(store: Store, alert_id: int, by: str, note: str) -> None:
    """For an alert that no node will end, such as that of a sensor which has been taken out."""
    acknowledge(store, alert_id, by, note)
    alert = _find(store, alert_id, note)
    if alert["until_ms"] is None:
        _end(store, alert, store.clock(), f"closed by {by}")


def close_all(store: Store, farm: str, subject: str, time_ms: int, reason: str) -> None:
    for alert in alert_rows.open_of(store.db, farm, subject):
        _end(store, alert, time_ms, reason)


def check_note(note: str) -> None:
    if len(note) > MAX_NOTE:
        raise ByreError(f"A note has at most {MAX_NOTE} characters, and this has {len(note):,}; shorten it.")


def _find(store: Store, alert_id: int, note: str) -> sqlite3.Row:
    check_note(note)
    if alert := alert_rows.find(store.db, alert_id):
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
    alert_rows.end(store.db, alert["id"], time_ms)
    chain.append(store, alert["farm"], "alert ended", time_ms, **_named(alert), reason=reason)
