"""The table of animals. `scores` writes each one's latest score to it."""

import sqlite3


def animal_id(db: sqlite3.Connection, farm: str, subject: str) -> int:
    """She is added if she is new."""
    key = farm, subject
    row = db.execute("SELECT id FROM animals WHERE farm = ? AND subject = ?", key).fetchone()
    return (
        row[0] if row else db.execute("INSERT INTO animals (farm, subject) VALUES (?, ?)", key).lastrowid or 0
    )


def set_gone(db: sqlite3.Connection, farm: str, subject: str, gone_ms: int | None) -> None:
    db.execute("UPDATE animals SET gone_ms = ? WHERE id = ?", (gone_ms, animal_id(db, farm, subject)))


def is_gone(db: sqlite3.Connection, farm: str, subject: str) -> bool:
    query = "SELECT 1 FROM animals WHERE farm = ? AND subject = ? AND gone_ms NOT NULL"
    return bool(db.execute(query, (farm, subject)).fetchone())


def of_farm(db: sqlite3.Connection, farm: str) -> list[sqlite3.Row]:
    """In order of name, with those that are gone."""
    return db.execute("SELECT * FROM animals WHERE farm = ? ORDER BY subject", (farm,)).fetchall()
