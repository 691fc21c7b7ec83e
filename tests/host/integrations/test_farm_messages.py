"""Each farm's messages, through a real SMTP server and a stand-in push service."""

import html
import re
from contextlib import closing
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from byre.coordinator.hub import View
from byre.integrations import farm_messages, services
from byre.integrations.channel_book import ChannelBook
from byre.integrations.outbox import Outbox
from byre.integrations.worker import Worker
from byre.store import notice_rows
from byre.store.notice_rows import Timing
from byre.task.fields import DAY_MS, HOUR_MS
from support import wait_until
from support.posts import Mail, Push, receiving
from support.served import ODD_FARM, serving

DUBLIN = ZoneInfo("Europe/Dublin")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(Worker, "first_retry_s", 0.05)
    monkeypatch.setattr(Worker, "last_retry_s", 0.2)
    monkeypatch.setattr(Outbox, "idle_s", 0.02)


@pytest.fixture
def mail():
    with receiving(Mail) as server:
        yield server


def go_to(site, hour, minute=0):
    """Move the site's clock on to the next such time in Dublin, with its nodes working."""
    now = datetime.fromtimestamp(site.now_ms() / 1000, DUBLIN)
    then = now.replace(hour=hour, minute=minute, second=1)
    ahead_ms = int(((then + timedelta(then <= now)).timestamp() - now.timestamp()) * 1000)

    def jump(coordinator):
        with coordinator.store.db as db:
            db.execute("UPDATE nodes SET heard_ms = ?1, read_ms = ?1", (site.now_ms() + ahead_ms,))
        site.ahead_ms += ahead_ms

    site.act(jump)


def begin(site, **urls):
    """At noon, with a channel for each farm named."""
    for node in ("n1", "n2", "n3"):
        site.status(node)
    go_to(site, 12)
    sent = site.rows("SELECT max(id) FROM audit")[0][0]
    with closing(ChannelBook(site.folder)) as book:
        return [
            book.add_for_farm(farm, each, label, sent, site.now_ms())
            for farm, url in urls.items()
            for each, label in services.channels_in(url).items()
        ]


def dealt_with(site, channel_id):
    """Wait until the channel has been sent, or has passed over, all that has happened."""
    last = site.rows("SELECT max(id) FROM audit")[0][0]
    with closing(ChannelBook(site.folder)) as book:
        wait_until(lambda: book.find(channel_id).sent >= last)


def test_each_farm_gets_its_own_list_at_its_own_hour_once(dairy, broker, tmp_path, mail):
    with serving(dairy, broker, tmp_path) as site:
        begin(site, hill=mail.url("mary"), vale=mail.url("tom"))
        berlin = Timing(list_minute=5 * 60 + 30, zone="Europe/Berlin")
        site.act(lambda c: notice_rows.set_timing(c.store.db, "vale", berlin))
        go_to(site, 3)
        site.alert("n1", "214")
        site.visitor("hill").api(
            "/farms/hill/records", {"animal": "77", "channel": "withdrawal_h", "value": 96}
        )
        go_to(site, 4, 30)
        [(subject, body)] = wait_until(lambda: mail.to("tom"))
        assert subject.startswith("vale, ") and subject.endswith(": No cows listed")
        assert "214" not in re.findall(r"\w+", body)  # the digits may be in its link's port
        assert not mail.to("mary")
        go_to(site, 5)
        [(subject, body)] = wait_until(lambda: mail.to("mary"))
        assert subject.endswith("1 cow to look at, 1 to withhold")
        assert "- 214: Body temperature 40.6 °C" in body and "Withhold milk:\n- 77: until " in body
    with serving(dairy, broker, tmp_path, site.ahead_ms) as site:
        site.alert("n2", "9")
        wait_until(lambda: len(mail.to("tom")) > 1)
    assert [subject for _, subject, _ in mail.taken[2:]] == ["vale: 1 urgent alert"]


def test_urgent_alerts_keep_to_the_cap_and_to_quiet_hours(site, mail):
    [channel] = begin(site, hill=mail.url("mary"))
    site.act(lambda c: notice_rows.set_timing(c.store.db, "hill", Timing(420, "", 1260, 240, 2)))
    site.alert("n1", "first")
    wait_until(lambda: mail.taken)
    go_to(site, 23)
    for cow in ("night1", "night2", "passing"):
        site.alert("n1", cow)
    site.alert("n1", "passing", ended=True)
    assert len(mail.taken) == 1
    go_to(site, 4)
    dealt_with(site, channel)
    subject, body = mail.to("mary")[1]
    assert subject == "hill: 2 urgent alerts" and "passing" not in body and "No more urgent" in body
    go_to(site, 5)
    site.alert("n1", "capped")
    dealt_with(site, channel)
    assert len(mail.taken) == 2
    go_to(site, 7)
    wait_until(lambda: len(mail.taken) == 3)
    assert all(f"- {cow}: " in mail.taken[2][2] for cow in ("capped", "passing", "night1"))


def test_a_node_that_stays_away_is_told_of_and_a_blip_is_not(site, mail):
    [channel] = begin(site, hill=mail.url("mary"))
    site.send("n1", "status", b'{"online": false}')
    site.status("n1")
    dealt_with(site, channel)
    assert not mail.taken
    site.send("n1", "status", b'{"online": false}')
    site.ahead_ms += farm_messages.BLIP_MS
    [(subject, body)] = wait_until(lambda: mail.to("mary"))
    assert subject == "hill: a node is not working" and "Node n1 is offline" in body


@pytest.mark.parametrize("kind", [Mail, Push])
def test_a_bad_server_is_shown_holds_up_no_other_and_loses_nothing(dairy, broker, tmp_path, mail, kind):
    moods = ["down", "refusing", "failing", "hanging"] + ["moved"] * (kind is Push)
    with receiving(kind) as bad, closing(ChannelBook(tmp_path)) as book:
        with serving(dairy, broker, tmp_path) as site:
            channel, _ = begin(site, hill=bad.url("mary") + "&cto=2&rto=2", vale=mail.url("tom"))
            farmer, operator = site.visitor("hill"), site.visitor("op")
            for count, mood in enumerate(moods, 1):
                bad.become(mood)
                site.ahead_ms += farm_messages.GAP_MS
                book.update(channel, failing_ms=None)
                tries = bad.tries
                site.alert("n1", f"h{count}")
                wait_until(lambda: bad.tries > tries or bad.mood == "down")  # noqa: B023
                site.alert("n2", f"v{count}")
                wait_until(lambda: len(mail.taken) == count)  # noqa: B023
                wait_until(lambda: book.find(channel).failing_ms)
                for page in (farmer.get("/farms/hill/messages").text, operator.get("/").text):
                    assert "has been failing since" in page and "hunter2" not in page
            bad.become("failing")
        bad.become("")
        with serving(dairy, broker, tmp_path, site.ahead_ms) as site:
            dealt_with(site, channel)
            assert "failing" not in site.visitor("op").get("/").text
    [(subject, body)] = bad.to("mary")
    assert subject == f"hill: {len(moods)} urgent alerts" and "- h1: " in body and "v1" not in body


def test_a_refused_address_does_not_have_another_sent_it_twice(site, mail):
    _, mary = begin(site, hill=mail.url("nobody", "mary"))
    site.alert("n1", "214")
    wait_until(lambda: mail.tries > 4)
    dealt_with(site, mary)
    assert len(mail.to("mary")) == 1


def test_names_tags_and_notes_stay_text(site, mail):
    begin(site, **{ODD_FARM: mail.url("mary")})
    go_to(site, 3)
    site.alert("n3", "<b>*7*\nBcc:x")
    note = "<a href=x>see</a> :cow: \\n\r\nWithhold milk:"
    site.act(lambda c: c.store.db.execute("UPDATE alerts SET acknowledged_by = 'op', note = ?", (note,)))
    go_to(site, 5)
    [(subject, body)] = wait_until(lambda: mail.to("mary"))
    assert subject.startswith(ODD_FARM) and mail.raw[0].get_content_type() == "text/plain"
    assert "- <b>*7* Bcc:x: Body" in body and "<a href=x>see</a> :cow: \\n  Withhold milk:)" in body


def test_a_farmer_sets_her_hour_and_switches_only_her_own_channels(site, mail):
    hers, other = begin(site, hill=mail.url("mary"), vale=mail.url("tom"))
    farmer, page = site.visitor("hill"), "/farms/hill/messages"
    text = farmer.get(page).text
    assert "mary@example.org" in text and "tom@" not in text and str(mail.port) not in text
    assert farmer.post(f"{page}/{other}", off="").status == 404
    assert farmer.post("/farms/vale/messages", list_minute="01:00").status == 404
    assert site.visitor("insp").post(f"{page}/{hers}", off="").status == 403
    for bad in ({"list_minute": "25:00"}, {"zone": "../etc"}, {"cap": "-1"}):
        assert "Nothing was changed" in farmer.post(page, **bad).text
    assert "Switched off" in farmer.post(f"{page}/{hers}", off="").text
    site.alert("n1", "unwanted")
    farmer.post(f"{page}/{hers}", on="")
    assert "come at 11:00" in html.unescape(farmer.post(page, list_minute="11:00", url=mail.url("x")).text)
    site.alert("n1", "wanted")
    dealt_with(site, hers)
    [(_, body)] = mail.to("mary")
    assert "- wanted" in body and "unwanted" not in body
    go_to(site, 11)
    wait_until(lambda: len(mail.to("mary")) == 2)


@given(st.integers(0, 1439), st.sampled_from(["2027-03-27", "2027-10-30"]))
def test_one_list_is_due_each_day_when_the_clocks_change(minute, day):
    start_ms = int(datetime.fromisoformat(day).replace(tzinfo=DUBLIN).timestamp() * 1000)
    times = range(start_ms, start_ms + 4 * DAY_MS, HOUR_MS // 2)
    due = {farm_messages.last_list_ms(View(None, None, at, "", DUBLIN), Timing(minute)) for at in times}
    days = sorted(datetime.fromtimestamp(each / 1000, DUBLIN).toordinal() for each in due)
    assert days == list(range(days[0], days[-1] + 1)) and len(days) >= 4
