"""A farm leaves: export all that the site holds about it, and erase it."""

import hashlib
import json
import re
import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from byre.dashboard.accounts import Accounts
from byre.errors import ByreError
from byre.integrations.channel_book import ChannelBook
from byre.site.folder import COORDINATOR, Site
from byre.site.mosquitto import reload_other_broker
from byre.site.roster import Roster
from byre.store import chain, farm_rows, node_rows, scores, training_rows
from byre.store.store import hold_still
from byre.system import topics
from byre.system.files import private_file, read_text, write_private
from byre.system.mqtt import Link
from byre.updates.queue import OrderQueue

FORMAT = 1
_README = """\
All that this Byre site held about the farm. Each .jsonl file has one JSON object a line; times are Unix
milliseconds. Readings never leave the farm, so there are none here: they are on its node.

alerts, records, animals, nodes   as the dashboard showed them
scores                            each animal's peak risk in each quarter of an hour
audit, checkpoint.json            check them with `byre audit verify audit.jsonl --checkpoint checkpoint.json`
timings, channels                 when and where its messages were sent, without passwords
exchanges, training, models       what each node sent in training, what was concluded, and the model it got
accounts, orders, wiring/         sign-ins, updates, Wi-Fi names and wiring, without passwords
"""


def find_farm(site: Site, name: str) -> str:
    """A node's name won't do, as the whole farm goes."""
    with closing(site.store()) as store:
        farms = node_rows.farms(store.db)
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
        hold_still(db)
        nodes = node_rows.nodes_of(db, farm)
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
        table: farm_rows.rows(db, table, farm)
        for table in ("alerts", "records", "animals", "nodes", "exchanges", "timings")
    }
    contents["scores"] = (
        {"animal": animal, "time_ms": time_ms, "peak": round(peak, 3)}
        for animal, time_ms, peak in scores.peaks_of_farm(db, farm)
    )
    contents |= {"training": farm_rows.training(db, nodes), "models": _models(db, nodes)}
    with closing(Accounts(site.folder)) as accounts, closing(OrderQueue(site)) as queue:
        contents["accounts"] = [vars(each) for each in accounts.all() if each.farm == farm]
        contents["orders"] = [dict(row) for row in queue.outlines() if row["node"] in nodes]
    with closing(ChannelBook(site.folder)) as book:
        contents["channels"] = [{"label": each.label, "is_on": each.is_on} for each in book.all(farm)]
    enrolled = (each for each in Roster(site).everyone().values() if each.farm == farm)
    contents["wiring/wifi"] = [
        {"node": each.node, "wifi": [name for name, _ in each.wifi]} for each in enrolled
    ]
    return contents


def _models(db: sqlite3.Connection, nodes: list[str]) -> Iterator[dict[str, Any]]:
    if outcome := training_rows.last_outcome_with_model(db):
        for node in nodes:
            yield dict(zip(("node", "parameters", "scaling"), (node, *outcome.vector(node)), strict=True))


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
        nodes = node_rows.nodes_of(store.db, farm)
    Roster(site).remove(farm)
    with closing(Accounts(site.folder)) as accounts, closing(OrderQueue(site)) as queue:
        for account in accounts.all():
            if account.farm == farm:
                accounts.remove(account.name)
        for node in nodes:
            queue.forget(node)
        accounts.wipe_removed()
    with closing(ChannelBook(site.folder)) as book:
        for channel in book.all(farm):
            book.remove(channel.id)
    named = re.compile(rb"(?<![\w-])(%s)(?![\w-])" % "|".join(map(re.escape, nodes)).encode())
    for log in site.broker_folder.glob("mosquitto.log*"):
        log.write_bytes(
            b"".join(line for line in log.read_bytes().splitlines(True) if not named.search(line))
        )
    if site.settings.broker.url:  # Byre's own broker has kept nothing over the pause
        reload_other_broker(site)
        with Link(*site.settings.broker.local, [], print, **site.login(COORDINATOR)) as link:
            for node in nodes:
                link.publish(topics.of_node(node, "status"), b"", retain=True)
    with closing(site.store()) as store:
        farm_rows.erase(store.db, farm)
