"""A farm's chain of entries. Chains share nothing, so one farm's can go without breaking another's.

docs/reference/audit.md specifies the hash, so that an inspector can check a log without Byre.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from byre.errors import ByreError
from byre.store.store import Store

FORMAT = 1
START = "0" * 64
COLUMNS = "farm, number, time_ms, logged_ms, kind, facts, hash"
_MAX_LINE_BYTES = 1 << 20
_as_json = json.JSONEncoder(separators=(",", ":"), default=repr, check_circular=False).encode


class Entry(NamedTuple):
    farm: str
    number: int  # from 1
    time_ms: int  # when it happened
    logged_ms: int
    kind: str
    facts: str  # JSON, as it was hashed
    hash: str

    def hash_after(self, previous: str) -> str:
        return hashlib.sha256(_as_json([FORMAT, previous, *self[:-1]]).encode()).hexdigest()


class Checkpoint(BaseModel):
    """What an inspector keeps: it fixes every entry up to this one."""

    format: int = Field(default=FORMAT, ge=FORMAT, le=FORMAT)
    farm: str
    entries: int = Field(ge=1)
    hash: str = Field(pattern="^[0-9a-f]{64}$")


@dataclass
class Damage:
    """By the entries' numbers."""

    changed: list[int] = field(default_factory=list)
    missing: list[tuple[int, int]] = field(default_factory=list)  # the first and last of each run
    unchecked: list[int] = field(default_factory=list)


class Broken(ByreError):
    """The log is not what was written."""


def append(store: Store, farm: str, entry_kind: str, time_ms: int, /, **facts: Any) -> int:
    """Returns the entry's number. It is stored with the change that it tells of, or not at all."""
    count, previous = _head(store.db, farm)
    entry = Entry(farm, count + 1, time_ms, store.clock(), entry_kind, json.dumps(facts), "")
    insert = f"INSERT INTO audit ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
    store.db.execute(insert, (*entry[:-1], entry.hash_after(previous)))
    return entry.number


def checkpoint(db: sqlite3.Connection, farm: str) -> Checkpoint | None:
    count, last = _head(db, farm)
    return Checkpoint.model_construct(farm=farm, entries=count, hash=last) if count else None


def entries(db: sqlite3.Connection, farm: str) -> Iterator[Entry]:
    return map(
        Entry._make, db.execute(f"SELECT {COLUMNS} FROM audit WHERE farm = ? ORDER BY number", (farm,))
    )


def verify(log: Iterable[Entry], kept: Checkpoint | None = None) -> Checkpoint:
    """Returns the log's own checkpoint, or raises Broken."""
    farm, count, previous = kept.farm if kept else "", 0, START
    for count, entry in enumerate(log, 1):
        farm = farm or entry.farm
        if entry.farm != farm:
            raise Broken(
                f"Entry {count} is of {entry.farm!r}, not {farm!r}; check that the files go together."
            )
        if entry.number != count:
            raise Broken(f"The log of {farm!r} is broken: entry {count} is missing or out of place.")
        if entry.hash_after(previous) != entry.hash:
            raise Broken(f"The log of {farm!r} is broken: entry {count} has been changed.")
        previous = entry.hash
        if kept and count == kept.entries and previous != kept.hash:
            raise Broken(
                f"The log of {farm!r} does not match the checkpoint: it was rewritten by entry {count}."
            )
    if count < (needed := kept.entries if kept else 1):
        raise Broken(f"The log has been cut short: it has {count:,} entries, and had at least {needed:,}.")
    return Checkpoint(farm=farm, entries=count, hash=previous)


def check_each(log: Iterable[Entry], damage: Damage) -> Iterator[Entry]:
    """The entries that can be shown, going on past any damage, which is noted.

    The entry after a missing one can't be checked, as its hash covers the hash that went with that one.
    """
    count, previous = 0, [START]
    for entry in log:
        if entry.number > count + 1:
            damage.missing.append((count + 1, entry.number - 1))
            damage.unchecked.append(entry.number)
            found = entry.hash
        else:
            # If the last entry failed, either its fields or its hash may be what was changed.
            hashes = [entry.hash_after(each) for each in previous]
            found = entry.hash if entry.hash in hashes else hashes[0]
        if found == entry.hash and entry.number > count:
            previous = [found]
            yield entry
        else:
            previous = [entry.hash, found]
            damage.changed.append(entry.number)
        count = max(count, entry.number)


def export(log: Iterable[Entry]) -> Iterator[str]:
    """JSON lines."""
    return (json.dumps(entry._asdict()) + "\n" for entry in log)


def read_export(path: Path) -> Iterator[Entry]:
    adapter = TypeAdapter(Entry)
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_BYTES), b""), 1):
            try:
                if text := line.decode("utf-8-sig").strip():
                    yield adapter.validate_python(json.loads(text))
            except (ValueError, RecursionError) as error:
                raise Broken(
                    f"{path}, line {number}: it is not an audit entry; download the log again."
                ) from error


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:
            return Checkpoint.model_validate(json.loads(file.read(_MAX_LINE_BYTES)))
    except (ValueError, ValidationError, RecursionError) as error:
        raise ByreError(f"{path} is not a checkpoint; give the file from `byre audit checkpoint`.") from error


def _head(db: sqlite3.Connection, farm: str) -> tuple[int, str]:
    query = "SELECT number, hash FROM audit WHERE farm = ? ORDER BY number DESC LIMIT 1"
    row = db.execute(query, (farm,)).fetchone()
    return (row[0], row[1]) if row else (0, START)


def farms(db: sqlite3.Connection) -> list[str]:
    return [row[0] for row in db.execute("SELECT DISTINCT farm FROM audit ORDER BY farm")]


def last_id(db: sqlite3.Connection) -> int:
    """Ids count the entries of all farms together."""
    return db.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()[0]


def last_id_of(db: sqlite3.Connection, farm: str) -> int:
    row = db.execute("SELECT id FROM audit WHERE farm = ? ORDER BY number DESC LIMIT 1", (farm,)).fetchone()
    return row[0] if row else 0


def after(
    db: sqlite3.Connection, entry_id: int, kinds: Iterable[str], limit: int = -1, farm: str | None = None
) -> list[sqlite3.Row]:
    """Entries that are news. Those marked as history tell of what was long over when the site heard of it."""
    query = """SELECT * FROM audit WHERE id > ?1 AND +kind IN (SELECT value FROM json_each(?2))
        AND (?4 IS NULL OR farm = ?4) AND json_extract(facts, '$.history') IS NULL ORDER BY id LIMIT ?3"""
    return db.execute(query, (entry_id, json.dumps(list(kinds)), limit, farm)).fetchall()
