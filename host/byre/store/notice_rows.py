"""When each farm wants its messages, and how far each channel has got. A channel's URL is not kept here."""

import sqlite3
from dataclasses import astuple, dataclass
from typing import Any

TABLES = """
    CREATE TABLE timings (
        farm TEXT PRIMARY KEY, list_minute INTEGER NOT NULL, zone TEXT NOT NULL,
        quiet_from INTEGER NOT NULL, quiet_until INTEGER NOT NULL, cap INTEGER NOT NULL) WITHOUT ROWID;
    -- `sent` is the last audit entry that it has dealt with. The site's webhook has no farm.
    CREATE TABLE channels (
        id TEXT PRIMARY KEY, farm TEXT, label TEXT NOT NULL, is_on INTEGER NOT NULL DEFAULT 1,
        sent INTEGER NOT NULL, listed_ms INTEGER NOT NULL DEFAULT 0, urgent TEXT NOT NULL DEFAULT '{}',
        delivered_ms INTEGER, failing_ms INTEGER, failure TEXT NOT NULL DEFAULT '')
"""


@dataclass(frozen=True)
class Timing:
    """Times of day are minutes after midnight. Quiet hours that end when they begin are none."""

    list_minute: int = 5 * 60
    zone: str = ""  # empty for the site's
    quiet_from: int = 22 * 60
    quiet_until: int = 5 * 60
    cap: int = 6  # urgent messages in 24 hours


def timing(db: sqlite3.Connection, farm: str) -> Timing:
    row = db.execute("SELECT * FROM timings WHERE farm = ?", (farm,)).fetchone()
    return Timing(*row[1:]) if row else Timing()


def set_timing(db: sqlite3.Connection, farm: str, chosen: Timing) -> None:
    db.execute("REPLACE INTO timings VALUES (?, ?, ?, ?, ?, ?)", (farm, *astuple(chosen)))


def channels(db: sqlite3.Connection, only: str | None = None) -> list[sqlite3.Row]:
    """In the order in which they were added."""
    return db.execute(
        "SELECT * FROM channels WHERE ?1 IS NULL OR farm = ?1 ORDER BY rowid", (only,)
    ).fetchall()


def channel(db: sqlite3.Connection, channel_id: str) -> sqlite3.Row:
    """Its row, or None."""
    return db.execute("SELECT * FROM channels WHERE id = ?", (channel_id,)).fetchone()


def add(db: sqlite3.Connection, channel_id: str, farm: str | None, label: str, now_ms: int) -> None:
    """A new channel is not sent the past. One that is there already keeps its place."""
    insert = """INSERT OR IGNORE INTO channels (id, farm, label, listed_ms, sent)
        SELECT ?, ?, ?, ?, coalesce(max(id), 0) FROM audit"""
    db.execute(insert, (channel_id, farm, label, now_ms))


def update(db: sqlite3.Connection, channel_id: str, **fields: Any) -> None:
    changes = ", ".join(f"{name} = ?" for name in fields)
    db.execute(f"UPDATE channels SET {changes} WHERE id = ?", (*fields.values(), channel_id))


def remove(db: sqlite3.Connection, channel_id: str) -> None:
    db.execute("DELETE FROM channels WHERE id = ?", (channel_id,))
