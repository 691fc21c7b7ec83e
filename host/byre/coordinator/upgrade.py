"""The part of the database's migration to version 2 that needs the task: its treatments.

Version 1 knew a treatment from an export or a UART only as an alert, counted a date with no time from its
midnight, and let a second drug in the same minute replace the first. When in doubt, the later end wins.
"""

from byre.coordinator import alerts, records, withdrawals
from byre.coordinator.events import Event
from byre.store import record_rows, verdict_rows
from byre.store.store import Store, setting
from byre.task import Compiled


def read_treatments(compiled: Compiled, store: Store) -> None:
    db = store.db
    if not setting(db, "treatments_unread"):
        return
    for name, channel in withdrawals.channels(compiled).items():
        for row in verdict_rows.take_all(db, alerts.matter_of("limit", name)):
            if not row["ended"] and row["value"] is not None:
                event = Event(row["time_ms"], row["subject"], "limit", False, name, row["value"])
                records.take_treatment(compiled, store, row["farm"], row["node"], event)
        for row in record_rows.of_channel(db, name):
            if withdrawals.is_midnight(row["time_ms"], store.zone):
                record_rows.set_latest(db, row["id"], withdrawals.end_of_day_ms(row["time_ms"], store.zone))
        for row in record_rows.replaced_by_shorter(db, name):
            if withdrawals.end_ms(channel, row) > store.clock():
                fields = (
                    row[key] for key in ("farm", "subject", "time_ms", "channel", "value", "author", "note")
                )
                day_only = withdrawals.is_midnight(row["time_ms"], store.zone)
                records.hold(compiled, store, records.Record(*fields, day_only=day_only), row["node"])
    store.set("treatments_unread", None)
