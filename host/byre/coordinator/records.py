"""What people record about a herd. A record is held until the farm's node has it, and is never changed."""

from dataclasses import dataclass, replace

from byre.coordinator import alerts, events
from byre.errors import ByreError
from byre.store import animal_rows, chain, node_rows, record_rows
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
    if (node := node_rows.node_for(db, record.farm, record.subject)) is None:
        raise ByreError(f"{record.farm} has no node in service; enroll one first.")
    same = record_rows.standing_at(db, record.farm, record.channel, record.subject, record.time_ms)
    if record.corrects is not None and not (same and same["id"] == record.corrects):
        old = record_rows.find(db, record.farm, record.corrects)
        if old is None or old["superseded"]:
            raise ByreError("That record has been corrected already; correct the later one.")
        place = {name: old[name] for name in ("subject", "time_ms", "channel")}
        hold(compiled, store, replace(record, value=None, note="", **place), node, now_ms)
    if same and same["value"] == record.value and record.note in ("", same["note"]):
        return None
    if record.value is None and not same:
        raise ByreError("There is no such record to withdraw.")
    return hold(compiled, store, replace(record, corrects=same["id"] if same else None), node, now_ms)


def hold(compiled: Compiled, store: Store, record: Record, node: str, entered_ms: int) -> int:
    events.check_record(compiled, record.channel, record.value)
    db, fields = store.db, vars(record) | {"node": node, "entered_ms": entered_ms}
    record_id = record_rows.add(db, fields)
    facts = {name: fields[name] for name in ("subject", "channel", "value", "note", "corrects")}
    text = describe_record(compiled, record.channel, record.value)
    chain.append(
        store, record.farm, "record", record.time_ms, record=record_id, text=text, by=record.author, **facts
    )
    if record.channel in compiled.named_channels:
        # A node keeps the value that it got last, so a newer one must follow this again.
        record_rows.send_newer_again(db, fields)
    elif record.channel == events.SALE:
        gone_ms = None if record.value is None else entered_ms
        animal_rows.set_gone(db, record.farm, record.subject, gone_ms)
        if gone_ms:
            alerts.close_all(store, record.farm, record.subject, record.time_ms, "she is sold")
    return record_id


def delivered(store: Store, record_id: int) -> None:
    for farm, node, subject in record_rows.mark_delivered(store.db, record_id):
        chain.append(store, farm, "delivered", store.clock(), record=record_id, node=node, subject=subject)


def _is_barns(compiled: Compiled, name: str) -> bool:
    return name in compiled.channels and compiled.channels[name].scope == "barn"
