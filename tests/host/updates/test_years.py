"""Three years of one emulated board, whose time leaps."""

import json
import re
import socket
import ssl
import time
from contextlib import closing
from datetime import timedelta

import pytest

from byre.errors import ByreError
from byre.site import authority
from byre.site.authority import read_certificate
from byre.site.roster import PASSWORD_LIFE_S, Roster
from byre.store.scores import history
from byre.system.mqtt import Link
from byre.updates.orders import statuses
from byre_emulation.fleet.site_nodes import LEAPING
from support import wait_until

pytestmark = [pytest.mark.lifecycle, pytest.mark.board]
DAY_MS = 86_400_000
TASK = """
[table]
node = "farm"
subject = "cow"
time = "time"
[herd]
max_animals = 8
[window]
period = "1d"
size = 2
[channels.temp]
range = [34, 43]
features = ["mean", "latest", "p10", "p90"]
limits = { max = 40 }
[targets.ill]
[history]
kilobytes = 48
"""
# It is offline from day 1061 to 1091. Renewal then restarts it, and it goes on from there.
SCENARIO = """
async def scenario(station):
    import gc, os, random
    node, client, remote = station.node, station.link.client, station.remote
    if station.on_trial:
        return
    await until(lambda: station.answered)
    days = range(1091, 1095) if remote.settings["login"] else range(1091)
    take_over_time(station, START_MS + days[0] * 86400000)
    raised = [0]
    def count(kind):
        raised[0] += kind < 24  # the others only answer a review
    station.on_alert = count
    for day in days:
        if day == 1061:
            print("cut the link")
            await until(lambda: not client.connected)
        now_ms = leap(station, 86400000)
        node.model.ready = True
        for cow in range(0 if day == 1075 else 8):
            values = station.intake.blank()
            values[0] = station.intake.level(0, 38 + random.random() + 3 * (day % 50 == cow + 15))
            values[1] = 0
            node.pipeline.take(b"cow number %d" % cow + bytes(4), now_ms, values)
        await until(lambda: not station.summaries.busy)
        if day in (830, 1060, 1090):
            gc.collect()
            size = os.statvfs(".")
            print("day", day, "heap", gc.mem_alloc(), "flash", size[0] * (size[2] - size[3]))
    print("raised", raised[0], "by day", days[-1])
"""


def served_certificate(site):
    context = ssl.create_default_context(cafile=site.trusted)
    with socket.create_connection(site.settings.broker.local) as plain:
        return context.wrap_socket(plain, server_hostname="localhost").getpeercert()["serialNumber"]


def is_refused(site, password):
    try:
        with Link(*site.settings.broker.local, [], print, user="hill", password=password, ca=site.trusted):
            return False
    except ByreError as error:
        return "refused the login" in str(error)


def test_three_years_with_a_month_offline_and_a_renewal(cli, site, daemon, boot, query, monkeypatch):
    (site.folder / "dairy-risk.toml").write_text(TASK)
    start_ms = (time.time_ns() // 1_000_000 // DAY_MS - 1095) * DAY_MS
    with monkeypatch.context() as patch:  # an authority that is near its end
        patch.setattr(authority, "_AUTHORITY_LIFE", timedelta(days=300))
        site.authority.create()
    old_authority, old_login = site.trusted.read_bytes(), Roster(site).find("hill").credentials()
    with daemon("serve", site.folder, ready="broker: "):
        renewed = site.trusted.read_bytes()
        site.trusted.write_bytes(old_authority)  # as it was when the board was flashed
        (board,) = boot("hill", scenario=f"START_MS = {start_ms}\n{LEAPING}{SCENARIO}", heap_bytes=160 * 1024)
        wait_until(lambda: "cut the link" in board.console_log.read_text(), 400)
        board.set_link(False)
        old_certificate = served_certificate(site)
    board.drop_connections()
    wait_until(lambda: "by day 1090" in board.console_log.read_text())

    # While it is away, its password and the broker's certificate come due.
    enrolment = site.secrets / "nodes" / "hill.json"
    aged = {"issued_s": int(time.time()) - PASSWORD_LIFE_S - 10 * 86400}
    enrolment.write_text(json.dumps(json.loads(enrolment.read_text()) | aged))
    with monkeypatch.context() as patch:
        patch.setattr(authority, "_BROKER_LIFE", timedelta(days=20))
        site.authority.broker_certificate.unlink()
        site.authority.certify_broker("127.0.0.1")
    warnings = cli("doctor", site.folder)
    assert renewed != old_authority and all(
        text in warnings for text in ("ca.pem ends", "broker.pem ends", "a year old")
    )
    with daemon("serve", site.folder, ready="broker: ") as output:
        board.set_link(True)
        wait_until(lambda: "password is renewed" in output(), 200)
        assert is_refused(site, old_login["password"])
        wait_until(lambda: "by day 1094" in board.console_log.read_text(), 200)
        raised = sum(map(int, re.findall(r"raised (\d+)", board.console_log.read_text())))
        wait_until(lambda: query("SELECT count(*) FROM verdicts") == [(raised,)])
        assert raised > 300 and served_certificate(site) != old_certificate
        assert read_certificate(site.trusted).not_valid_after_utc.year > time.gmtime().tm_year + 15
        assert statuses(site)["hill"]["authority"] == Roster(site).trust()["authority"]
        assert "no node is behind" in cli("doctor", site.folder)

    printed = board.console_log.read_text()
    (heap, flash), *later = [tuple(map(int, each)) for each in re.findall(r"heap (\d+) flash (\d+)", printed)]
    assert "crashed" not in printed and len(later) == 2
    assert all(now_heap < heap + 4096 and now_flash < flash + 16 * 1024 for now_heap, now_flash in later)
    with closing(site.store()) as store:
        (animal,) = store.db.execute("SELECT id FROM animals WHERE subject = 'cow number 1'").fetchone()
        days = [
            history(store.db, animal, start_ms + (day + 1) * DAY_MS + 3 * 3_600_000, 1)
            for day in range(1062, 1090)
        ]
    scored = [sum(peak is not None for peak in day) for day in days]
    assert [day for day, count in enumerate(scored, 1062) if not count] == [1075] and max(scored) == 3
