"""The part of the database's migration to version 2 that needs the task: its treatments.

Version 1 knew a treatment from an export or a UART only as an alert, and a repeat dose not at all. It counted
a date with no time from its midnight, and let a second drug in the same minute replace the first. When in
doubt, the later end wins.
"""

import sqlite3
from dataclasses import replace

from byre.coordinator import alerts, records, withdrawals
from byre.coordinator.events import Event
from byre.store import alert_rows, animal_rows, record_rows, verdict_rows
from byre.store.store import Store, setting
from byre.task import Compiled
from byre.task.fields import HOUR_MS

_GUESSER = "upgrade"  # the author of a record that stands in for a dose that only the node knows of
_GUESS = (
    "Her node was still counting down, so she had a repeat dose. This stands until the node gives the end."
)


def read_treatments(compiled: Compiled, store: Store) -> None:
    db = store.db
    if not setting(db, "treatments_unread"):
        return
    for name, channel in withdrawals.channels(compiled).items():
        for row in record_rows.of_channel(db, name):
            if withdrawals.is_midnight(row["time_ms"], store.zone):
                record_rows.set_latest(db, row["id"], withdrawals.end_of_day_ms(row["time_ms"], store.zone))
        for row in record_rows.replaced_by_shorter(db, name):
            if withdrawals.end_ms(channel, row) > store.clock():
                kept = (
                    row[key] for key in ("farm", "subject", "time_ms", "channel", "value", "author", "note")
                )
                day_only = withdrawals.is_midnight(row["time_ms"], store.zone)
                records.hold(compiled, store, replace(records.Record(*kept), day_only=day_only), row["node"])
        for row in verdict_rows.take_all(db, alerts.matter_of("limit", name)):
            if not row["ended"] and row["value"] is not None:
                _read_alert(compiled, store, alert_rows.find(db, row["id"]))
    store.set("treatments_unread", None)


def drop_guesses(compiled: Compiled, store: Store, farm: str, node: str, subject: str | None = None) -> None:
    """The node has ended her withdrawal; or with no `subject`, it has told of all that are running."""
    for name in withdrawals.channels(compiled):
        for row in record_rows.standing_since(store.db, farm, name, 0):
            if row["note"] == _GUESS and row["node"] == node and subject in (None, row["subject"]):
                place = farm, row["subject"], row["time_ms"], name
                record = records.Record(*place, None, _GUESSER, corrects=row["id"])
                records.hold(compiled, store, record, node, delivered=True)


def _read_alert(compiled: Compiled, store: Store, alert: sqlite3.Row) -> None:
    farm, subject, name, node = alert["farm"], alert["subject"], alert["about"], alert["node"]
    channel, now_ms = compiled.channels[name], store.clock()
    end_ms = alert["time_ms"] + alert["value"] * (channel.counts_every or 0)
    if alert["until_ms"] and end_ms < now_ms:
        return alert_rows.update(store.db, alert["id"], matter="")  # it stays in the past just as it was
    day_only = withdrawals.is_midnight(alert["time_ms"], store.zone)
    event = Event(alert["time_ms"] + day_only, subject, "limit", False, name, alert["value"])
    records.take_treatment(compiled, store, farm, node, event)
    animal = animal_rows.find(store.db, farm, subject)
    read_ms = min(animal["time_ms"], now_ms) if animal else 0
    outlasted = end_ms + compiled.longest_gap_ms + HOUR_MS < read_ms < end_ms + (channel.valid_for or 0)
    if outlasted and subject not in withdrawals.running(compiled, store.db, farm, now_ms):
        longest = max(withdrawals.as_written(channel, alert["value"]), *(channel.lookup or {"": 0}).values())
        guess = records.Record(farm, subject, read_ms, name, longest, _GUESSER, _GUESS)
        records.hold(compiled, store, guess, node, delivered=True)
    return None
