"""The starts and ends that nodes have reported, called verdicts, and the matters that await work.

A matter is what a start and its end have in common, such as "limit body_temp_c". An animal's matter is
unsettled when its alerts must be worked out again, either now or at a set time.
"""

import math
import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple


class Matter(NamedTuple):
    farm: str
    subject: str
    name: str


_OF_MATTER = "farm = ? AND subject = ? AND matter = ?"


def add(db: sqlite3.Connection, matter: Matter, fields: Mapping[str, Any]) -> bool:
    """False for a repeat."""
    marks = ", ".join("?" * (3 + len(fields)))
    insert = f"INSERT OR IGNORE INTO verdicts (farm, subject, matter, {', '.join(fields)}) VALUES ({marks})"
    return bool(db.execute(insert, (*matter, *fields.values())).rowcount)


def remove(db: sqlite3.Connection, matter: Matter, node: str, time_ms: int, kind: str, ended: bool) -> None:
    delete = (
        f"DELETE FROM verdicts WHERE {_OF_MATTER} AND node = ? AND time_ms = ? AND kind = ? AND ended = ?"
    )
    db.execute(delete, (*matter, node, time_ms, kind, ended))


def take_all(db: sqlite3.Connection, matter_name: str) -> list[sqlite3.Row]:
    return db.execute("DELETE FROM verdicts WHERE matter = ? RETURNING *", (matter_name,)).fetchall()


def of_matter(db: sqlite3.Connection, matter: Matter) -> list[sqlite3.Row]:
    return db.execute(f"SELECT * FROM verdicts WHERE {_OF_MATTER} ORDER BY order_ms, id", matter).fetchall()


def last(db: sqlite3.Connection, matter: Matter, node: str) -> sqlite3.Row | None:
    query = f"SELECT * FROM verdicts WHERE {_OF_MATTER} AND node = ? ORDER BY order_ms DESC, id DESC LIMIT 1"
    return db.execute(query, (*matter, node)).fetchone()


def last_sign_ms(db: sqlite3.Connection, farm: str, subject: str) -> int:
    """When her readings last began an alert, or something was recorded of her: the tag was then in use."""
    query = """SELECT coalesce(max(time_ms), 0) FROM (
        SELECT order_ms AS time_ms FROM verdicts
        WHERE farm = ?1 AND subject = ?2 AND NOT ended AND kind IN ('limit', 'risk')
        UNION ALL SELECT time_ms FROM records
        WHERE farm = ?1 AND subject = ?2 AND value NOT NULL AND NOT superseded)"""
    return db.execute(query, (farm, subject)).fetchone()[0]


def open_on(db: sqlite3.Connection, farm: str, node: str) -> list[sqlite3.Row]:
    """Each matter's last verdict from this node, where that is a start."""
    query = """SELECT * FROM verdicts v WHERE farm = ? AND node = ? AND NOT ended AND NOT EXISTS (
        SELECT 1 FROM verdicts WHERE farm = v.farm AND subject = v.subject AND matter = v.matter
            AND node = v.node AND (order_ms, id) > (v.order_ms, v.id))"""
    return db.execute(query, (farm, node)).fetchall()


def unsettle(db: sqlite3.Connection, matter: Matter, due_ms: int = 0, node: str | None = None) -> None:
    """With a `node`, it also falls due when `release` is called for that."""
    db.execute(
        """INSERT INTO unsettled VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
        SET due_ms = min(due_ms, excluded.due_ms), node = coalesce(excluded.node, node)""",
        (*matter, due_ms, node),
    )


def unsettle_ahead(db: sqlite3.Connection, now_ms: int) -> None:
    """Alerts whose end is yet to come were ended by a clock that was ahead, so they are worked out again."""
    query = "SELECT DISTINCT farm, subject, matter FROM alerts WHERE until_ms > ? AND matter != ''"
    for row in db.execute(query, (now_ms,)).fetchall():
        unsettle(db, Matter(*row))


def last_rows(db: sqlite3.Connection) -> tuple[int, ...]:
    """Of each table that a node's events add to."""
    each = (f"(SELECT coalesce(max(rowid), 0) FROM {table})" for table in ("verdicts", "tags", "records"))
    return tuple(db.execute(f"SELECT {', '.join(each)}").fetchone())


def release(db: sqlite3.Connection, farm: str, node: str) -> None:
    db.execute("UPDATE unsettled SET due_ms = 0 WHERE farm = ? AND node = ?", (farm, node))


def matters_of(db: sqlite3.Connection, farm: str, subject: str) -> list[Matter]:
    query = (
        "SELECT DISTINCT farm, subject, matter FROM alerts WHERE farm = ? AND subject = ? AND matter != ''"
    )
    return [Matter(*row) for row in db.execute(query, (farm, subject))]


def take_due(db: sqlite3.Connection, now_ms: int, most: int) -> list[Matter]:
    """If more are due, the farms share the places, so that one with a backlog holds up no other."""
    query = "SELECT farm, subject, matter FROM unsettled WHERE due_ms <= ? {} ORDER BY due_ms, rowid LIMIT ?"
    due = [Matter(*row) for row in db.execute(query.format(""), (now_ms, most))]
    if len(due) == most:
        farms = db.execute("SELECT DISTINCT farm FROM unsettled WHERE due_ms <= ?", (now_ms,)).fetchall()
        share, of_farm = math.ceil(most / len(farms)), query.format("AND farm = ?")
        due = [Matter(*row) for (farm,) in farms for row in db.execute(of_farm, (now_ms, farm, share))]
    if due:
        db.executemany(f"DELETE FROM unsettled WHERE {_OF_MATTER}", due)
    return due
