"""`byre notify`, and what a restart of `byre serve` tells people."""

import io
import json
from contextlib import closing

import pytest

from byre.integrations.channel_book import ChannelBook
from byre.service.doctor import examine
from byre.site.roster import Roster
from byre.system.mqtt import Link
from support import wait_until
from support.posts import Mail, Push, receiving


@pytest.fixture
def add(site, cli, monkeypatch):
    def run(farm, url, status=0):
        monkeypatch.setattr("sys.stdin", io.StringIO(url))
        return cli("notify", site.folder, farm, "--add", status=status)

    return run


def channel_findings(site):
    return [finding for name, finding in examine(site.folder) if name == "channels"]


def test_a_channel_is_added_tried_and_removed(site, cli, add):
    with receiving(Mail) as mail, receiving(Push) as push:
        assert "no channel" in cli("notify", site.folder, "hill", "--now", status=1)
        said = add("hill", mail.url("mary") + "\r\n") + add("hill", push.url("hill-topic"))
        assert "mary@example.org" in said and "hunter2" not in said and "hill-topic" not in said
        assert "already" in add("hill", mail.url("mary"), status=1)
        add("vale", mail.url("tom"))
        assert "05:30 (Asia/Tokyo)" in cli(
            "notify", site.folder, "hill", "--at", "5:30", "--timezone", "Asia/Tokyo"
        )
        push.become("refusing")
        said = cli("notify", site.folder, "hill", "--now", status=1)
        assert "Sent by E-Mail" in said and "ntfy failed" in said and "hunter2" not in said
        assert [recipient for recipient, *_ in mail.taken] == ["mary"] and "not running" in mail.taken[0][2]
        [finding] = channel_findings(site)
        assert finding.level == "FAILED" and "hill: ntfy has been failing" in finding.text
        push.become("")
        cli("notify", site.folder, "hill", "--now")
        assert push.to("hill-topic") and channel_findings(site)[0].level == "ok"
    channel = cli("notify", site.folder, "hill").splitlines()[-1].split()[0]
    assert "has no channel" in cli("notify", site.folder, "vale", "--remove", channel, status=1)
    cli("notify", site.folder, "hill", "--remove", channel)
    cli("leave", site.folder, "vale", "--out", site.folder.parent / "vale.zip", "--erase")
    path = site.secrets / "channels.db"
    assert path.stat().st_mode & 0o077 == 0
    assert b"mary" in path.read_bytes() and not any(
        gone in path.read_bytes() for gone in (b"hunter2", b"tom@")
    )


@pytest.mark.parametrize("url", ["", "mary@example.org", "nosuch://u:hunter2@x", "ntfy://a\nntfy://b"])
def test_what_is_not_one_url_is_refused_and_not_shown(add, url):
    said = add("hill", url, status=1)
    assert "Apprise URL" in said and "hunter2" not in said


def test_a_restart_reports_no_farm_offline_and_a_list_that_is_owed_goes(site, cli, add, daemon, query):
    def report(readings):
        login = Roster(site).connection(Roster(site).read("hill"))
        who = {"client_id": login["user"], "user": login["user"], "password": login["password"]}
        status = {"online": True, "task": site.compiled.id, "readings": readings}
        with Link(*site.settings.broker.local, [], print, ca=site.trusted, **who) as link:
            link.publish("byre/hill/status", json.dumps(status).encode())
            wait_until(lambda: query("SELECT status ->> 'readings' FROM nodes")[0] == (readings,))

    with daemon("serve", site.folder, ready="broker: "):
        report(1)
    with receiving(Mail) as mail:
        add("hill", mail.url("mary"))
        mail.become("failing")
        assert "451" in cli("notify", site.folder, "hill", "--now", status=1)
        mail.become("")
        with daemon("serve", site.folder, ready="broker: "):
            report(2)
            wait_until(lambda: mail.taken)
    assert query("SELECT kind FROM audit WHERE kind LIKE '%monitored'") == [("monitored",)]
    assert [subject.partition(": ")[2] for _, subject, _ in mail.taken] == ["No cows listed"]
    with closing(ChannelBook(site.folder)) as book:
        assert not book.all()[0].failing_ms


def test_a_gateways_zone_becomes_the_farms(site, cli, tmp_path):
    cli("enroll", site.folder, "alm", "--gateway", tmp_path / "pc", "--set", "timezone=Europe/Berlin")
    assert "05:00 (Europe/Berlin)" in cli("notify", site.folder, "alm")
