"""What people record about a herd. A record is never changed: another supersedes it.

Withdrawals, sales and slow limits follow from the records that stand. Each record is also held until the
farm's node has it.
"""

import sqlite3
from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

from byre.coordinator import alerts, events, withdrawals
from byre.errors import ByreError
from byre.store import chain, node_rows, notice_rows, record_rows, tag_rows, verdict_rows
from byre.store.store import Store
from byre.store.verdict_rows import Matter
from byre.task import Compiled, words
from byre.task.fields import MINUTE_MS

_AHEAD_MS = 300_000  # a phone's clock may be this fast
MAX_SUBJECT = 100


@dataclass(frozen=True)
class Record:
    farm: str
    subject: str  # empty for the barn
    time_ms: int
    channel: str  # a slow channel, the target, or one of `events.CALVING`, `SALE` and `FINDING`
    value: float | None  # None withdraws the record of this animal, channel and time
    author: str = ""
    note: str = ""
    corrects: int | None = None  # the id of a record that this one replaces
    day_only: bool = False  # only the date was given, so `time_ms` is the midnight that began it


def check(compiled: Compiled, record: Record, now_ms: int) -> None:
    events.check_record(compiled, record.channel, record.value)
    alerts.check_note(record.note)
    if not events.FIRST_MS <= record.time_ms <= now_ms + _AHEAD_MS:
        raise ByreError("The time is in the future, or before 2000; give the time when it happened.")
    if not record.subject and not _is_barns(compiled, record.channel):
        raise ByreError("This record is about one animal; give her tag.")
    if len(record.subject) > MAX_SUBJECT:
        raise ByreError(f"A tag has at most {MAX_SUBJECT} characters; check it.")


def enter(
    compiled: Compiled, store: Store, record: Record, may_be_old: bool = False, may_be_retry: bool = False
) -> int | None:
    """Take a person's record, and return its id. One that is already held is passed over, with None.

    With `may_be_old`, as for a file, so is one that was held and has since been corrected or withdrawn. With
    `may_be_retry`, as from a program, so is one that has been corrected; a withdrawn one is taken again.
    """
    db, farm = store.db, record.farm
    check(compiled, record, store.clock())
    subject = "" if _is_barns(compiled, record.channel) else tag_rows.enter(db, farm, record.subject)
    record = replace(record, subject=subject)
    if (node := node_rows.node_for(db, farm, subject)) is None:
        raise ByreError(f"{farm} has no node in service; enroll one first.")
    old = record_rows.find(db, farm, record.corrects)
    if record.corrects is not None and (old is None or old["superseded"] or old["value"] is None):
        raise ByreError("That record has been corrected already; correct the later one.")
    there = record_rows.at(db, farm, record.channel, subject, _minute(record.time_ms))
    standing = [row for row in there if not row["superseded"]]
    if record.value is None:
        doomed = [old] if old else [row for row in standing if row["value"] is not None]
        if not (doomed or there):
            raise ByreError("There is no such record to withdraw.")
        return max((_withdraw(compiled, store, row, record) for row in doomed), default=None)
    if old and old["time_ms"] == record.time_ms and old["latest_ms"] > record.time_ms + MINUTE_MS:
        record = replace(record, day_only=True)  # a form shows such a date as midnight
    if old and old not in standing:
        withdrawn, old = _withdraw(compiled, store, old, record), None
    else:
        withdrawn = None
    if old:
        unchanged = _repeats(store, record, old) and record.note == old["note"]
        return None if unchanged else hold(compiled, store, record, node)
    retried = [row for row in there if row["superseded"] != record_rows.WITHDRAWN]
    known = standing if record.corrects else there if may_be_old else retried if may_be_retry else standing
    if any(_repeats(store, record, row) for row in known):
        return withdrawn
    # An animal has one value at a time, but may be given two drugs.
    if compiled.channels.get(record.channel) and compiled.channels[record.channel].is_withdrawal:
        standing = [
            row for row in standing if row["value"] == record.value and row["note"] in ("", record.note)
        ]
    return hold(compiled, store, replace(record, corrects=standing[-1]["id"] if standing else None), node)


def was_corrected(store: Store, record: Record) -> bool:
    """Whether this record was held once, and no longer stands."""
    subject = tag_rows.find(store.db, record.farm, record.subject) or ""
    there = record_rows.at(store.db, record.farm, record.channel, subject, _minute(record.time_ms))
    return {bool(row["superseded"]) for row in there if row["value"] == record.value} == {True}


def take_treatment(compiled: Compiled, store: Store, farm: str, node: str, event: events.Event) -> None:
    """One that a node read, in an export or on its UART. A node may report it any number of times.

    A time that is one millisecond past a minute marks a date that had no time.
    """
    now_ms, channel = store.clock(), compiled.channels[event.about]
    time_ms = event.time_ms if events.FIRST_MS <= event.time_ms < events.LAST_MS else now_ms
    subject = tag_rows.enter(store.db, farm, event.subject, from_node=True)
    value = withdrawals.as_written(channel, min(event.value or 0, channel.range[1]))
    day_only = time_ms % MINUTE_MS == 1
    record = Record(farm, subject, time_ms - day_only, event.about, value, f"node {node}", day_only=day_only)
    there = record_rows.at(store.db, farm, record.channel, subject, _minute(time_ms))
    if not any(_repeats(store, record, row) for row in there):
        hold(compiled, store, record, node, delivered=True)


def hold(compiled: Compiled, store: Store, record: Record, node: str, delivered: bool = False) -> int:
    """Store a record as it is. Its time is kept to the minute, by which a node knows an outcome."""
    events.check_record(compiled, record.channel, record.value)
    db, farm, subject, time_ms = store.db, record.farm, record.subject, _minute(record.time_ms)
    facts = {name: vars(record)[name] for name in ("subject", "channel", "value", "note", "corrects")}
    times = {"time_ms": time_ms, "latest_ms": _latest_ms(store, record), "entered_ms": store.clock()}
    origin = {"farm": farm, "node": node, "author": record.author, "delivered": delivered}
    record_id = record_rows.add(db, facts | times | origin)
    text = words.describe_record(compiled, record.channel, record.value)
    chain.append(store, farm, "record", time_ms, record=record_id, text=text, by=record.author, **facts)
    if delivered:
        chain.append(store, farm, "delivered", store.clock(), record=record_id, node=node, subject=subject)
    if record.channel not in compiled.named_channels:  # a sale, or a sign that her tag is still in use
        verdict_rows.unsettle(db, Matter(farm, subject, events.SALE))
    else:
        verdict_rows.unsettle(db, Matter(farm, subject, alerts.matter_of("limit", record.channel)))
        if record.corrects:  # a board then forgets the channel's value
            record_rows.send_again(db, record_id)
    return record_id


def delivered(store: Store, record_id: int) -> None:
    for farm, node, subject in record_rows.mark_delivered(store.db, record_id):
        chain.append(store, farm, "delivered", store.clock(), record=record_id, node=node, subject=subject)


def _withdraw(compiled: Compiled, store: Store, old: sqlite3.Row, by: Record) -> int:
    note = by.note if by.value is None else ""
    record = Record(by.farm, old["subject"], old["time_ms"], old["channel"], None, by.author, note, old["id"])
    node = node_rows.node_for(store.db, by.farm, old["subject"]) or old["node"]
    record_id = hold(compiled, store, record, node)
    if by.value is None:
        record_rows.mark_withdrawn(store.db, old["id"])
    return record_id


def _repeats(store: Store, record: Record, row: sqlite3.Row) -> bool:
    """Whether it says nothing that a record of the same animal, channel and minute does not."""
    same = row["value"] == record.value and record.note in ("", row["note"])
    return bool(same and (row["superseded"] or row["latest_ms"] >= _latest_ms(store, record)))


def _minute(time_ms: int) -> int:
    return time_ms - time_ms % MINUTE_MS


def _latest_ms(store: Store, record: Record) -> int:
    if record.day_only:  # the date may be of the site's zone or of the farm's own
        own = notice_rows.timing(store.db, record.farm).zone
        zones = (store.zone, ZoneInfo(own)) if own else (store.zone,)
        return max(withdrawals.end_of_day_ms(record.time_ms, zone) for zone in zones)
    return -_minute(-record.time_ms)


def _is_barns(compiled: Compiled, name: str) -> bool:
    return name in compiled.channels and compiled.channels[name].scope == "barn"
