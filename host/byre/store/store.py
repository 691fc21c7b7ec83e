"""The coordinator's SQLite database. Nothing is acknowledged to a node before `commit`."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any

from byre.errors import ByreError
from byre.store import training_rows
from byre.store.damage import absence
from byre.store.outcome import NEWCOMER, Outcome
from byre.store.schema import MIGRATIONS, migrate, version_of


@dataclass(frozen=True)
class Campaign:
    id: int
    plan: dict[str, Any]
    first_round: int


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def open_for_reading(path: Path) -> sqlite3.Connection:
    """A connection that can change nothing, for use beside a running coordinator."""
    if not path.is_file():
        raise ByreError(
            f"{path} does not exist; give the folder of a site that has been served, or of a run."
        )
    try:
        db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=30)
        version = version_of(db)
    except sqlite3.DatabaseError as error:
        raise ByreError(f"Cannot open the database {path} ({error}); restore it from a backup.") from error
    if not 0 < version <= len(MIGRATIONS):
        db.close()
        raise ByreError(f"{path} has format {version}; use the version of Byre that serves it.")
    db.row_factory = sqlite3.Row
    return db if version == len(MIGRATIONS) else _migrated_copy(db)


def _migrated_copy(old: sqlite3.Connection) -> sqlite3.Connection:
    """An older Byre may still be serving the file, so it is read through a temporary copy."""
    copy = sqlite3.connect("")
    copy.row_factory = sqlite3.Row
    with closing(old):
        old.backup(copy)
    migrate(copy)
    copy.execute("PRAGMA query_only = ON")
    return copy


def hold_still(db: sqlite3.Connection) -> None:
    """From now on the connection sees one moment, whatever is written meanwhile."""
    db.execute("BEGIN")


def copy_database(source: Path, target: Path) -> None:
    """One moment's view, whatever is being written."""
    with closing(sqlite3.connect(source, timeout=30)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def setting(db: sqlite3.Connection, key: str) -> Any:
    row = db.execute("SELECT value FROM site WHERE key = ?", (key,)).fetchone()
    return row and row[0]


def model_number(db: sqlite3.Connection, version: int) -> int | None:
    row = db.execute("SELECT model FROM versions WHERE version = ?", (version,)).fetchone()
    return row and row[0]


def _restore() -> str:
    return "restore it from a backup"


class Store:
    """Without `create`, a file that is missing or empty is refused. `remedy` says what to do about that."""

    def __init__(self, path: Path | str, create: bool = True, remedy: Callable[[], str] = _restore) -> None:
        self.path = Path(path)
        self.clock: Callable[[], int] = now_ms  # Unix milliseconds
        self.zone: tzinfo = UTC  # in which the audit log words a time
        if not create and (lack := absence(self.path)):
            raise ByreError(f"{path} {lack}; {remedy()}.")
        try:
            self.db = sqlite3.connect(path, timeout=30)
            self.db.row_factory = sqlite3.Row
            version = version_of(self.db)
        except sqlite3.DatabaseError as error:
            raise ByreError(f"{path} is damaged or can't be opened ({error}); {remedy()}.") from error
        if not (version or create):
            raise ByreError(f"{path} is empty; {remedy()}.")
        if version > len(MIGRATIONS):
            raise ByreError(f"{path} has format {version}, from a newer Byre; upgrade Byre to open it.")
        self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        migrate(self.db)

    def commit(self) -> None:
        self.db.commit()

    def close(self) -> None:
        self.db.close()

    def set(self, key: str, value: int | None) -> None:
        """What `setting` reads."""
        self.db.execute("INSERT OR REPLACE INTO site VALUES (?, ?)", (key, value))

    def add_node(self, name: str, farm: str) -> None:
        """A farm has one or more nodes."""
        self.db.execute("INSERT OR IGNORE INTO nodes (name, farm) VALUES (?, ?)", (name, farm))

    def set_active(self, name: str, active: bool) -> None:
        """A retired node is neither asked nor listened to, and what is known of it stays."""
        self.db.execute("UPDATE nodes SET active = ? WHERE name = ?", (active, name))

    def nodes(self) -> dict[str, sqlite3.Row]:
        """Those in service."""
        return {row["name"]: row for row in self.db.execute("SELECT * FROM nodes WHERE active ORDER BY name")}

    def node(self, name: str) -> sqlite3.Row:
        return self.db.execute("SELECT * FROM nodes WHERE name = ?", (name,)).fetchone()

    def paid_steps(self) -> dict[str, int]:
        """By node, the last step that it is known to have paid for."""
        return dict(map(tuple, self.db.execute("SELECT name, paid_step FROM nodes")))

    def set_status(self, node: str, status: dict[str, Any]) -> None:
        update = "UPDATE nodes SET status = json_patch(status, ?) WHERE name = ?"
        self.db.execute(update, (json.dumps(status), node))

    def note_claimed_step(self, node: str, step: int) -> None:
        self.db.execute("UPDATE nodes SET claimed_step = max(claimed_step, ?) WHERE name = ?", (step, node))

    def begin_campaign(self, task_id: int, plan: dict[str, Any]) -> Campaign:
        """Its rounds come after any that a node has seen, even if this database was restored from a copy."""
        steps = "SELECT max(step) AS step FROM phases UNION ALL SELECT max(claimed_step) FROM nodes"
        first_round = (
            self.db.execute(f"SELECT coalesce(max(step), 0) FROM ({steps})").fetchone()[0] >> 8
        ) + 1
        training_rows.abandon_campaigns(self.db)
        insert = "INSERT INTO campaigns (task, plan, first_round, started_s) VALUES (?, ?, ?, ?)"
        cursor = self.db.execute(insert, (task_id, json.dumps(plan), first_round, self.clock() // 1000))
        return Campaign(cursor.lastrowid or 0, plan, first_round)

    def open_campaign(self, task_id: int) -> Campaign | None:
        row = self.db.execute("SELECT * FROM campaigns WHERE NOT ended AND task = ?", (task_id,)).fetchone()
        return row and Campaign(row["id"], json.loads(row["plan"]), row["first_round"])

    def end_campaign(self, campaign: Campaign, outcome: Outcome | None) -> None:
        """With no outcome it is abandoned. Its updates are of no more use either way."""
        text = outcome and outcome.model_dump_json()
        model = self._number_model(campaign, outcome) if outcome and outcome.models else None
        update = "UPDATE campaigns SET ended = 1, outcome = ?, model = ? WHERE id = ?"
        self.db.execute(update, (text, model, campaign.id))
        self.db.execute("UPDATE exchanges SET answer = NULL WHERE step >= ?", (campaign.first_round << 8,))

    def _number_model(self, campaign: Campaign, outcome: Outcome) -> int:
        """People know a model by a number. Each node holds its own version of it."""
        number = model_number(self.db, outcome.version(NEWCOMER))
        if number is None:
            number = (
                self.db.execute("INSERT INTO models (campaign) VALUES (?)", (campaign.id,)).lastrowid or 0
            )
        versions = ((outcome.version(node), number) for node in outcome.holdings)
        self.db.executemany("INSERT OR IGNORE INTO versions VALUES (?, ?)", versions)
        return number

    def last_outcome(self, task_id: int) -> Outcome | None:
        query = "SELECT outcome FROM campaigns WHERE task = ? AND outcome NOT NULL ORDER BY id DESC LIMIT 1"
        row = self.db.execute(query, (task_id,)).fetchone()
        return Outcome.model_validate_json(row[0]) if row else None

    def open_phase(self, campaign: Campaign, step: int, label: str, checksum: int) -> sqlite3.Row:
        """The phase as stored, which may be from before a restart."""
        insert = "INSERT OR IGNORE INTO phases (step, campaign, label, digest) VALUES (?, ?, ?, ?)"
        self.db.execute(insert, (step, campaign.id, label, checksum))
        return self.db.execute("SELECT * FROM phases WHERE step = ?", (step,)).fetchone()

    def close_phase(self, step: int, notes: dict[str, Any], payers: Iterable[str]) -> None:
        self.db.execute("UPDATE phases SET closed = 1, notes = ? WHERE step = ?", (json.dumps(notes), step))
        update = "UPDATE nodes SET paid_step = max(paid_step, ?) WHERE name = ?"
        self.db.executemany(update, ((step, node) for node in payers))

    def answers(self, step: int) -> dict[str, bytes]:
        query = "SELECT node, answer FROM exchanges WHERE step = ? AND answer NOT NULL"
        return dict(map(tuple, self.db.execute(query, (step,))))

    def add_answer(self, step: int, node: str, answer: bytes, result: str) -> None:
        self.db.execute(
            "INSERT INTO exchanges (step, node, answer, result) VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE SET answer = excluded.answer, result = excluded.result",
            (step, node, answer, result),
        )

    def count_bytes(self, step: int, node: str, up: int, down: int) -> None:
        self.db.execute(
            "INSERT INTO exchanges (step, node, bytes_up, bytes_down) VALUES (?, ?, ?, ?) "
            "ON CONFLICT DO UPDATE "
            "SET bytes_up = bytes_up + excluded.bytes_up, bytes_down = bytes_down + excluded.bytes_down",
            (step, node, up, down),
        )
