"""The table of records: what people have entered about a herd."""

import sqlite3
from collections.abc import Mapping
from typing import Any


def add(db: sqlite3.Connection, fields: Mapping[str, Any]) -> int:
    """Returns its id. The record that it `corrects` is marked as superseded."""
    insert = f"INSERT INTO records ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
    record_id = db.execute(insert, tuple(fields.values())).lastrowid or 0
    db.execute("UPDATE records SET superseded = 1 WHERE id = ?", (fields["corrects"],))
    return record_id


def find(db: sqlite3.Connection, farm: str, record_id: int | None) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM records WHERE id = ? AND farm = ?", (record_id, farm)).fetchone()


def standing_at(
    db: sqlite3.Connection, farm: str, channel: str, subject: str, time_ms: int
) -> sqlite3.Row | None:
    """The record of that moment that nothing has superseded."""
    query = """SELECT * FROM records
        WHERE farm = ? AND channel = ? AND subject = ? AND time_ms = ? AND NOT superseded"""
    return db.execute(query, (farm, channel, subject, time_ms)).fetchone()


def send_newer_again(db: sqlite3.Connection, fields: Mapping[str, Any]) -> None:
    """Mark as undelivered the newest record of the same animal and channel, if it is later than this."""
    newest = """SELECT id FROM records WHERE farm = :farm AND channel = :channel AND subject = :subject
        AND time_ms > :time_ms AND value NOT NULL AND NOT superseded ORDER BY time_ms DESC LIMIT 1"""
    db.execute(f"UPDATE records SET delivered = 0, entered_ms = :entered_ms WHERE id = ({newest})", fields)


def waiting_nodes(db: sqlite3.Connection) -> list[str]:
    return [row[0] for row in db.execute("SELECT DISTINCT node FROM records WHERE NOT delivered")]


def next_for(db: sqlite3.Connection, node: str) -> sqlite3.Row:
    query = "SELECT * FROM records WHERE node = ? AND NOT delivered ORDER BY time_ms, id LIMIT 1"
    return db.execute(query, (node,)).fetchone()


def mark_delivered(db: sqlite3.Connection, record_id: int) -> list[sqlite3.Row]:
    """Returns its farm, node and subject, unless it has been erased."""
    update = "UPDATE records SET delivered = 1 WHERE id = ? RETURNING farm, node, subject"
    return db.execute(update, (record_id,)).fetchall()


def listed(
    db: sqlite3.Connection, farm: str, subject: str | None, limit: int, offset: int
) -> list[sqlite3.Row]:
    """Undelivered ones first, and then the latest entered."""
    query = """SELECT id, subject AS animal, time_ms, channel, value, author, note, delivered, superseded
        FROM records WHERE farm = ?1 AND (?2 IS NULL OR subject = ?2)
        ORDER BY delivered, id DESC LIMIT ?3 OFFSET ?4"""
    return db.execute(query, (farm, subject, limit, offset)).fetchall()


def undelivered(db: sqlite3.Connection, only: str | None = None) -> int:
    query = """SELECT count(*) FROM records INDEXED BY undelivered
        WHERE NOT delivered AND (?1 IS NULL OR farm = ?1)"""
    return db.execute(query, (only,)).fetchone()[0]
