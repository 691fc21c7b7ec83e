"""The table of alerts, which `byre.coordinator.alerts` works out from verdicts and records.

`sensors` names the channels whose limits make an alert urgent.
"""

import json
import sqlite3
from typing import Any

from byre.store.verdict_rows import Matter

OPEN = "until_ms IS NULL"
URGENT = """(kind IN ('risk', 'herd change')
    OR (kind = 'limit' AND about IN (SELECT value FROM json_each(:sensors))))"""
_OF_THE_HERD = "kind IN ('risk', 'herd change', 'limit')"  # the rest are of its sensors


def add(db: sqlite3.Connection, matter: Matter, node: str, kind: str, time_ms: int) -> int:
    insert = "INSERT INTO alerts (farm, subject, matter, node, kind, time_ms) VALUES (?, ?, ?, ?, ?, ?)"
    return db.execute(insert, (*matter, node, kind, time_ms)).lastrowid or 0


def update(db: sqlite3.Connection, alert_id: int, **fields: Any) -> None:
    changes = ", ".join(f"{name} = ?" for name in fields)
    db.execute(f"UPDATE alerts SET {changes} WHERE id = ?", (*fields.values(), alert_id))


def remove(db: sqlite3.Connection, alert_id: int) -> None:
    db.execute("DELETE FROM alerts WHERE id = ?", (alert_id,))


def find(db: sqlite3.Connection, alert_id: int) -> sqlite3.Row:
    """Its row, or None."""
    return db.execute("SELECT * FROM alerts WHERE id = ?", (alert_id,)).fetchone()


def of_matter(db: sqlite3.Connection, matter: Matter) -> list[sqlite3.Row]:
    query = "SELECT * FROM alerts WHERE farm = ? AND subject = ? AND matter = ? ORDER BY id"
    return db.execute(query, matter).fetchall()


def open_or_unseen(db: sqlite3.Connection, farm: str, since_ms: int) -> list[sqlite3.Row]:
    """Those that are open, and those that ended unseen after `since_ms` for an animal who is still here.

    The newest come first.
    """
    query = f"""SELECT * FROM alerts INDEXED BY open_alerts WHERE farm = ?1 AND {OPEN}
        UNION ALL SELECT * FROM alerts a WHERE farm = ?1 AND until_ms > ?2 AND acknowledged_by IS NULL
        AND NOT EXISTS (SELECT 1 FROM animals WHERE farm = ?1 AND subject = a.subject AND gone_ms NOT NULL)
        ORDER BY time_ms DESC"""
    return db.execute(query, (farm, since_ms)).fetchall()


def latest(
    db: sqlite3.Connection, farm: str, subject: str | None, limit: int, before: int | None
) -> list[sqlite3.Row]:
    query = """SELECT * FROM alerts WHERE farm = ?1 AND (?2 IS NULL OR subject = ?2)
        AND (?3 IS NULL OR id < ?3) ORDER BY id DESC LIMIT ?4"""
    return db.execute(query, (farm, subject, before, limit)).fetchall()


def logged_ms(db: sqlite3.Connection, alert_id: int) -> int:
    """When the site heard of it, which for a gateway's alert may be a day after it began."""
    query = """SELECT coalesce(logged_ms, a.time_ms) FROM alerts a
        LEFT JOIN audit ON audit.farm = a.farm AND number = entry WHERE a.id = ?"""
    return db.execute(query, (alert_id,)).fetchone()[0]


def urgent_spans(
    db: sqlite3.Connection, farm: str, sensors: list[str], since_ms: int
) -> dict[str, list[tuple[int, int | None]]]:
    """By animal, the start and end of each urgent alert that is open or began after `since_ms`."""
    select = (
        f"SELECT subject, time_ms, until_ms FROM alerts WHERE farm = :farm AND subject != '' AND {URGENT}"
    )
    query = f"{select} AND time_ms >= :since UNION ALL {select} AND {OPEN} AND time_ms < :since"
    spans: dict[str, list[tuple[int, int | None]]] = {}
    for subject, start_ms, until_ms in db.execute(
        query, {"farm": farm, "since": since_ms, "sensors": json.dumps(sensors)}
    ):
        spans.setdefault(subject, []).append((start_ms, until_ms))
    return spans


def open_counts(db: sqlite3.Connection, only: str | None, sensors: list[str]) -> list[sqlite3.Row]:
    """Each farm's name, its alerts of risk or limits, its other alerts, and its unseen urgent ones."""
    query = f"""SELECT farm, total({_OF_THE_HERD}), total(NOT {_OF_THE_HERD}),
            total(acknowledged_by IS NULL AND {URGENT})
        FROM alerts INDEXED BY open_alerts WHERE {OPEN} {"" if only is None else "AND farm = :farm"}
        GROUP BY farm"""
    return db.execute(query, {"farm": only, "sensors": json.dumps(sensors)}).fetchall()


def foremost(
    db: sqlite3.Connection, farm: str, sensors: list[str], new_ms: int, animal: str | None
) -> sqlite3.Row | None:
    """The open alert that stands for a farm. Among equals, one after `new_ms` or about `animal` wins."""
    query = f"""SELECT * FROM alerts INDEXED BY open_alerts
        WHERE farm = :farm AND {OPEN}
        ORDER BY {URGENT} * (1 + (acknowledged_by IS NULL)) DESC, time_ms > :new DESC,
            kind LIKE 'sensor%' DESC, subject IS :animal DESC, time_ms DESC LIMIT 1"""
    arguments = {"farm": farm, "new": new_ms, "animal": animal, "sensors": json.dumps(sensors)}
    return db.execute(query, arguments).fetchone()


def counts_by_kind(db: sqlite3.Connection) -> dict[str, int]:
    return dict(map(tuple, db.execute("SELECT kind, count(*) FROM alerts GROUP BY 1")))


# Of the cases that the farm recorded, how many had an alert of each kind going on in the days before.
_WARNED = """
    SELECT count(*), total(EXISTS ({0} AND kind = 'risk')),
        total(EXISTS ({0} AND kind = 'limit' AND about IN (SELECT value FROM json_each(:sensors))))
    FROM records r
    WHERE farm = :farm AND channel = :target AND value = 1 AND NOT superseded AND time_ms > :since
""".format(
    """SELECT 1 FROM alerts WHERE farm = r.farm AND subject = r.subject
    AND time_ms BETWEEN r.time_ms - 5 * :before AND r.time_ms
    AND coalesce(until_ms, r.time_ms) > r.time_ms - :before"""
)


def warned_cases(
    db: sqlite3.Connection, farm: str, target: str, sensors: list[str], since_ms: int, before_ms: int
) -> tuple[int, ...]:
    """The cases recorded, those that a risk alert warned of, and those that a limit warned of."""
    arguments = {"farm": farm, "target": target, "before": before_ms, "since": since_ms}
    return tuple(map(int, db.execute(_WARNED, arguments | {"sensors": json.dumps(sensors)}).fetchone()))
