"""What people record about a herd. A record is held until the farm's node has it, and is never changed."""

import sqlite3
from dataclasses import dataclass, replace

from byre.coordinator import alerts, events
from byre.errors import ByreError
from byre.store import chain
from byre.store.scores import animal_id
from byre.store.store import Store
from byre.task import Compiled
from byre.task.words import describe_record

_AHEAD_MS = 300_000  # a phone's clock may be this fast
MAX_SUBJECT = 100


@dataclass(frozen=True)
class Record:
    farm: str
    subject: str  # empty for the barn
    time_ms: int
    channel: str  # a slow channel, the target, `events.CALVING` or `events.SALE`
    value: float | None  # None withdraws the record of this animal, channel and time
    author: str = ""
    note: str = ""
    corrects: int | None = None  # the id of a record that this one replaces


def check(compiled: Compiled, record: Record, now_ms: int) -> None:
    events.check_record(compiled, record.channel, record.value)
    alerts.check_note(record.note)
    if not events.FIRST_MS <= record.time_ms <= now_ms + _AHEAD_MS:
        raise ByreError("The time is in the future, or before 2000; give the time when it happened.")
    if not record.subject and not _is_barns(compiled, record.channel):
        raise ByreError("This record is about one animal; give her tag.")
    if len(record.subject) > MAX_SUBJECT:
        raise ByreError(f"A tag has at most {MAX_SUBJECT} characters; check it.")


def enter(compiled: Compiled, store: Store, record: Record) -> int | None:
    """Take a person's record, and return its id. One that is already held is passed over, with None."""
    db, now_ms = store.db, store.clock()
    check(compiled, record, now_ms)
    subject = events.unpack_subject(events.pack_subject(record.subject))  # as the node knows her
    record = replace(
        record,
        subject="" if _is_barns(compiled, record.channel) else subject,
        time_ms=record.time_ms - record.time_ms % 60_000,  # a node knows an outcome by its minute
    )
    node = _node_of(db, record)
    query = """SELECT * FROM records
        WHERE farm = ? AND channel = ? AND subject = ? AND time_ms = ? AND NOT superseded"""
    same = db.execute(query, (record.farm, record.channel, record.subject, record.time_ms)).fetchone()
    if record.corrects is not None and not (same and same["id"] == record.corrects):
        query = "SELECT * FROM records WHERE id = ? AND farm = ? AND NOT superseded"
        old = db.execute(query, (record.corrects, record.farm)).fetchone()
        if old is None:
            raise ByreError("That record has been corrected already; correct the later one.")
        place = {name: old[name] for name in ("subject", "time_ms", "channel")}
        hold(compiled, store, replace(record, value=None, note="", **place), node, now_ms)
    if same and same["value"] == record.value and record.note in ("", same["note"]):
        return None
    if record.value is None and not same:
        raise ByreError("There is no such record to withdraw.")
    return hold(compiled, store, replace(record, corrects=same and same["id"]), node, now_ms)


def hold(compiled: Compiled, store: Store, record: Record, node: str, entered_ms: int) -> int:
    events.check_record(compiled, record.channel, record.value)
    db, fields = store.db, vars(record) | {"node": node, "entered_ms": entered_ms}
    insert = f"INSERT INTO records ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
    record_id = db.execute(insert, tuple(fields.values())).lastrowid or 0
    db.execute("UPDATE records SET superseded = 1 WHERE id = ?", (record.corrects,))
    facts = {name: fields[name] for name in ("subject", "channel", "value", "note", "corrects")}
    text = describe_record(compiled, record.channel, record.value)
    chain.append(
        store, record.farm, "record", record.time_ms, record=record_id, text=text, by=record.author, **facts
    )
    if record.channel in compiled.named_channels:
        # A node keeps the value that it got last, so a newer one must follow this again.
        newest = """SELECT id FROM records WHERE farm = :farm AND channel = :channel AND subject = :subject
            AND time_ms > :time_ms AND value NOT NULL AND NOT superseded ORDER BY time_ms DESC LIMIT 1"""
        db.execute(
            f"UPDATE records SET delivered = 0, entered_ms = :entered_ms WHERE id = ({newest})", fields
        )
    elif record.channel == events.SALE:
        gone_ms = None if record.value is None else entered_ms
        animal = animal_id(db, record.farm, record.subject)
        db.execute("UPDATE animals SET gone_ms = ? WHERE id = ?", (gone_ms, animal))
        if gone_ms:
            alerts.close_all(store, record.farm, record.subject, record.time_ms, "she is sold")
    return record_id


def waiting_nodes(store: Store) -> list[str]:
    return [row[0] for row in store.db.execute("SELECT DISTINCT node FROM records WHERE NOT delivered")]


def next_for(store: Store, node: str) -> sqlite3.Row:
    query = "SELECT * FROM records WHERE node = ? AND NOT delivered ORDER BY time_ms, id LIMIT 1"
    return store.db.execute(query, (node,)).fetchone()


def delivered(store: Store, record_id: int) -> None:
    update = "UPDATE records SET delivered = 1 WHERE id = ? RETURNING farm, node, subject"
    for farm, node, subject in store.db.execute(update, (record_id,)).fetchall():
        chain.append(store, farm, "delivered", store.clock(), record=record_id, node=node, subject=subject)


def _is_barns(compiled: Compiled, name: str) -> bool:
    return name in compiled.channels and compiled.channels[name].scope == "barn"


def _node_of(db: sqlite3.Connection, record: Record) -> str:
    """The node that last scored her, or else the farm's first."""
    query = """SELECT name FROM nodes WHERE farm = ?1 AND active
        ORDER BY name IS (SELECT node FROM animals WHERE farm = ?1 AND subject = ?2) DESC, name LIMIT 1"""
    if row := db.execute(query, (record.farm, record.subject)).fetchone():
        return row[0]
    raise ByreError(f"{record.farm} has no node in service; enroll one first.")
