"""Queries on the tables of campaigns, phases, exchanges and models. The engine writes through `Store`."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from byre.store.outcome import Outcome

_LAST_OUTCOME = "campaigns WHERE task = :task AND outcome NOT NULL ORDER BY id DESC LIMIT 1"
_OF_FARM = "(:farm IS NULL OR node IN (SELECT name FROM nodes WHERE farm = :farm))"
_STEPS = f"""
    SELECT step, count(*) AS asked, total(result = 'ok') AS answered,
        max(bytes_up) AS up, max(bytes_down) AS down
    FROM exchanges WHERE step BETWEEN :first AND :last AND {_OF_FARM} GROUP BY step
"""
_PART = """
    SELECT count(DISTINCT iif(result = 'ok', step >> 8, NULL)), total(bytes_up), total(bytes_down),
        max(nullif(result, 'ok'))
    FROM exchanges WHERE node = :node
        AND step IN (SELECT step FROM phases WHERE step BETWEEN :first AND :last)
"""


def abandon_campaigns(db: sqlite3.Connection) -> None:
    db.execute("UPDATE campaigns SET ended = 1 WHERE NOT ended")


def last_training(db: sqlite3.Connection, task: int) -> sqlite3.Row | None:
    """The latest campaign that set out to train, and not only to hand a model out."""
    query = """SELECT id, ended, started_s, plan FROM campaigns
        WHERE task = ? AND json_extract(plan, '$.train') ORDER BY id DESC LIMIT 1"""
    return db.execute(query, (task,)).fetchone()


def last_result(db: sqlite3.Connection, task: int) -> tuple[dict[str, Any], int | None]:
    """The last outcome as plain JSON, and its model's number."""
    last = db.execute(f"SELECT model, outcome FROM {_LAST_OUTCOME}", {"task": task}).fetchone()
    return (json.loads(last["outcome"]), last["model"]) if last else ({"nodes": {}}, None)


def reason_set_aside(db: sqlite3.Connection, task: int, nodes: list[str]) -> str | None:
    query = f"""SELECT json_extract(value, '$.excluded') AS reason
        FROM json_each((SELECT outcome FROM {_LAST_OUTCOME}), '$.nodes')
        WHERE key IN (SELECT value FROM json_each(:nodes)) AND reason NOT NULL"""
    row = db.execute(query, {"task": task, "nodes": json.dumps(nodes)}).fetchone()
    return row and row[0]


def outcome_of_model(db: sqlite3.Connection, task: int, number: int) -> Outcome | None:
    query = "SELECT outcome FROM models JOIN campaigns ON id = campaign WHERE number = ? AND task = ?"
    row = db.execute(query, (number, task)).fetchone()
    return Outcome.model_validate_json(row[0]) if row and row[0] else None


def last_outcome_with_model(db: sqlite3.Connection) -> Outcome | None:
    query = "SELECT outcome FROM campaigns WHERE model NOT NULL AND outcome NOT NULL ORDER BY id DESC LIMIT 1"
    row = db.execute(query).fetchone()
    return row and Outcome.model_validate_json(row[0])


def current_model(db: sqlite3.Connection) -> int | None:
    row = db.execute("SELECT model FROM campaigns WHERE model NOT NULL ORDER BY id DESC LIMIT 1").fetchone()
    return row and row[0]


def models(db: sqlite3.Connection, task: int, limit: int) -> list[dict[str, Any]]:
    """The newest first."""
    query = """SELECT number, campaign, started_s * 1000 AS time_ms, (
            SELECT json_extract(notes, '$.auc') FROM phases
            WHERE step >= first_round << 8 AND phases.campaign = id AND label = 'evaluation' LIMIT 1) AS auc
        FROM models JOIN campaigns ON id = campaign WHERE task = ? ORDER BY number DESC LIMIT ?"""
    return [dict(row) for row in db.execute(query, (task, limit))]


def model_numbers(db: sqlite3.Connection, oldest: int) -> dict[int | None, int]:
    """By the version that a node reports."""
    return dict(db.execute("SELECT version, model FROM versions WHERE model >= ?", (oldest,)).fetchall())


def last_round(db: sqlite3.Connection) -> int | None:
    return db.execute("SELECT max(step) >> 8 FROM phases").fetchone()[0]


def phases(db: sqlite3.Connection, campaign: int | None) -> list[sqlite3.Row]:
    return db.execute("SELECT * FROM phases WHERE campaign = ? ORDER BY step", (campaign,)).fetchall()


def all_phases(db: sqlite3.Connection) -> list[sqlite3.Row]:
    return db.execute("SELECT step >> 8 AS round, label, notes FROM phases ORDER BY step").fetchall()


def traffic_by_step(
    db: sqlite3.Connection, steps: Mapping[str, int], only: str | None
) -> dict[int, sqlite3.Row]:
    """`steps` has the `first` and the `last`."""
    return {row["step"]: row for row in db.execute(_STEPS, {**steps, "farm": only})}


def traffic_by_node_and_round(db: sqlite3.Connection) -> list[sqlite3.Row]:
    query = """SELECT node, step >> 8 AS round, sum(bytes_up) AS up, sum(bytes_down) AS down
        FROM exchanges GROUP BY node, round"""
    return db.execute(query).fetchall()


def total_traffic(db: sqlite3.Connection) -> sqlite3.Row:
    """The bytes up and the bytes down."""
    return db.execute("SELECT sum(bytes_up), sum(bytes_down) FROM exchanges").fetchone()


def part_taken(db: sqlite3.Connection, node: str, steps: Mapping[str, int]) -> sqlite3.Row:
    """The rounds that a node answered, its bytes up and down, and any refusal."""
    return db.execute(_PART, {**steps, "node": node}).fetchone()


def spent_so_far(db: sqlite3.Connection, campaign: int) -> dict[str, int]:
    """By node, the privacy spent as the strategy noted it at the last phase that the node answered."""
    query = """SELECT node, max(json_extract(notes, '$.spent')) AS spent
        FROM phases JOIN exchanges USING (step) WHERE campaign = ? AND result = 'ok'
        GROUP BY node HAVING spent"""
    return dict(map(tuple, db.execute(query, (campaign,))))


def refusals(db: sqlite3.Connection) -> dict[str, str]:
    return dict(map(tuple, db.execute("SELECT node, result FROM exchanges WHERE result != 'ok'")))
