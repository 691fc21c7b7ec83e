"""A farm leaves: export all that the site holds about it, and erase it."""

import hashlib
import json
import re
import sqlite3
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from byre.coordinator.phases import Outcome
from byre.dashboard.accounts import Accounts
from byre.errors import ByreError
from byre.site.folder import COORDINATOR, Site
from byre.site.mosquitto import reload_other_broker
from byre.site.roster import Roster
from byre.store import chain
from byre.store.scores import SLOT_MS, SLOTS
from byre.system.files import private_file, read_text, write_private
from byre.system.mqtt import Link
from byre.updates.queue import Book
from byre_node.windowed.reporting.summaries import LEVELS

FORMAT = 1
_OWN_NODES = "node IN (SELECT name FROM nodes WHERE farm = :farm)"
_OWN_ANIMALS = "animal IN (SELECT id FROM animals WHERE farm = :farm)"
# Each table's rows about a farm, in an order in which they can be deleted: the audit log outlives its nodes.
_TABLES = {
    "exchanges": _OWN_NODES,
    "animal_days": _OWN_ANIMALS,
    **dict.fromkeys(("farm_days", "animals", "alerts", "records", "nodes", "audit"), "farm = :farm"),
}
_DOCUMENTS = (("campaigns", "plan"), ("campaigns", "outcome"), ("phases", "notes"))
_README = """\
All that this Byre site held about the farm. Each .jsonl file has one JSON object a line; times are Unix
milliseconds. Readings never leave the farm, so there are none here: they are on its node.

alerts, records, animals, nodes   as the dashboard showed them
scores                            each animal's peak risk in each quarter of an hour
audit, checkpoint.json            check them with `byre audit verify audit.jsonl --checkpoint checkpoint.json`
exchanges, training, models       what each node sent in training, what was concluded, and the model it got
accounts, orders, wiring/         sign-ins, updates, Wi-Fi names and wiring, without passwords
"""


def nodes_of(db: sqlite3.Connection, farm: str) -> list[str]:
    return [row[0] for row in db.execute("SELECT name FROM nodes WHERE farm = ? ORDER BY name", (farm,))]


def find_farm(site: Site, name: str) -> str:
    """A node's name won't do, as the whole farm goes."""
    with closing(site.store()) as store:
        farms = [row[0] for row in store.db.execute("SELECT DISTINCT farm FROM nodes ORDER BY farm")]
    if name not in farms:
        raise ByreError(f"There is no farm {name!r}; give one of: {', '.join(map(repr, farms)) or 'none'}.")
    return name


def export(site: Site, farm: str, path: Path) -> None:
    """A zip file, whole or not at all."""
    with (
        closing(site.store()) as store,
        private_file(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        db = store.db
        db.execute("BEGIN")  # one moment's view, though the site runs
        nodes = nodes_of(db, farm)
        archive.writestr("README.txt", _README)
        archive.writestr("farm.json", json.dumps({"format": FORMAT, "farm": farm, "nodes": nodes}))
        for name, rows in _contents(site, db, farm, nodes).items():
            with archive.open(f"{name}.jsonl", "w", force_zip64=True) as member:
                for row in rows:
                    member.write(json.dumps(row, default=bytes.hex).encode() + b"\n")
        archive.writestr("audit.jsonl", "".join(chain.export(chain.entries(db, farm))))
        if checkpoint := chain.checkpoint(db, farm):
            archive.writestr("checkpoint.json", checkpoint.model_dump_json())
        for wiring in map(Roster(site).wiring_file, nodes):
            if wiring.exists():
                archive.writestr(f"wiring/{wiring.name}", wiring.read_bytes())


def _contents(site: Site, db: sqlite3.Connection, farm: str, nodes: list[str]) -> dict[str, Any]:
    contents: dict[str, Any] = {
        table: map(dict, db.execute(f"SELECT * FROM {table} WHERE {_TABLES[table]}", {"farm": farm}))
        for table in ("alerts", "records", "animals", "nodes", "exchanges")
    }
    contents |= {"scores": _scores(db, farm), "training": _training(db, nodes), "models": _models(db, nodes)}
    with closing(Accounts(site.folder)) as accounts, closing(Book(site)) as book:
        contents["accounts"] = [vars(each) for each in accounts.all() if each.farm == farm]
        orders = book.db.execute("SELECT node, number, action, state, detail FROM orders").fetchall()
        contents["orders"] = [dict(row) for row in orders if row["node"] in nodes]
    enrolled = (each for each in Roster(site).everyone().values() if each.farm == farm)
    contents["wiring/wifi"] = [
        {"node": each.node, "wifi": [name for name, _ in each.wifi]} for each in enrolled
    ]
    return contents


def _scores(db: sqlite3.Connection, farm: str) -> Iterator[dict[str, Any]]:
    query = "SELECT subject, day, peaks FROM animal_days JOIN animals ON id = animal WHERE farm = ?"
    for subject, day, peaks in db.execute(query, (farm,)):
        for slot, level in enumerate(peaks):
            if level:
                time_ms = (day * SLOTS + slot) * SLOT_MS
                yield {"animal": subject, "time_ms": time_ms, "peak": round((level - 1) / LEVELS, 3)}


def _training(db: sqlite3.Connection, nodes: list[str]) -> Iterator[dict[str, Any]]:
    for table, column in _DOCUMENTS:
        for key, text in db.execute(f"SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL"):
            for name, value in json.loads(text).items():
                found: list[dict[str, Any]] = []
                _without(value, nodes, found, name)
                yield from ({table: key, **each} for each in found)


def _models(db: sqlite3.Connection, nodes: list[str]) -> Iterator[dict[str, Any]]:
    for (text,) in db.execute(
        "SELECT outcome FROM campaigns WHERE model NOT NULL AND outcome NOT NULL ORDER BY id DESC LIMIT 1"
    ):
        outcome = Outcome.model_validate_json(text)
        for node in nodes:
            yield dict(zip(("node", "parameters", "scaling"), (node, *outcome.vector(node)), strict=True))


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


def mark_of(farm: str) -> str:
    return hashlib.sha256(farm.encode()).hexdigest()


def erased(folder: Path) -> dict[str, int]:
    """When each farm was erased, by its mark, so that no restore of an earlier backup brings it back."""
    path = folder / "secrets" / "erased.json"
    return json.loads(read_text(path)) if path.exists() else {}


def erase(site: Site, farm: str, now_s: int) -> None:
    """While the site is paused. The database goes last, so one that is cut short can be run again."""
    write_private(site.secrets / "erased.json", json.dumps(erased(site.folder) | {mark_of(farm): now_s}))
    with closing(site.store()) as store:
        nodes = nodes_of(store.db, farm)
    Roster(site).remove(farm)
    with closing(Accounts(site.folder)) as accounts, closing(Book(site)) as book:
        for account in accounts.all():
            if account.farm == farm:
                accounts.remove(account.name)
        for node in nodes:
            book.forget(node)
    with closing(sqlite3.connect(site.secrets / "accounts.db")) as db:
        db.execute("VACUUM")
    named = re.compile(rb"(?<![\w-])(%s)(?![\w-])" % "|".join(map(re.escape, nodes)).encode())
    for log in site.broker_folder.glob("mosquitto.log*"):
        log.write_bytes(
            b"".join(line for line in log.read_bytes().splitlines(True) if not named.search(line))
        )
    if site.settings.broker.url:  # Byre's own broker has kept nothing over the pause
        reload_other_broker(site)
        with Link(*site.settings.broker.local, [], print, **site.login(COORDINATOR)) as link:
            for node in nodes:
                link.publish(f"byre/{node}/status", b"", retain=True)
    with closing(site.store()) as store:
        erase_rows(store.db, farm)


def erase_rows(db: sqlite3.Connection, farm: str) -> None:
    """Each farm has an audit chain of its own, so the others' stand. No byte of it stays in the file."""
    nodes = nodes_of(db, farm)
    with db:
        db.execute(
            "UPDATE campaigns SET ended = 1 WHERE NOT ended"
        )  # it could not resume without these nodes
        for table, column in _DOCUMENTS:
            for key, text in db.execute(
                f"SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL"
            ).fetchall():
                before = json.loads(text)
                after = {name: _without(value, nodes, [], name) for name, value in before.items()}
                if after != before:
                    db.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (json.dumps(after), key))
        db.execute("UPDATE exchanges SET answer = NULL")
        for table, own in _TABLES.items():
            db.execute(f"DELETE FROM {table} WHERE {own}", {"farm": farm})
    db.execute("VACUUM")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
