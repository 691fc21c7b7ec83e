"""Whatever one node sends, the site stands, and the other farms go on as before."""

import json
import struct
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from byre.coordinator import inbox, quotas
from byre.coordinator.events import pack_subject
from byre.store import status as statuses
from byre.store.store import Store
from byre.updates import orders
from byre.updates.queue import OrderQueue
from byre_node import frames
from byre_node.frames import SCORE_FORMAT
from byre_node.kernels.readings import BREACHED
from support import wait_until
from support.dashboards import dairy, quick_passwords
from support.served import serving

__all__ = ["dairy", "quick_passwords"]

EXTREMES = [0, 1, -1, 2**31, 2**32 - 1, 2**53 - 1, 2**63 - 1, -(2**63), 2**70, 1.5, "x" * 2000, "\ud800"]
EXTREMES += [True, None, [], ["a", 2**70], {"a": {"b": 1}}]


@pytest.fixture
def running(dairy, broker, tmp_path):
    with serving(dairy, broker, tmp_path) as site:
        yield site


def events(site, *fields):
    body = b"".join(struct.pack(frames.EVENT_FORMAT, *each) for each in fields)
    return bytes(frames.encode(frames.ALERTS, site.compiled.id, body))


def fevers(site, cows, time_ms):
    return events(site, *((time_ms, pack_subject(str(cow)), BREACHED, 0, 60000) for cow in cows))


def scores(site, cows):
    detail = bytes(site.compiled.detail_bytes)
    each = (struct.pack(SCORE_FORMAT, 0, 0, 9, len(str(cow))) + str(cow).encode() + detail for cow in cows)
    return frames.encode(frames.SCORES, site.compiled.id, struct.pack("<q", site.now_ms()) + b"".join(each))


def reason(site, farm="hill"):
    return site.visitor("op").api(f"/farms/{farm}")["nodes"][0]["trouble"]


def pages_open(site):
    operator = site.visitor("op")
    for path in ("/", "/farms/hill", "/learning", "/farms/hill/audit"):
        assert operator.get(path).status == 200, path
    for path in ("/farms", "/farms/hill", "/farms/hill/alerts", "/learning"):
        operator.api(path)
    assert operator.get("/metrics", Authorization=f"Bearer {operator.token}").status == 200


@given(st.dictionaries(st.sampled_from([*statuses.Status.model_fields, "new"]), st.sampled_from(EXTREMES)))
def test_a_status_is_refused_or_holds_only_what_sqlite_can(status):
    try:
        read = statuses.read_status(json.dumps(status).encode())
    except ValueError:
        return
    assert "new" not in read and read.get("release") in (None, 0, 1, 2**31)
    assert all(abs(value) < 2**53 for value in read.values() if isinstance(value, int))


def test_the_most_extreme_status_that_is_taken_breaks_no_page(running):
    def is_taken(key, value):
        try:
            return statuses.read_status(json.dumps({key: value}).encode())
        except ValueError:
            return False

    for pick in (0, -1):
        taken = {
            key: [value for value in EXTREMES if value is not None and is_taken(key, value)] or [None]
            for key in statuses.Status.model_fields.keys() - {"online", "safe_mode"}
        }
        ordered = {key: sorted(values, key=lambda v: len(str(v))) for key, values in taken.items()}
        running.status(
            "n1",
            **{key: str(v[pick])[:99] if isinstance(v[pick], str) else v[pick] for key, v in ordered.items()},
        )
        assert "can't be read" not in reason(running)
        pages_open(running)


def test_a_bad_status_is_shown_until_a_good_one_and_new_keys_are_not_kept(running):
    for release in (2**70, 5_000_000_000):
        running.status("n1", release=release)
    assert "status that can't be read" in reason(running)
    running.status("n1", invented="x" * 3000, complaint=["flood", running.now_ms()])
    assert reason(running) == ""
    assert len(running.rows("SELECT status FROM nodes WHERE name = 'n1'")[0][0]) < 200


def test_what_the_first_format_stored_of_a_bad_status_is_dropped():
    with closing(Store(":memory:")) as store:
        store.add_node("n", "farm")
        store.set_status("n", {"release": 5_000_000_000, "junk": 1, "rssi": -60, "chip": ["esp32c3", None]})
        statuses.clean_stored(store.db)
        assert json.loads(store.node("n")["status"]) == {"rssi": -60, "chip": ["esp32c3", None]}


def test_events_with_any_code_and_time_break_nothing(running):
    running.status("n1")
    for time_ms in (-(2**63), -1, 0, 2**63 - 1):
        for index, level in ((0, 0), (255, 65535), (15, 65534), (0, 2)):
            for code in range(40):
                event = time_ms, b"\xff7", code, index, level
                running.link.publish("byre/n1/alerts", events(running, event), qos=0)
        running.alert("n2", "8")
    pages_open(running)
    assert running.rows("SELECT count(*) FROM alerts WHERE farm = 'vale'")[0][0]


def test_no_nodes_release_decides_anothers_order(site):
    now_s, far = int(time.time()), statuses.MAX_RELEASE
    with closing(OrderQueue(site)) as queue:
        said = {"hill": {"release": far}, "vale": {"release": now_s - 5}}
        assert orders.out_of_step(queue, said) == {"hill"}
        assert not orders.out_of_step(queue, {"hill": said["hill"]})
        for node, number in (("hill", far + 1), ("dale", 5_000_000_001)):
            queue.add({"node": node, "number": number, "action": "logs", "signed": b""})
        assert now_s < queue.next_number({"vale": now_s - 5, "dale": 0}) < now_s + 600
        assert queue.next_number({"hill": 0}) == far + 2


@pytest.fixture
def small_quotas(monkeypatch):
    for name, at_once in (("ALERTS", 40), ("ALERTS_OF_ONE", 10), ("NAMES", 1500), ("STATUSES", 20)):
        monkeypatch.setattr(quotas, name, quotas.Quota(getattr(quotas, name).what, at_once, 10))


def receipts(site, node):
    return sum(name == node and frame.kind == frames.RECEIPT for name, frame in site.down)


def test_alerts_past_the_quota_wait_on_the_node_and_the_farm_shows_it(small_quotas, running):
    site, now_ms = running, running.now_ms()
    for node in ("n1", "n2"):
        site.status(node)
    for first in range(0, 80, 8):
        site.send("n1", "alerts", fevers(site, range(first, first + 8), now_ms))
    site.alert("n2", "7")
    wait_until(lambda: receipts(site, "n2"))
    assert site.rows("SELECT farm, count(*) FROM alerts GROUP BY farm") == [("hill", 40), ("vale", 1)]
    assert receipts(site, "n1") == 5 and reason(site, "vale") == ""
    assert (
        "past its quota of 50,000 starts and ends" in reason(site)
        and "past its quota" in site.visitor("op").get("/farms/hill").text
    )
    assert site.rows("SELECT count(*) FROM audit WHERE facts LIKE '%past its quota%'") == [(1,)]
    site.ahead_ms += 86_400_000
    site.status("n1")
    site.send("n1", "alerts", fevers(site, range(72, 80), now_ms))
    assert site.rows("SELECT count(*) FROM alerts WHERE farm = 'hill'") == [(48,)] and reason(site) == ""


def test_one_animals_alerts_have_a_quota_and_repeats_use_none_of_it(small_quotas, running):
    now_ms = running.now_ms()
    for step in [0, 1] * 10 + list(range(2, 20)):
        running.send("n1", "alerts", fevers(running, [7], now_ms + step))
    assert running.rows("SELECT count(*) FROM verdicts") == [(10,)] and "one animal's" in reason(running)


def test_names_past_the_quota_are_not_kept_and_known_animals_are_still_scored(small_quotas, running):
    running.status("n1")
    running.send("n1", "scores", scores(running, range(3000)))
    running.score("n1", "7", 0.9)
    running.score("n2", "new", 0.9)
    counts = running.rows("SELECT farm, count(*), max(score) > 0.8 FROM animals GROUP BY farm")
    assert counts == [("hill", 1500, 1), ("vale", 1, 1)] and "new animals" in reason(running)


def test_statuses_that_keep_changing_do_not_fill_the_audit_log(small_quotas, running):
    for model in range(60):
        running.status("n1", model=model)
    assert running.rows("SELECT count(*) FROM audit WHERE kind = 'model'") == [(20,)]
    running.status("n1", model=19, rssi=-50)
    assert running.rows("SELECT status ->> 'rssi' FROM nodes WHERE name = 'n1'") == [(-50,)]


def test_a_node_that_has_stopped_flapping_is_shown_as_it_now_is(small_quotas, running):
    for turn in range(41):
        running.status("n1", online=turn % 2 == 0)
    assert "changes of state" in reason(running)
    running.ahead_ms += 86_400_000
    wait_until(lambda: running.rows("SELECT status ->> 'online' FROM nodes WHERE name = 'n1'") == [(1,)])


def test_nodes_take_turns_and_a_flooded_topic_is_left_out_for_a_while(monkeypatch):
    clock, subscribed = [0.0], []
    monkeypatch.setattr(inbox.time, "monotonic", lambda: clock[0])
    box = inbox.Inbox(["alerts", "scores"], subscribed.append, guarded=True)
    box.nodes = frozenset("abc")
    for _ in range(1000):
        box.put("byre/a/alerts", b"x")
    box.put("byre/b/alerts", b"fever")
    assert ("byre/b/alerts", b"fever") in (turn := box.take(0)) and len(turn) < 50
    for _ in range(2 * inbox.MESSAGES_A_SECOND):
        box.put("byre/a/alerts", b"x")
    box.put("byre/a/scores", b"score")
    assert subscribed == [["byre/b/alerts", "byre/c/alerts", "byre/+/scores"]] and box.flooders() == {"a"}
    clock[0] += inbox.MUTE_S
    assert box.take(0) == [("byre/a/scores", b"score")]
    assert subscribed[-1] == ["byre/+/alerts", "byre/+/scores"]


def test_a_backlog_loses_its_oldest_messages_and_not_its_newest(monkeypatch):
    monkeypatch.setattr(inbox, "_MOST_WAITING_BYTES", 3000)
    box = inbox.Inbox(["scores"], print, guarded=True)
    box.nodes = frozenset("a")
    for number in range(9):
        box.put("byre/a/scores", bytes([number]) * 1000)
    assert [payload[0] for _, payload in box.take(0)] == [6, 7, 8] and box.flooders() == {"a"}


def test_another_farm_is_heard_while_a_flood_is_left_out(running, monkeypatch):
    running.status("n1")
    monkeypatch.setattr(inbox, "MESSAGES_A_SECOND", 20)
    for _ in range(2000):
        running.link.publish("byre/n1/alerts", b"", qos=0)
    wait_until(lambda: "messages a second" in reason(running))
    running.alert("n2", "7")
    assert running.rows("SELECT farm FROM alerts") == [("vale",)]
