"""A small SQLite database that only its owner can read."""

import sqlite3
from pathlib import Path

from byre.errors import ByreError


def open_secret(path: Path, version: int, tables: str) -> sqlite3.Connection:
    """`tables` are made if it is new. Each statement is committed at once."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(0o600)
    try:
        db = sqlite3.connect(path, timeout=30, isolation_level=None)
        found = db.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise ByreError(f"Cannot open {path} ({error}); restore it, or remove it to start afresh.") from error
    if found > version:
        raise ByreError(f"{path} has format {found}, from a newer Byre; upgrade Byre to open it.")
    if not found:
        db.executescript(f"BEGIN IMMEDIATE; {tables}; PRAGMA user_version = {version}; COMMIT")
    return db
