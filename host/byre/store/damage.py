"""Find what is wrong with one of a site's database files, without changing it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from byre.store.schema import version_of

# SQLite can't tell that the last page of a long value has been blanked, but the value is then no JSON.
_DOCUMENTS = {
    "nodes": "status",
    "campaigns": "plan outcome",
    "phases": "notes",
    "audit": "facts",
}


def absence(path: Path) -> str:
    """Says "is missing" or "is empty" of a file that SQLite would silently make anew."""
    try:
        return "" if path.stat().st_size else "is empty"
    except FileNotFoundError:
        return "is missing"


def damage(path: Path, thorough: bool = True) -> str:
    """Words to follow the file's name, or none. If not `thorough`, indexes are not compared with tables."""
    if lack := absence(path):
        return lack
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=30)) as db:
            db.text_factory = lambda raw: raw.decode(errors="replace")
            if not version_of(db):
                return "is empty"
            (verdict,) = db.execute(f"PRAGMA {'integrity' if thorough else 'quick'}_check(1)").fetchone()
            fault = verdict.splitlines()[-1] if verdict != "ok" else _cut_document(db)
    except sqlite3.DatabaseError as error:
        fault = str(error)
    return fault and f"is damaged ({fault})"


def _cut_document(db: sqlite3.Connection) -> str:
    tables = {row[0] for row in db.execute("SELECT name FROM sqlite_master")}
    for table in sorted(tables & _DOCUMENTS.keys()):
        for column in _DOCUMENTS[table].split():
            query = f"SELECT 1 FROM {table} WHERE {column} NOT NULL AND NOT json_valid({column})"
            if db.execute(query).fetchone():
                return f"a row of its table {table} is cut short"
    return ""
