"""A site that the first release stored opens with its running withdrawals right."""

import hashlib
import sqlite3
import struct
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest

from byre.coordinator import alerts, records, upgrade, withdrawals
from byre.coordinator.events import pack_subject
from byre.coordinator.verdicts import Verdicts
from byre.store import chain, tag_rows
from byre.store.store import Store
from byre.task import compile_task, load_task
from byre_node import alerts as kinds
from byre_node import frames
from promises import looking
from support.dairy import DAY, HOUR

COMPILED = compile_task(load_task("dairy-risk"))
READ_MS = 1000 * looking.LAST_READING_S
DRUG = "withdrawal_h"
# The stored board had repeat doses for these cows, of which its site was never told.
REPEATED = ("1002", "1008", "1011", "1014", "1021", "1023", "1030")


@pytest.fixture
def path(tmp_path):
    return looking.unpack("site", tmp_path) / "site.db"


def opened(path):
    store = Store(path)
    store.clock, store.zone = lambda: 1000 * looking.OPENED_S, ZoneInfo("Europe/Dublin")
    upgrade.read_treatments(COMPILED, store)
    alerts.settle(COMPILED, store)
    return closing(store)


def withheld(store, farm="hill"):
    alerts.settle(COMPILED, store)
    running = withdrawals.running(COMPILED, store.db, farm, store.clock())
    query = "SELECT subject, withhold_until_ms FROM alerts WHERE farm = ? AND about = ? AND until_ms IS NULL"
    assert dict(map(tuple, store.db.execute(query, (farm, DRUG)))) == running
    return running


def add_as_first_released(path, *rows):
    """Records of vale: each one's id, tag, hours ago, channel, value, note and what it corrects."""
    with closing(sqlite3.connect(path)) as db, db:
        for number, tag, hours, channel, value, note, corrects in rows:
            time_ms = READ_MS - hours * HOUR
            db.execute(
                "INSERT INTO records VALUES (?, 'vale', ?, ?, ?, ?, 1, 'vale', ?, 'ann', ?, ?, 0)",
                (number, time_ms, tag, channel, value, time_ms, note, corrects),
            )
            db.execute("UPDATE records SET superseded = 1 WHERE id = ?", (corrects,))


def test_typed_treatments_run_from_their_own_times(path):
    with opened(path) as store:
        assert withheld(store, "vale") == {"2003": READ_MS + (96 - 5) * HOUR}
        ends = withheld(store)
        assert ends["1003"] == READ_MS + (72 - 3) * HOUR
        assert (
            ends["1005"] == READ_MS + (168 - 30) * HOUR + DAY
        )  # at midnight, so perhaps a date with no time
        chain.verify(chain.entries(store.db, "hill"))


def test_a_dose_that_only_the_node_knows_of_is_withheld_until_the_node_gives_its_end(path):
    with opened(path) as store:
        ends = withheld(store)
        assert ends.keys() == {*REPEATED, "1003", "1005"}
        assert all(ends[cow] >= READ_MS + 166 * HOUR for cow in REPEATED)
        index, level = list(COMPILED.channels).index(DRUG), COMPILED.channels[DRUG].quantise
        events = [(READ_MS, bytes(16), kinds.REVIEWING, 0, 0)]
        for cow, hours in (("1002", 20), ("1003", 69.1)):
            events.append((READ_MS, pack_subject(cow), kinds.COUNTING, index, int(level(hours))))
        events.append((READ_MS, bytes(16), kinds.REVIEWED, 0, 0))
        body = b"".join(struct.pack(frames.EVENT_FORMAT, *event) for event in events)
        frame = frames.Frame(frames.encode(frames.ALERTS, COMPILED.id, body))
        Verdicts(COMPILED, store, print).take_frame(COMPILED, "hill", "hill", frame)
        assert withheld(store) == {"1002": READ_MS + 20 * HOUR, "1003": ends["1003"], "1005": ends["1005"]}


def test_a_drug_that_another_displaced_counts_again_but_a_corrected_one_does_not(path):
    add_as_first_released(
        path,
        (101, "2001", 2, DRUG, 168, "ceftiofur", None),
        (102, "2001", 2, DRUG, 36, "pirlimycin", 101),
        (103, "2002", 2, DRUG, 168, "ceftiofur", None),
        (104, "2002", 2, DRUG, 36, "pirlimycin; ceftiofur", 103),
    )
    with opened(path) as store:
        ends = withheld(store, "vale")
    assert (ends["2001"], ends["2002"]) == (READ_MS + 166 * HOUR, READ_MS + 34 * HOUR)


def test_stored_tags_find_their_cows(path):
    long_tag = "IE 372 1234 5678 9012 34"
    stored = f"IE 37~{hashlib.sha256(long_tag.encode()).hexdigest()[:10]}"
    add_as_first_released(
        path,
        (101, "Daisy", 2, DRUG, 72, "", None),
        (102, "DAISY", 1, DRUG, 36, "", None),
        (103, stored, 2, DRUG, 72, "", None),
    )
    with opened(path) as store:
        assert tag_rows.find(store.db, "vale", long_tag) == stored
        records.enter(COMPILED, store, records.Record("vale", long_tag, READ_MS, DRUG, 36))
        ends = {tag.upper(): until_ms for tag, until_ms in withheld(store, "vale").items() if tag != "2003"}
    assert ends == dict.fromkeys(("DAISY", long_tag), READ_MS + 70 * HOUR)
