"""The list that a gateway writes on the farm's PC. All readings are synthetic."""

import html
import re
import shutil
from contextlib import closing
from datetime import datetime, timedelta

from byre.status import morning
from byre.windowed.gateway import own_site
from support import wait_until
from support.dairy import DAY, HOUR, ZONE, Dairy, temperatures
from support.herds import START, change, herd_days, herd_task

LONG = "IE 372 2145 6789 01234"


def rows_of(farm):
    path = farm.pc / "morning.html"
    found = re.findall(r'<th scope="row">(.*?)</th><td>(.*?)</td>', path.read_text() if path.exists() else "")
    return [tuple(map(html.unescape, row)) for row in found]


def rows_at_site(farm):
    with farm.site.dashboard.hub.view() as view:
        found = morning.of_farm(view, "hill")
    withheld = [(name, found.when(until_ms)) for name, until_ms in found.withheld.items()]
    return [(cow.animal, cow.reason) for cow in found.cows] + withheld


def test_the_sheet_is_the_sites_list_and_goes_on_with_no_link(dairy, broker, tmp_path, monkeypatch):
    monkeypatch.setattr(own_site, "_SHARE", 1)
    monkeypatch.setattr("byre.windowed.gateway.running.own_zone", lambda _: ZONE.key)
    with closing(Dairy(dairy, broker, tmp_path, monkeypatch)) as farm:
        wait_until(lambda: (farm.pc / "morning.html").exists())
        assert "reports no readings" in (farm.pc / "morning.html").read_text()
        rows = temperatures("calm", farm.now, 12) + temperatures(LONG, farm.now, 12, 40.6)
        farm.export("a.csv", [*rows, {"cow": "calm", "time": farm.now - HOUR, "treatment": "pirlimycin"}])
        farm.record("dated", "withdrawal_h", 96, str(datetime.now(ZONE).date() - timedelta(1)))
        wait_until(lambda: len(rows_of(farm)) == 3 == len(rows_at_site(farm)))
        assert rows_of(farm) == rows_at_site(farm)
        assert [name for name, _ in rows_of(farm)] == [LONG, "calm", "dated"]
        before = rows_of(farm)
        farm.stop()
        broker.stop()
        try:
            farm.start()
            farm.export("b.csv", temperatures("<i>hot", farm.now, 6, 40.9), wait=False)
            wait_until(lambda: len(rows_of(farm)) == 4)
        finally:
            broker.start()
        assert set(before) < set(rows_of(farm))
        page = (farm.pc / "morning.html").read_text()
        assert "&lt;i&gt;hot" in page and "2 cows to look at, 2 to withhold" in page and "://" not in page


def test_the_sheet_follows_two_drugs_and_their_corrections(dairy, broker, tmp_path, monkeypatch):
    monkeypatch.setattr(own_site, "_SHARE", 1)
    with closing(Dairy(dairy, broker, tmp_path, monkeypatch)) as farm:
        (farm.pc / "source.toml").write_text('timezone = "Asia/Tokyo"')
        farm.person.post("/farms/hill/messages", zone="Asia/Tokyo")
        day, seen = str(datetime.now(ZONE).date() - timedelta(1)), []

        def record(hours, **more):
            made = farm.record("a", "withdrawal_h", hours, day, **more)
            wait_until(lambda: not farm.site.rows("SELECT 1 FROM records WHERE NOT delivered"))
            wait_until(lambda: rows_of(farm) == rows_at_site(farm))
            seen.append(rows_of(farm)[0][1])
            return made

        farm.export("a.csv", temperatures("a", farm.now, 3))
        long, short = record(120), record(72)
        record(96, corrects=long)
        short = record(144, corrects=short)
        record(None, corrects=short)
        assert [seen.index(each) for each in seen] == [0, 0, 2, 3, 2]


def test_the_sheet_lists_a_herds_cows_as_the_site_does(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(own_site, "_SHARE", 1)
    table = herd_days(cows=60, days=20).drop(columns="farm")
    change(table, [7], [19], milk_yield=0.6, conductivity=1.3)
    with closing(Dairy(herd_task(), broker, tmp_path, monkeypatch)) as farm:
        table["time"] = farm.now - 2 * HOUR + ((table["time"] - START).dt.days - 19) * DAY
        farm.export("days.csv", table.to_dict("records"))
        wait_until(lambda: rows_of(farm) and rows_of(farm) == rows_at_site(farm))
        cow, reason = rows_of(farm)[0]
        assert cow == "7" and "mastitis" in reason


def test_a_new_gateways_sheet_has_earlier_treatments_and_follows_a_corrected_export(
    dairy, broker, tmp_path, monkeypatch
):
    monkeypatch.setattr(own_site, "_SHARE", 1)
    monkeypatch.setattr("byre.windowed.gateway.running.own_zone", lambda _: ZONE.key)
    with closing(Dairy(dairy, broker, tmp_path, monkeypatch)) as farm:
        cows = [LONG, *(f"cow {number}" for number in range(20))]  # more than a board's frame could hold
        for cow in cows:
            farm.record(cow, "withdrawal_h", 96, farm.now - DAY)
        farm.export("a.csv", [{"cow": "read", "time": farm.now - HOUR, "treatment": "pirlimycin"}])
        farm.stop()
        shutil.rmtree(farm.pc / "data")
        (farm.pc / "morning.html").unlink()
        farm.start()
        wait_until(lambda: len(rows_of(farm)) == len(cows) + 1)
        assert rows_of(farm) == rows_at_site(farm)
        farm.record("read", "withdrawal_h", None, farm.now - HOUR)
        wait_until(lambda: len(rows_of(farm)) == len(cows))
        assert rows_of(farm) == rows_at_site(farm) and {name for name, _ in rows_of(farm)} == set(cows)
