"""All the rows about one farm, for when it leaves. A new table about farms must be added to `TABLES`."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from typing import Any

from byre.store import training_rows
from byre.store.node_rows import nodes_of

_OWN_NODES = "node IN (SELECT name FROM nodes WHERE farm = :farm)"
_OWN_ANIMALS = "animal IN (SELECT id FROM animals WHERE farm = :farm)"
# Each table's rows about a farm, in an order in which they can be deleted: the audit log outlives its nodes.
TABLES = {
    "exchanges": _OWN_NODES,
    "animal_days": _OWN_ANIMALS,
    **dict.fromkeys(("tags", "verdicts", "unsettled", "timings"), "farm = :farm"),
    **dict.fromkeys(("farm_days", "animals", "alerts", "records", "nodes", "audit"), "farm = :farm"),
}
_DOCUMENTS = (("campaigns", "plan"), ("campaigns", "outcome"), ("phases", "notes"))


def rows(db: sqlite3.Connection, table: str, farm: str) -> Iterator[dict[str, Any]]:
    return map(dict, db.execute(f"SELECT * FROM {table} WHERE {TABLES[table]}", {"farm": farm}))


def training(db: sqlite3.Connection, nodes: list[str]) -> Iterator[dict[str, Any]]:
    for table, column in _DOCUMENTS:
        for key, text in db.execute(f"SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL"):
            for name, value in json.loads(text).items():
                found: list[dict[str, Any]] = []
                _without(value, nodes, found, name)
                yield from ({table: key, **each} for each in found)


def erase(db: sqlite3.Connection, farm: str) -> None:
    """Each farm has an audit chain of its own, so the others' stand. No byte of it stays in the file."""
    nodes = nodes_of(db, farm)
    with db:
        training_rows.abandon_campaigns(db)  # it could not resume without these nodes
        for table, column in _DOCUMENTS:
            for key, text in db.execute(
                f"SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL"
            ).fetchall():
                before = json.loads(text)
                after = {name: _without(value, nodes, [], name) for name, value in before.items()}
                if after != before:
                    db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (json.dumps(after), key))
        db.execute("UPDATE exchanges SET answer = NULL")
        for table, own in TABLES.items():
            db.execute(f"DELETE FROM {table} WHERE {own}", {"farm": farm})
    db.execute("VACUUM")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _without(value: Any, nodes: Collection[str], found: list[dict[str, Any]], place: str) -> Any:
    """A copy of some JSON without what is keyed by these nodes, or lists them. That goes in `found`."""
    if isinstance(value, list):
        kept = [each for each in value if not (isinstance(each, str) and each in nodes)]
        return [_without(each, nodes, found, place) for each in kept]
    if not isinstance(value, dict):
        return value
    # A field of the strategy's memory may have a node's name by chance; what is keyed by node lies deeper.
    own = [] if place == "memory" else [key for key in value if key in nodes]
    found += ({"node": key, "about": place, "value": value[key]} for key in own)
    return {key: _without(each, nodes, found, key) for key, each in value.items() if key not in own}
