"""The site database's tables. Whatever is held about a farm is keyed by the farm, so it outlives a node."""

import sqlite3
from collections.abc import Callable, Iterator

from byre.store import notice_rows, schema_alerts, status, tag_rows

Step = str | Callable[[sqlite3.Connection], None]  # statements, or a function. Neither may commit.

_VERSION_1: list[Step] = [
    """
    CREATE TABLE site (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
    CREATE TABLE nodes (
        name TEXT PRIMARY KEY, farm TEXT NOT NULL, active INTEGER NOT NULL DEFAULT 1,
        status TEXT NOT NULL DEFAULT '{}',
        paid_step INTEGER NOT NULL DEFAULT 0, claimed_step INTEGER NOT NULL DEFAULT 0,
        heard_ms INTEGER, read_ms INTEGER,  -- its last message, and its last sign of new readings
        trouble TEXT NOT NULL DEFAULT 'never',  -- as last written to the audit log
        logged_model INTEGER, logged_limits INTEGER);
    CREATE INDEX nodes_of_farm ON nodes (farm);

    CREATE TABLE campaigns (
        id INTEGER PRIMARY KEY, task INTEGER NOT NULL, plan TEXT NOT NULL, first_round INTEGER NOT NULL,
        started_s INTEGER NOT NULL DEFAULT (strftime('%s')), ended INTEGER NOT NULL DEFAULT 0,
        model INTEGER, outcome TEXT);
    CREATE TABLE phases (
        step INTEGER PRIMARY KEY, campaign INTEGER NOT NULL REFERENCES campaigns, label TEXT NOT NULL,
        digest INTEGER NOT NULL, closed INTEGER NOT NULL DEFAULT 0, notes TEXT NOT NULL DEFAULT '{}');
    CREATE TABLE exchanges (
        step INTEGER NOT NULL, node TEXT NOT NULL, answer BLOB, result TEXT,
        bytes_up INTEGER NOT NULL DEFAULT 0, bytes_down INTEGER NOT NULL DEFAULT 0,
        PRIMARY KEY (step, node)) WITHOUT ROWID;
    CREATE TABLE models (number INTEGER PRIMARY KEY, campaign INTEGER NOT NULL REFERENCES campaigns);
    CREATE TABLE versions (version INTEGER PRIMARY KEY, model INTEGER NOT NULL REFERENCES models);

    -- A row for each start and each end. What became of an alert is on the row of its start.
    CREATE TABLE alerts (
        id INTEGER PRIMARY KEY, node TEXT NOT NULL, time_ms INTEGER NOT NULL, subject TEXT NOT NULL,
        kind TEXT NOT NULL, ended INTEGER NOT NULL, about TEXT NOT NULL, value REAL,
        farm TEXT NOT NULL, entry INTEGER, until_ms INTEGER, acknowledged_by TEXT, note TEXT,
        UNIQUE (node, time_ms, subject, kind, ended, about));
    CREATE INDEX open_alerts ON alerts (farm, subject, kind, about, acknowledged_by, ended, until_ms)
        WHERE NOT ended AND until_ms IS NULL;
    CREATE INDEX alerts_by_start ON alerts (farm, time_ms) WHERE NOT ended;
    CREATE INDEX alerts_by_end ON alerts (farm, until_ms) WHERE until_ms NOT NULL;

    CREATE TABLE records (
        id INTEGER PRIMARY KEY, node TEXT NOT NULL, time_ms INTEGER NOT NULL, subject TEXT NOT NULL,
        channel TEXT NOT NULL, value REAL, delivered INTEGER NOT NULL DEFAULT 0,
        farm TEXT NOT NULL, entered_ms INTEGER NOT NULL, author TEXT NOT NULL, note TEXT NOT NULL,
        corrects INTEGER, superseded INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX undelivered ON records (node, time_ms) WHERE NOT delivered;
    CREATE INDEX records_of_farm ON records (farm, channel, subject, time_ms);

    -- Each animal's latest score. She is off the lists while `gone_ms` is set.
    -- `drivers` holds the score's detail, such as its causes.
    CREATE TABLE animals (
        id INTEGER PRIMARY KEY, farm TEXT NOT NULL, subject TEXT NOT NULL, node TEXT,
        time_ms INTEGER NOT NULL DEFAULT 0, class INTEGER, score REAL, drivers BLOB, gone_ms INTEGER,
        UNIQUE (farm, subject));
    CREATE INDEX animals_by_score ON animals (farm, score, time_ms) WHERE gone_ms IS NULL;
    -- The day comes first, so that today's rows lie together and an old day goes in one cut.
    CREATE TABLE animal_days (
        day INTEGER, animal INTEGER, peaks BLOB NOT NULL, PRIMARY KEY (day, animal)) WITHOUT ROWID;
    CREATE TABLE farm_days (
        day INTEGER, farm TEXT, peaks BLOB NOT NULL, PRIMARY KEY (day, farm)) WITHOUT ROWID;

    CREATE TABLE audit (
        id INTEGER PRIMARY KEY AUTOINCREMENT, farm TEXT NOT NULL, number INTEGER NOT NULL,
        time_ms INTEGER NOT NULL, logged_ms INTEGER NOT NULL, kind TEXT NOT NULL, facts TEXT NOT NULL,
        hash TEXT NOT NULL, UNIQUE (farm, number));
    CREATE INDEX audit_by_kind ON audit (farm, kind, time_ms);
    CREATE TRIGGER audit_stands BEFORE UPDATE ON audit
        BEGIN SELECT raise(ABORT, 'the audit log is append-only'); END;
    CREATE TRIGGER audit_stays BEFORE DELETE ON audit WHEN EXISTS (SELECT 1 FROM nodes WHERE farm = old.farm)
        BEGIN SELECT raise(ABORT, 'the audit log is append-only'); END
    """
]

_VERSION_2: list[Step] = [
    schema_alerts.STEPS,
    tag_rows.enter_stored,
    status.clean_stored,
    notice_rows.TABLES,
]

# Entry n takes a database from version n to n + 1. A released entry never changes.
MIGRATIONS = [_VERSION_1, _VERSION_2]


def version_of(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def migrate(db: sqlite3.Connection) -> None:
    """Bring the database up to date in one transaction, so that a failure leaves it as it was."""
    if version_of(db) >= len(MIGRATIONS):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for steps in MIGRATIONS[version_of(db) :]:  # read again, as another process may have come first
            for step in steps:
                if isinstance(step, str):
                    for statement in _statements(step):
                        db.execute(statement)
                else:
                    step(db)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _statements(script: str) -> Iterator[str]:
    """One at a time, because `executescript` would commit."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
    yield statement
