"""A database that is damaged or gone, a clock that jumps, and the daily backups."""

import json
import sqlite3
import zipfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from byre.errors import ByreError
from byre.service import daily_backups, doctor
from byre.service.serving import serve
from byre.site import signing
from byre.site.folder import Site
from byre.site.recovery import daily_backups as kept_in
from byre.site.roster import PASSWORD_LIFE_S, Roster
from byre.store import chain
from byre.store.damage import damage
from byre.store.scores import Scores
from byre.store.store import now_ms
from byre.system.mqtt import Link
from byre.task.fields import DAY_MS
from byre.updates.queue import OrderQueue
from byre_node import frames
from support import wait_until

PAGE = 4096


@pytest.fixture
def stocked(site):
    with closing(site.store()) as store:
        scores = Scores(store)
        scores.take("hill", "hill", [(store.clock() - day * DAY_MS, "7", 1, 0.5, b"") for day in range(30)])
        scores.flush()
        for number in range(50):
            chain.append(store, "hill", "record", 0, text=f"entry {number}" * (1000 if number == 9 else 10))
        store.commit()


def blank(path, page):
    with path.open("r+b") as file:
        file.seek(page * PAGE)
        file.write(bytes(PAGE))


def blank_audit_log(site):
    with closing(sqlite3.connect(site.database)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'audit'").fetchone()
    blank(site.database, page - 1)


def failures(site):
    return " ".join(found.text for _, found in doctor.examine(site.folder) if found.level == "FAILED")


def serve_until(site, line):
    """In this process, so that its clock can be set. Returns what it said."""
    said = []

    def say(text):
        said.append(text)
        if text.startswith(line):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        serve(site, say)
    return "\n".join(said)


def test_any_blanked_page_that_held_something_is_noticed(site, stocked, tmp_path):
    with closing(sqlite3.connect(site.database)) as db:
        db.execute("VACUUM")
    whole, copy = site.database.read_bytes(), tmp_path / "copy.db"
    assert not damage(site.database)
    for page in range(len(whole) // PAGE):
        copy.write_bytes(whole)
        blank(copy, page)
        assert damage(copy).startswith("is damaged"), page


@pytest.mark.parametrize("harm", ["damaged", "empty", "missing"])
def test_every_command_names_the_harm_and_the_way_back(cli, site, stocked, tmp_path, query, harm):
    good = daily_backups.back_up_today(site, now_ms())
    {
        "damaged": lambda: blank_audit_log(site),
        "empty": lambda: site.database.write_bytes(b""),
        "missing": site.database.unlink,
    }[harm]()
    before = site.database.exists() and site.database.read_bytes()
    said = [cli("backup", site.folder, tmp_path / "bad.zip", status=1), cli("serve", site.folder, status=1)]
    if harm != "damaged":
        said.append(cli("enroll", site.folder, "newcomer", status=1))
    for text in [*said, failures(site)]:
        assert f"{site.database} is {harm}" in text and f"`byre restore '{site.folder}' '{good}'`" in text
    assert not (tmp_path / "bad.zip").exists() and len(Roster(site).everyone()) == 2
    assert before == (site.database.exists() and site.database.read_bytes())
    cli("restore", site.folder, good)
    assert query("SELECT count(*) FROM audit") == [(50,)] and not failures(site)


def test_a_backup_with_a_damaged_database_is_not_restored(cli, site, stocked, tmp_path):
    cli("backup", site.folder, good := tmp_path / "good.zip")
    blank_audit_log(site)
    with zipfile.ZipFile(good) as old, zipfile.ZipFile(bad := tmp_path / "bad.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, site.database.read_bytes() if name == "site.db" else old.read(name))
    assert "its site.db is damaged" in cli("restore", tmp_path / "new", bad, status=1)


def test_with_no_backup_a_site_can_go_on_blank(cli, site, query):
    assert "is sound" in cli("restore", site.folder, "--blank", status=1)
    site.database.unlink()
    assert "--blank" in cli("serve", site.folder, status=1)
    cli("restore", site.folder, "--blank")
    assert query("SELECT name FROM nodes ORDER BY name") == [("hill",), ("vale",)]


def test_a_database_that_is_deleted_while_served_stops_the_site(site):
    with pytest.raises(ByreError, match=r"site\.db is missing; restore the latest"):
        serve(site, lambda line: line.startswith("backup: ") and site.database.unlink())


def test_daily_backups_rotate_and_damage_pushes_none_out(cli, site, stocked):
    cli("backup", site.folder, site.folder / "mine.zip")
    site.settings_file.write_text(site.settings_file.read_text().replace("# keep = 14", "keep = 3"))
    site = Site(site.folder)
    made = [daily_backups.back_up_today(site, now_ms() + day * DAY_MS) for day in range(-5, 0)]
    assert kept_in(site.backups) == made[-3:]
    serve_until(site, "backup: ")
    *older, today = kept = kept_in(site.backups)
    assert older == made[-2:] and f"{datetime.now(UTC):%F}" in today.name and not today.stat().st_mode & 0o77
    names = zipfile.ZipFile(today).namelist()
    assert "site.db" in names and not any(name.endswith((".zip", signing.KEY.name)) for name in names)
    blank_audit_log(site)
    with pytest.raises(ByreError, match="is damaged"):
        daily_backups.back_up_today(site, now_ms() + DAY_MS)
    assert kept_in(site.backups) == kept


def test_an_erased_farm_is_in_no_daily_backup(cli, site, stocked, tmp_path):
    daily_backups.back_up_today(site, now_ms() - DAY_MS)
    cli("leave", site.folder, "hill", "--out", tmp_path / "all.zip", "--erase")
    (only,) = kept_in(site.backups)
    assert b"hill" not in zipfile.ZipFile(only).read("site.db")


@contextmanager
def days_ahead(days):
    with time_machine.travel(datetime.now(UTC) + timedelta(days=days)):
        yield


@pytest.mark.parametrize("days", [60, 6000])
def test_nothing_is_pruned_or_renewed_on_a_clock_that_has_jumped(site, stocked, query, days):
    authority, history = site.trusted.read_bytes(), query("SELECT * FROM animal_days")
    for _ in range(2):
        with days_ahead(days):
            assert f"has jumped {days:,} days ahead" in serve_until(site, "clock: ")
    assert query("SELECT * FROM animal_days") == history and site.trusted.read_bytes() == authority
    assert [path.name for path in kept_in(site.backups)] in ([], [f"daily-{datetime.now(UTC):%F}.zip"])
    with days_ahead(days):
        doctor.trust_clock(site)
        assert "clock: " not in serve_until(site, "backup: ")
    assert not query("SELECT * FROM animal_days") and (site.trusted.read_bytes() != authority) == (days > 60)
    assert "days back" in failures(site)


def test_a_long_stop_is_believed_once_the_site_has_served_for_as_long(site, stocked, monkeypatch):
    with closing(site.store()) as store:
        site.clock(store).keep()
        served_s = 0
        monkeypatch.setattr("byre.store.clock.time.monotonic", lambda: served_s)
        store.clock = lambda: now_ms() + 3 * DAY_MS + 1000 * served_s
        for doubted in (True, True, True, False):
            clock = site.clock(store)  # as after a restart
            assert bool(clock.doubt) == doubted
            served_s += 86400 + 60
            clock.keep()


def test_a_doubted_clock_renews_no_password_and_sets_no_working_nodes_clock(site, stocked, daemon):
    roster = Roster(site)
    for node in ("hill", "vale"):
        path = site.secrets / "nodes" / f"{node}.json"
        aged = {"issued_s": now_ms() // 1000 - PASSWORD_LIFE_S - 1}
        path.write_text(json.dumps(json.loads(path.read_text()) | aged))
    with closing(site.store()) as store, store.db:
        store.set("reckoned_ms", now_ms() - 60 * DAY_MS)
    down = []
    with (
        daemon("serve", site.folder, ready="clock: "),
        Link(
            *site.settings.broker.local, ["byre/+/down"], lambda *m: down.append(m), **site.login("@monitor")
        ),
    ):
        for node, readings in (("hill", 500), ("vale", 0)):
            login = {key: roster.find(node).credentials()[key] for key in ("user", "password")}
            with Link(*site.settings.broker.local, [], print, ca=site.trusted, **login) as link:
                status = {"online": True, "release": 1, "readings": readings}
                link.publish(f"byre/{node}/status", json.dumps(status))
        wait_until(lambda: down)
    assert [(topic, frames.Frame(frame).kind) for topic, frame in down] == [("byre/vale/down", frames.CLOCK)]
    with closing(OrderQueue(site)) as queue:
        assert not queue.updates()
