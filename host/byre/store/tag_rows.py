"""The table of tags: each spelling that has been seen, and the one name under which the animal is stored."""

import hashlib
import sqlite3
import unicodedata

from byre_node import tags

_NAMED = ("tags", "verdicts", "alerts", "records", "unsettled")


def find(db: sqlite3.Connection, farm: str, spelling: str) -> str | None:
    """Her name, by any spelling of her tag."""
    query = "SELECT subject FROM tags WHERE farm = ? AND identity = ?"
    for each in (spelling, as_first_shortened(spelling)):
        if row := db.execute(query, (farm, _identity(each))).fetchone():
            return row[0]
    return None


def enter(db: sqlite3.Connection, farm: str, spelling: str, from_node: bool = False) -> str:
    """Her name, which is the first spelling seen. A long tag, once seen whole, replaces its short form."""
    query = "SELECT subject, from_node FROM tags WHERE farm = ? AND spelling = ?"
    known = db.execute(query, (farm, spelling)).fetchone()
    if not spelling or (known and known[1] >= from_node):
        return known[0] if known else ""
    identity = _identity(spelling)
    subject = known[0] if known else find(db, farm, spelling) or spelling
    db.execute("REPLACE INTO tags VALUES (?, ?, ?, ?, ?)", (farm, spelling, identity, subject, from_node))
    if len(spelling.encode()) > tags.NAME_BYTES and not identity.isdigit():
        shortened = as_first_shortened(spelling)
        whole = spelling if subject in (identity, shortened) else subject
        for short in {subject, find(db, farm, shortened) or subject} - {whole}:
            rename(db, farm, short, whole)
        return whole
    return subject


def on_node(db: sqlite3.Connection, farm: str, subject: str) -> str:
    """Her tag as her node last spelt it."""
    query = "SELECT spelling FROM tags WHERE farm = ? AND subject = ? AND from_node ORDER BY rowid DESC"
    row = db.execute(query, (farm, subject)).fetchone()
    return row[0] if row else subject


def from_nodes(db: sqlite3.Connection, farm: str) -> list[str]:
    return [row[0] for row in db.execute("SELECT spelling FROM tags WHERE farm = ? AND from_node", (farm,))]


def rename(db: sqlite3.Connection, farm: str, old: str, new: str) -> None:
    """If both names are in use, they become one animal, with the later of their scores."""
    names = {"farm": farm, "old": old, "new": new}
    for table in _NAMED:
        db.execute(
            f"UPDATE OR REPLACE {table} SET subject = :new WHERE farm = :farm AND subject = :old", names
        )
    query = "SELECT id FROM animals WHERE farm = :farm AND subject IN (:old, :new) ORDER BY time_ms DESC"
    ids = [row[0] for row in db.execute(query, names)]
    if len(ids) == 2:
        db.execute("UPDATE OR IGNORE animal_days SET animal = ? WHERE animal = ?", ids)
        db.execute("DELETE FROM animal_days WHERE animal = ?", ids[1:])
        db.execute("DELETE FROM animals WHERE id = ?", ids[1:])
        db.execute("INSERT OR IGNORE INTO unsettled VALUES (:farm, :new, 'sale', 0, NULL)", names)
    db.execute("UPDATE animals SET subject = :new WHERE farm = :farm AND subject = :old", names)


def enter_stored(db: sqlite3.Connection) -> None:
    """For the migration. Version 1 took two spellings of a tag for two animals, and these are joined."""
    query = """SELECT farm, subject, max(scored), max(time_ms) AS last_ms FROM (
            SELECT farm, subject, node NOT NULL AS scored, time_ms FROM animals
            UNION ALL SELECT farm, subject, 0, 0 FROM alerts
            UNION ALL SELECT farm, subject, 0, 0 FROM records)
        WHERE subject != '' GROUP BY farm, subject ORDER BY last_ms DESC"""
    for farm, spelling, scored, _ in db.execute(query).fetchall():
        if (subject := enter(db, farm, spelling, bool(scored))) != spelling:
            rename(db, farm, spelling, subject)


def _identity(spelling: str) -> str:
    return tags.identity(unicodedata.normalize("NFKC", spelling))


def as_first_shortened(spelling: str) -> str:
    """How a long tag is stored in a site of version 1."""
    packed = spelling.encode()
    if len(packed) <= tags.NAME_BYTES:
        return spelling
    return f"{packed[:5].decode(errors='ignore')}~{hashlib.sha256(packed).hexdigest()[:10]}"
