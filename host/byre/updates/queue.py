"""The orders that commands leave for `byre serve`, and what came of them. They hold secrets."""

import hashlib
import itertools
import json
import sqlite3
import time
from collections.abc import Mapping
from typing import Any

from byre.errors import ByreError
from byre.site.folder import Site
from byre.system.files import write_private
from byre.task import Compiled, compile_task
from byre.task.loading import restore_task

OPEN = ("waiting", "sending", "on trial")
FAILED = ("refused", "rolled back")
_FORMAT = 1
_KEPT_TASKS = 20
_NUMBERS = 0xFFFF_0000  # a frame has 32 bits for an order's number
_TABLES = f"""
    BEGIN IMMEDIATE;
    -- An update's orders share its number. Those of wave 1 join wave 0 once all of that is done.
    CREATE TABLE IF NOT EXISTS orders (
        node TEXT NOT NULL, number INTEGER NOT NULL, action TEXT NOT NULL, wave INTEGER NOT NULL DEFAULT 0,
        signed BLOB NOT NULL, stream BLOB, manifest BLOB, patch BLOB, task TEXT,
        state TEXT NOT NULL DEFAULT 'waiting', detail TEXT NOT NULL DEFAULT '', PRIMARY KEY (node, number));
    CREATE INDEX IF NOT EXISTS orders_by_state ON orders (state, number, wave);
    CREATE TABLE IF NOT EXISTS files (hash TEXT PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS tasks (hash TEXT PRIMARY KEY, task TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS notices (node TEXT PRIMARY KEY, time_s INTEGER NOT NULL, text TEXT NOT NULL);
    PRAGMA user_version = {_FORMAT};
    COMMIT
"""


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class OrderQueue:
    """Use `with queue.db:` for changes that go together."""

    def __init__(self, site: Site) -> None:
        self._path = path = site.secrets / "care.db"
        if not path.exists():
            write_private(path, b"")
        try:
            self.db = sqlite3.connect(path, timeout=30)
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise ByreError(f"Cannot open {path} ({error}); remove it, and send any update again.") from error
        if version > _FORMAT:
            raise ByreError(f"{path} has format {version}, from a newer Byre; upgrade Byre to open it.")
        if not version:
            self.db.executescript(_TABLES)
        self.db.row_factory = sqlite3.Row
        self.db.execute("PRAGMA secure_delete = ON")

    def close(self) -> None:
        self.db.close()

    def last_number(self, node: str, release: int) -> int:
        """What the node's next order must be numbered above. `release` is from its status."""
        query = "SELECT coalesce(max(number), 0) FROM orders WHERE node = ? AND number < ?"
        return max(release, self.db.execute(query, (node, _NUMBERS)).fetchone()[0])

    def next_number(self, releases: Mapping[str, int]) -> int:
        """For an order to these nodes; no other node has a say in it.

        It follows the clock, so that a restored site still counts on from what nodes have seen.
        """
        number = max(int(time.time()), *(self.last_number(*each) for each in releases.items())) + 1
        taken = {row[0] for row in self.db.execute("SELECT number FROM orders WHERE number >= ?", (number,))}
        return next(each for each in itertools.count(number) if each not in taken)

    def latest_with_task(self) -> int | None:
        row = self.db.execute("SELECT number FROM orders WHERE task NOT NULL ORDER BY rowid DESC").fetchone()
        return row and row[0]

    def add(self, order: Mapping[str, Any]) -> None:
        """It replaces the node's last order of its kind."""
        self.db.execute("DELETE FROM orders WHERE node = :node AND action = :action", order)
        self.db.execute(
            f"INSERT INTO orders ({', '.join(order)}) VALUES ({', '.join('?' * len(order))})",
            tuple(order.values()),
        )

    def find(self, node: str, number: int) -> sqlite3.Row | None:
        return self.db.execute(
            "SELECT * FROM orders WHERE node = ? AND number = ?", (node, number)
        ).fetchone()

    def updates(self) -> dict[str, sqlite3.Row]:
        """Each node's latest."""
        query = "SELECT node, number, state, detail, task FROM orders WHERE action = 'update' ORDER BY node"
        return {row["node"]: row for row in self.db.execute(query)}

    def update_of(self, node: str) -> sqlite3.Row | None:
        return self.db.execute(
            "SELECT * FROM orders WHERE node = ? AND action = 'update'", (node,)
        ).fetchone()

    def outlines(self) -> list[sqlite3.Row]:
        """Every order, without its secrets."""
        return self.db.execute("SELECT node, number, action, state, detail FROM orders").fetchall()

    def notices(self) -> dict[str, sqlite3.Row]:
        return {row["node"]: row for row in self.db.execute("SELECT * FROM notices")}

    def newest_task(self) -> int:
        """A number that changes whenever a task is kept."""
        return self.db.execute("SELECT max(rowid) FROM tasks").fetchone()[0]

    def due(self) -> list[sqlite3.Row]:
        query = f"SELECT node, number, signed FROM orders WHERE state IN {OPEN} AND NOT wave"
        return self.db.execute(query).fetchall()

    def stop_unproven(self) -> None:
        """A rollout can't go on once its first farm has been flashed, erased or given another update."""
        waiting = "SELECT DISTINCT number FROM orders WHERE state = 'waiting' AND wave"
        for (number,) in self.db.execute(waiting).fetchall():
            if not self._is_being_proved(number):
                with self.db:
                    self._stop(number, "its first farm did not finish it")

    def _is_being_proved(self, number: int) -> bool:
        query = f"SELECT 1 FROM orders WHERE state IN {OPEN} AND number = ? AND NOT wave"
        return bool(self.db.execute(query, (number,)).fetchone())

    def mark(self, order: sqlite3.Row, state: str, detail: str = "") -> None:
        """A failure stops the rest of its rollout, but for nodes that are already trying it."""
        with self.db:
            update = "UPDATE orders SET state = ?, detail = ? WHERE node = ? AND number = ?"
            self.db.execute(update, (state, detail, order["node"], order["number"]))
            if state in FAILED:
                self._stop(order["number"], f"it failed at {order['node']}")
            elif state == "done" and not self._is_being_proved(order["number"]):
                self.db.execute("UPDATE orders SET wave = 0 WHERE number = ?", (order["number"],))

    def cancel(self) -> int:
        """Stop every update that a node is not already trying. Returns how many."""
        with self.db:
            return sum(self._stop(each["number"], "it was cancelled") for each in self.updates().values())

    def notice(self, node: str, text: str) -> None:
        with self.db:
            self.db.execute("INSERT OR REPLACE INTO notices VALUES (?, ?, ?)", (node, int(time.time()), text))

    def keep_files(self, files: Mapping[str, bytes]) -> None:
        rows = ((hash_of(content), content) for content in files.values())
        self.db.executemany("INSERT OR IGNORE INTO files VALUES (?, ?)", rows)

    def drop_unused_files(self) -> None:
        used = "SELECT 1 FROM orders WHERE instr(CAST(manifest AS TEXT), hash)"
        self.db.execute(f"DELETE FROM files WHERE NOT EXISTS ({used})")

    def file(self, key: str) -> bytes:
        return self.db.execute("SELECT content FROM files WHERE hash = ?", (key,)).fetchone()[0]

    def keep_task(self, compiled: Compiled) -> str:
        """So that nodes which still run it can be understood. Returns its hash."""
        text = json.dumps(compiled.task.model_dump(mode="json"))
        self.db.execute("INSERT OR REPLACE INTO tasks VALUES (?, ?)", (key := hash_of(text.encode()), text))
        return key

    def tasks(self) -> dict[str, Compiled]:
        """The latest, by hash. One that this Byre can no longer read is left out."""
        found = {}
        query = "SELECT hash, task FROM tasks ORDER BY rowid DESC LIMIT ?"
        for key, text in reversed(self.db.execute(query, (_KEPT_TASKS,)).fetchall()):
            try:
                found[key] = compile_task(restore_task(json.loads(text), str(self._path)))
            except ByreError:
                continue
        return found

    def forget(self, node: str) -> None:
        with self.db:
            for table in ("orders", "notices"):
                self.db.execute(f"DELETE FROM {table} WHERE node = ?", (node,))
            self.db.execute("UPDATE orders SET detail = '' WHERE detail = ?", (f"it failed at {node}",))

    def _stop(self, number: int, why: str) -> int:
        update = """UPDATE orders SET state = 'stopped', detail = ?
            WHERE number = ? AND state IN ('waiting', 'sending')"""
        return self.db.execute(update, (why, number)).rowcount
