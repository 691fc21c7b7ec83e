from byre.status import morning
from byre.store import notice_rows
from byre.task.fields import DAY_MS, HOUR_MS
from support.herds import herd_task
from support.served import serving


def list_of(site, farm):
    with site.dashboard.hub.view() as view:
        return morning.of_farm(view, farm)


def test_the_list_has_each_cow_once_and_all_that_is_not_working(site):
    site.status("n1")
    site.score("n1", "calm", 0.01)
    assert list_of(site, "hill").headline == "No cows listed"
    site.alert("n1", "night", time_ms=site.now_ms() - HOUR_MS)
    site.alert("n1", "night", ended=True)
    site.alert("n1", "risky", "risk")
    site.alert("n1", "hot", "risk")
    site.alert("n1", "hot")
    for number in range(12):
        site.alert("n1", f"s{number:02}", "stuck")
    found = list_of(site, "hill")
    assert [(cow.animal, len(cow.reasons)) for cow in found.cows] == [("hot", 2), ("risky", 1), ("night", 1)]
    assert found.cows[0].reason.startswith("Body temperature 40.6") and "over since" in found.cows[2].reason
    assert len(found.faults) == 1 and found.faults[0].endswith("s09 and 2 more")
    assert found.headline == "3 cows to look at, 1 not working"
    vale = list_of(site, "vale")
    assert not vale.cows and "Node n2 has never connected" in vale.faults[0]


def test_a_cow_whose_sensors_all_fail_is_one_thing_to_mend(site):
    site.status("n1")
    site.score("n1", "calm", 0.01)
    for channel in range(3):
        site.alert("n1", "7", "stuck", channel=channel)
    (fault,) = list_of(site, "hill").faults
    assert fault.count("is stuck") == 3 and fault.endswith(": 7")


def test_times_are_in_the_farms_own_zone(site):
    site.act(lambda c: notice_rows.set_timing(c.store.db, "vale", notice_rows.Timing(zone="Asia/Tokyo")))
    assert [list_of(site, farm).when(0)[-5:] for farm in ("hill", "vale")] == ["01:00", "09:00"]


def test_a_daily_herd_whose_exports_have_stopped_is_told_so(broker, tmp_path):
    with serving(herd_task(), broker, tmp_path) as site:
        for node, days in (("n1", 2), ("n2", 4)):
            site.status(node)
            site.score(node, "c1", 0.01, site.now_ms() - days * DAY_MS)
        assert not list_of(site, "hill").faults
        assert list_of(site, "vale").faults[0].startswith("Nothing has been read since")
