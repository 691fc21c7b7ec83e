"""The compliance report comes from the chain alone, and shows whatever was done to it."""

import csv
from contextlib import closing

import pytest

from byre.coordinator import alerts, records
from byre.status import compliance
from byre.store import chain
from byre.store.store import Store
from byre.task import compile_task, load_task
from byre.task.fields import DAY_MS, HOUR_MS
from support import byre

START_MS = 1_772_409_600_000  # the first moment of 2 March 2026, UTC
COMPILED = compile_task(load_task("dairy-risk"))


@pytest.fixture
def store(tmp_path):
    """One withdrawal reaches into the period from before it, and another begins within it."""
    with closing(Store(tmp_path / "site.db")) as store:
        store.add_node("hill", "hill")
        for cow, day in (("1004", -1), ("1007", 1), ("1009", 2)):
            store.clock = lambda day=day: START_MS + day * DAY_MS
            records.enter(
                COMPILED, store, records.Record("hill", cow, store.clock(), "withdrawal_h", 168, "ann")
            )
            alerts.settle(COMPILED, store)
        store.db.executescript(
            "".join(
                f"DROP TRIGGER {name};"
                for (name,) in store.db.execute(
                    "SELECT name FROM sqlite_master WHERE type = 'trigger'"
                ).fetchall()
            )
        )
        yield store


def report_of(store):
    log = chain.entries(store.db, "hill")
    return compliance.build(log, "hill", START_MS, START_MS + 30 * DAY_MS, START_MS + 31 * DAY_MS)


def cows(report, section):
    return [line.subject for line in report.sections[section]]


def test_no_other_table_bears_on_it(store):
    before = report_of(store)
    assert cows(before, "limit") == ["1004", "1007", "1009"] and not (before.broken or before.missing)
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'audit'"
    for (table,) in store.db.execute(tables).fetchall():
        store.db.execute(f"DELETE FROM {table}")
    assert report_of(store) == before


@pytest.mark.parametrize(
    "edit", ["time_ms = 0", "time_ms = 1 << 50", "kind = 'x'", "facts = '{'", "hash = ''"]
)
def test_an_edited_entry_is_named_and_spoils_no_other(store, edit):
    store.db.execute(f"UPDATE audit SET {edit} WHERE number = 3")
    report = report_of(store)
    assert (report.broken, report.missing) == ([3], [])
    assert (cows(report, "record"), cows(report, "limit")) == (["1009"], ["1004", "1007", "1009"])


def test_a_deleted_entry_is_named_and_its_neighbour_stays(store):
    store.db.execute("DELETE FROM audit WHERE number = 3")
    report = report_of(store)
    assert (report.broken, report.missing) == ([], [(3, 3)])
    assert cows(report, "limit") == ["1004", "1007", "1009"]
    assert ["can't be checked" in line.remark for line in report.sections["limit"]] == [False, True, False]


@pytest.mark.parametrize("clock_too", [False, True])
def test_a_back_dated_entry_is_marked(store, clock_too):
    written_ms = store.clock()
    if clock_too:
        store.clock = lambda: START_MS + HOUR_MS
    facts = {"record": 99, "text": "Clean check", "subject": "1004", "corrects": None}
    chain.append(store, "hill", "record", START_MS + HOUR_MS, **facts)
    assert [line.late_ms for line in report_of(store).sections["record"]] == [written_ms, None, None]


def test_a_withdrawal_that_is_taken_back_stays_in_view(store):
    records.enter(
        COMPILED, store, records.Record("hill", "1007", START_MS + DAY_MS, "withdrawal_h", None, "bob")
    )
    alerts.settle(COMPILED, store)
    sections = report_of(store).sections
    assert [line.void for line in sections["limit"] + sections["mistake"]] == [False, False, True]


def test_an_inspector_rebuilds_it_from_an_export(store, tmp_path):
    chain.append(store, "hill", "record", START_MS, record=99, text="Clean check", subject="7", corrects=None)
    store.commit()
    log = tmp_path / "log.jsonl"
    log.write_text("".join(lines := list(chain.export(chain.entries(store.db, "hill")))))
    period = "--from", "2026-03-02", "--to", "2026-03-31", "--timezone", "UTC", "--out"
    byre("audit", "report", tmp_path, "--farm", "hill", *period, tmp_path / "site.csv")
    byre("audit", "report", log, *period, tmp_path / "own.csv")
    assert (tmp_path / "own.csv").read_bytes() == (tmp_path / "site.csv").read_bytes()
    with (tmp_path / "own.csv").open(encoding="utf-8-sig") as file:
        late = [row["what"] for row in csv.DictReader(file) if "late: written 2026-03-04" in row["remark"]]
    assert late == ["Clean check"]
    log.write_text("".join(lines[:2] + lines[3:]))
    assert (
        "entry 3 is missing" in byre("audit", "report", log, *period, tmp_path / "cut.csv", status=1).stderr
    )
