"""The table of animals. `scores` writes each one's latest score to it."""

import sqlite3
from collections.abc import Callable

from byre.store import tag_rows


def animal_id(db: sqlite3.Connection, farm: str, subject: str) -> int:
    """She is added if she is new."""
    key = farm, subject
    row = db.execute("SELECT id FROM animals WHERE farm = ? AND subject = ?", key).fetchone()
    return (
        row[0] if row else db.execute("INSERT INTO animals (farm, subject) VALUES (?, ?)", key).lastrowid or 0
    )


def scored_id(db: sqlite3.Connection, farm: str, spelling: str, admit: Callable[[], bool]) -> int | None:
    """The same, by her tag as a node has it. A new tag must be admitted."""
    query = """SELECT id FROM tags JOIN animals USING (farm, subject)
        WHERE tags.farm = ? AND spelling = ? AND from_node"""
    row = db.execute(query, (farm, spelling)).fetchone()
    if row or not admit():
        return row and row[0]
    return animal_id(db, farm, tag_rows.enter(db, farm, spelling, from_node=True))


def find(db: sqlite3.Connection, farm: str, subject: str) -> sqlite3.Row | None:
    return db.execute("SELECT * FROM animals WHERE farm = ? AND subject = ?", (farm, subject)).fetchone()


def set_gone(db: sqlite3.Connection, farm: str, subject: str, gone_ms: int | None) -> None:
    """A tag that was known only from a mistaken sale is forgotten."""
    animal = animal_id(db, farm, subject)
    db.execute("UPDATE animals SET gone_ms = ? WHERE id = ?", (gone_ms, animal))
    if gone_ms is None:
        scored = "SELECT 1 FROM animal_days WHERE animal = ?1"
        db.execute(f"DELETE FROM animals WHERE id = ?1 AND node IS NULL AND NOT EXISTS ({scored})", (animal,))


def of_farm(db: sqlite3.Connection, farm: str) -> list[sqlite3.Row]:
    """In order of name, with those that are gone."""
    return db.execute("SELECT * FROM animals WHERE farm = ? ORDER BY subject", (farm,)).fetchall()
