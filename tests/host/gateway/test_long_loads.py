"""A gateway that is still going through its history, or is told to read it in another way."""

import sqlite3
import threading
import time
from contextlib import closing

import pytest

from byre.windowed.gateway import running, showing
from support import wait_until
from support.dairy import DAY, HOUR, Dairy, iso, temperatures


@pytest.fixture
def farm(dairy, broker, tmp_path, monkeypatch):
    with closing(Dairy(dairy, broker, tmp_path, monkeypatch)) as made:
        yield made


def test_a_load_ends_though_the_site_asks_for_its_review_again_and_again(farm, monkeypatch):
    advance = showing.Showing.advance

    def slowly(self):
        for step in advance(self):
            time.sleep(0.1)
            yield step

    farm.settle()
    farm.stop()
    monkeypatch.setattr("byre.coordinator.verdicts._REVIEW_PATIENCE_S", 0)
    monkeypatch.setattr(running, "_SLICE_S", 0)
    monkeypatch.setattr(showing.Showing, "advance", slowly)
    farm.export("log.csv", temperatures("7", farm.now, 40, 40.2, HOUR), wait=False)
    farm.serve()
    farm.start()
    wait_until(lambda: ("7", "body_temp_c") in farm.open_alerts())


def test_the_site_says_that_the_list_is_not_ready_until_a_load_is_over(farm, monkeypatch):
    advance, may_end = showing.Showing.advance, threading.Event()

    def held_back(self):
        for step in advance(self):
            yield step
            while step and not may_end.wait(0.01):
                yield False

    farm.settle()
    monkeypatch.setattr(showing.Showing, "advance", held_back)
    try:
        farm.export("log.csv", temperatures("7", farm.now, 72, 40.2, HOUR), wait=False)
        page = wait_until(lambda: "List not ready" in (page := farm.page()) and page)
        assert "No cows are listed" not in page and "No cows listed" not in page
        assert "still going through its exports" in farm.farm()["reason"]
    finally:
        may_end.set()
    seen = []
    wait_until(lambda: seen.append(farm.page()) or "1 cow to look at." in seen[-1])
    assert not any("No cows listed" in page for page in seen)


def test_a_load_does_not_begin_anew_while_its_answer_is_on_the_way(farm, monkeypatch):
    farm.export("log.csv", temperatures("7", farm.now, 40, 40.2, HOUR))
    farm.stop()
    monkeypatch.setattr("byre.coordinator.verdicts._REVIEW_PATIENCE_S", 0)
    asked, take_review = [], running.Gateway.take_review

    def noting(self, body):
        take_review(self, body)
        asked.append(self._missed_ms)

    monkeypatch.setattr(running.Gateway, "take_review", noting)
    farm.serve()
    farm.site.coordinator.handlers["alerts"] = lambda *_: None  # so that the answer never arrives
    farm.start()
    wait_until(lambda: len(asked) > 1 and asked[-1] is None, 30)


def test_a_corrected_zone_moves_the_rows_and_none_is_trained_on_again(farm):
    def stored():
        with closing(sqlite3.connect(farm.pc / "data" / "rows.db", timeout=60)) as db:
            return db.execute("SELECT sum(count) FROM batches").fetchone()[0]

    (farm.pc / "source.toml").write_text('timezone = "UTC"')
    rows = temperatures("7", farm.now - 5 * DAY, 50)
    farm.export("log.csv", [row | {"time": iso(row["time"])[:19]} for row in rows])
    offered_ms = wait_until(lambda: farm.fact("offered_ms"))
    (farm.pc / "source.toml").write_text('timezone = "Etc/GMT+5"')
    wait_until(lambda: farm.fact("newest_ms") == offered_ms + 5 * HOUR and not farm.has_lessons())
    assert stored() == 50 and farm.fact("offered_ms") == offered_ms
