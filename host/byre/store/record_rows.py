"""The table of records: what people have entered about a herd."""

import sqlite3
from collections.abc import Mapping
from typing import Any

WITHDRAWN = 2  # `superseded`, where nothing has taken its place
_STANDS = "NOT superseded AND value NOT NULL"


def add(db: sqlite3.Connection, fields: Mapping[str, Any]) -> int:
    """Returns its id. The record that it `corrects` is marked as superseded."""
    insert = f"INSERT INTO records ({', '.join(fields)}) VALUES ({', '.join('?' * len(fields))})"
    record_id = db.execute(insert, tuple(fields.values())).lastrowid or 0
    db.execute("UPDATE records SET superseded = 1 WHERE id = ?", (fields["corrects"],))
    return record_id


def mark_withdrawn(db: sqlite3.Connection, record_id: int) -> None:
    db.execute("UPDATE records SET superseded = ? WHERE id = ?", (WITHDRAWN, record_id))


def find(db: sqlite3.Connection, farm: str, record_id: int | None) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM records WHERE id = ? AND farm = ?", (record_id, farm)).fetchone()


def at(db: sqlite3.Connection, farm: str, channel: str, subject: str, time_ms: int) -> list[sqlite3.Row]:
    """Every record of that minute, superseded or not."""
    query = "SELECT * FROM records WHERE farm = ? AND channel = ? AND subject = ? AND time_ms = ? ORDER BY id"
    return db.execute(query, (farm, channel, subject, time_ms)).fetchall()


def standing(db: sqlite3.Connection, farm: str, channel: str, subject: str) -> list[sqlite3.Row]:
    """In order of time."""
    query = f"""SELECT * FROM records WHERE farm = ? AND channel = ? AND subject = ? AND {_STANDS}
        ORDER BY time_ms, id"""
    return db.execute(query, (farm, channel, subject)).fetchall()


def standing_since(db: sqlite3.Connection, farm: str, channel: str, since_ms: int) -> list[sqlite3.Row]:
    return [row for row in given_since(db, farm, channel, since_ms) if not row["superseded"]]


def given_since(db: sqlite3.Connection, farm: str, channel: str, since_ms: int) -> list[sqlite3.Row]:
    """Those with a value, superseded or not."""
    query = "SELECT * FROM records WHERE farm = ? AND channel = ? AND time_ms >= ? AND value NOT NULL"
    return db.execute(query, (farm, channel, since_ms)).fetchall()


def last_id(db: sqlite3.Connection) -> int:
    return db.execute("SELECT max(id) FROM records").fetchone()[0] or 0


def farms_after(db: sqlite3.Connection, record_id: int) -> set[str]:
    """Those with a later record."""
    return {row[0] for row in db.execute("SELECT farm FROM records WHERE id > ?", (record_id,))}


def send_again(db: sqlite3.Connection, correction: int) -> None:
    """Let the newest record of its animal and channel, and any of its minute, follow it to the node."""
    own = f"farm = c.farm AND channel = c.channel AND subject = c.subject AND {_STANDS}"
    db.execute(
        f"""UPDATE records SET delivered = 0, entered_ms = (SELECT entered_ms + 1 FROM records WHERE id = ?1)
        WHERE id != ?1 AND id IN (
            SELECT r.id FROM (SELECT farm, channel, subject, time_ms AS at_ms FROM records WHERE id = ?1) c
            JOIN records r USING (farm, channel, subject)
            WHERE {_STANDS} AND time_ms IN (at_ms, (SELECT max(time_ms) FROM records WHERE {own})))""",
        (correction,),
    )


def waiting_nodes(db: sqlite3.Connection) -> list[str]:
    return [row[0] for row in db.execute("SELECT DISTINCT node FROM records WHERE NOT delivered")]


def next_for(db: sqlite3.Connection, node: str) -> sqlite3.Row:
    """`follows` says that it is sent again after a later correction, which it must not undo."""
    query = """SELECT *, EXISTS (SELECT 1 FROM records WHERE id > r.id AND corrects AND delivered
            AND (farm, channel, subject, time_ms) = (r.farm, r.channel, r.subject, r.time_ms)) AS follows
        FROM records r WHERE node = ? AND NOT delivered ORDER BY entered_ms, id LIMIT 1"""
    return db.execute(query, (node,)).fetchone()


def mark_delivered(db: sqlite3.Connection, record_id: int) -> list[sqlite3.Row]:
    """Returns its farm, node and subject, unless it has been erased."""
    update = "UPDATE records SET delivered = 1 WHERE id = ? RETURNING farm, node, subject"
    return db.execute(update, (record_id,)).fetchall()


def listed(
    db: sqlite3.Connection, farm: str, subject: str | None, limit: int, offset: int
) -> list[sqlite3.Row]:
    """Undelivered ones first, and then the latest entered."""
    query = """SELECT * FROM records WHERE farm = ?1 AND (?2 IS NULL OR subject = ?2)
        ORDER BY delivered, id DESC LIMIT ?3 OFFSET ?4"""
    return db.execute(query, (farm, subject, limit, offset)).fetchall()


def undelivered(db: sqlite3.Connection, only: str | None = None) -> int:
    query = """SELECT count(*) FROM records INDEXED BY undelivered
        WHERE NOT delivered AND (?1 IS NULL OR farm = ?1)"""
    return db.execute(query, (only,)).fetchone()[0]


def of_channel(db: sqlite3.Connection, channel: str) -> list[sqlite3.Row]:
    return db.execute("SELECT * FROM records WHERE channel = ?", (channel,)).fetchall()


def set_latest(db: sqlite3.Connection, record_id: int, latest_ms: int) -> None:
    db.execute("UPDATE records SET latest_ms = ? WHERE id = ?", (latest_ms, record_id))


def replaced_by_shorter(db: sqlite3.Connection, channel: str) -> list[sqlite3.Row]:
    """Drugs that another took the place of, with no sign of a correction.

    Version 1 began a note with the drug's name, and its form for corrections kept the old note after that.
    """
    query = """SELECT old.* FROM records new JOIN records old ON old.id = new.corrects
        WHERE new.channel = ? AND new.value < old.value AND NOT new.superseded
            AND old.note != '' AND NOT instr(new.note, old.note)"""
    return db.execute(query, (channel,)).fetchall()
