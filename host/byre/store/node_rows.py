"""The table of nodes: whose each one is, when it was last heard, and what it has spent."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from byre.store.alert_rows import URGENT


def farms(db: sqlite3.Connection) -> list[str]:
    """Every farm that has or had a node."""
    return [row[0] for row in db.execute("SELECT DISTINCT farm FROM nodes ORDER BY farm")]


def nodes_of(db: sqlite3.Connection, farm: str) -> list[str]:
    return [row[0] for row in db.execute("SELECT name FROM nodes WHERE farm = ? ORDER BY name", (farm,))]


def in_service(db: sqlite3.Connection, only: str | None) -> list[sqlite3.Row]:
    """Each one's name, farm and status."""
    query = "SELECT name, farm, status FROM nodes WHERE active AND (?1 IS NULL OR farm = ?1) ORDER BY farm"
    return db.execute(query, (only,)).fetchall()


def with_herds(
    db: sqlite3.Connection,
    only: str | None,
    sensors: list[str],
    fresh_ms: tuple[int, int],
    since_ms: int,
    left_ms: int,
) -> list[sqlite3.Row]:
    """The nodes in service, each with four things about its farm.

    `subject` and `score` are of the animal with the highest score within `fresh_ms`. `herd` says whether it
    has any animals. `unseen` is an urgent alert that ended after `since_ms` and was never acknowledged.
    `missing` is an animal that it last scored before `fresh_ms`, but not before `left_ms`.
    """
    query = f"""
        SELECT n.*, a.subject, a.score,
            EXISTS (SELECT 1 FROM animals WHERE farm = n.farm AND gone_ms IS NULL) AS herd,
            (SELECT subject FROM animals INDEXED BY animals_by_time WHERE node = n.name AND gone_ms IS NULL
                AND time_ms >= :left AND time_ms < :fresh ORDER BY time_ms DESC LIMIT 1) AS missing,
            (SELECT id FROM alerts INDEXED BY alerts_by_end WHERE farm = n.farm AND until_ms > :since
                AND acknowledged_by IS NULL AND {URGENT} ORDER BY until_ms DESC LIMIT 1) AS unseen
        FROM nodes n LEFT JOIN animals a ON a.id = (
            SELECT id FROM animals INDEXED BY animals_by_score
            WHERE farm = n.farm AND gone_ms IS NULL AND time_ms BETWEEN :fresh AND :ahead
            ORDER BY score DESC LIMIT 1)
        WHERE n.active {"" if only is None else "AND n.farm = :farm"}"""
    times = {"fresh": fresh_ms[0], "ahead": fresh_ms[1], "since": since_ms, "left": left_ms}
    return db.execute(query, times | {"farm": only, "sensors": json.dumps(sensors)}).fetchall()


def node_for(db: sqlite3.Connection, farm: str, subject: str) -> str | None:
    """The node that last scored this animal, or else the farm's first."""
    query = """SELECT name FROM nodes WHERE farm = ?1 AND active
        ORDER BY name IS (SELECT node FROM animals WHERE farm = ?1 AND subject = ?2) DESC, name LIMIT 1"""
    row = db.execute(query, (farm, subject)).fetchone()
    return row and row[0]


def mark_heard(db: sqlite3.Connection, node: str, now_ms: int, reading: bool) -> list[sqlite3.Row]:
    """Returns its row as it then is, unless it has been erased."""
    update = "UPDATE nodes SET heard_ms = ?1, read_ms = iif(?2, ?1, read_ms) WHERE name = ?3 RETURNING *"
    return db.execute(update, (now_ms, reading, node)).fetchall()


def to_review(db: sqlite3.Connection) -> list[sqlite3.Row]:
    """Those in service, and those whose retirement is not yet in the audit log."""
    return db.execute("SELECT * FROM nodes WHERE active OR trouble != 'retired'").fetchall()


def set_trouble(db: sqlite3.Connection, node: str, trouble: str) -> None:
    db.execute("UPDATE nodes SET trouble = ? WHERE name = ?", (trouble, node))


def set_logged(db: sqlite3.Connection, node: str, model: int, limits: int) -> None:
    db.execute("UPDATE nodes SET logged_model = ?, logged_limits = ? WHERE name = ?", (model, limits, node))


def has_trained(db: sqlite3.Connection, farm: str, node: str) -> bool:
    """Whether this node, or a retired one of its farm, may have spent privacy."""
    query = """SELECT 1 FROM nodes WHERE farm = ? AND (name = ? OR NOT active) AND (paid_step
        OR json_extract(status, '$.spent') OR name IN (SELECT node FROM exchanges WHERE bytes_down))"""
    return bool(db.execute(query, (farm, node)).fetchone())


def skip_rounds(db: sqlite3.Connection, rounds: int) -> None:
    """Have the next campaign begin this many rounds after the last that is known."""
    last = "SELECT max(coalesce(max(step), 0), (SELECT max(claimed_step) FROM nodes)) FROM phases"
    db.execute("UPDATE nodes SET claimed_step = ?", ((db.execute(last).fetchone()[0] or 0) + (rounds << 8),))


def carry_over_steps(db: sqlite3.Connection, present: Path) -> None:
    """Take from the database at `present` how far each node has got, which no restore may turn back."""
    with closing(sqlite3.connect(present, timeout=30)) as now:
        step = now.execute("SELECT coalesce(max(step), 0) FROM phases").fetchone()[0]
        paid = now.execute("SELECT paid_step, claimed_step, status, name FROM nodes").fetchall()
        reckoning = now.execute("SELECT * FROM site WHERE key IN ('reckoned_ms', 'doubted_ms')").fetchall()
    db.executemany("REPLACE INTO site VALUES (?, ?)", reckoning)
    db.executemany(
        f"UPDATE nodes SET paid_step = max(paid_step, ?), claimed_step = max(?, {step:d}), "
        "status = ? WHERE name = ?",
        paid,
    )
