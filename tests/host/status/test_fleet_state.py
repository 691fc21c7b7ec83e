import html
import re
import struct

from byre.coordinator.presence import SILENT_MS
from byre.store import retention, scores
from byre.task.fields import DAY_MS
from byre_node import frames
from support import wait_until
from support.served import ODD_FARM, serving


def states(visitor):
    return {farm["name"]: farm["state"] for farm in visitor.api("/farms")["farms"]}


def test_farms_rank_by_urgency_and_then_risk(site):
    operator = site.visitor("op")
    for node, risk in (("n1", 0.1), ("n2", 0.3)):
        site.status(node)
        site.score(node, "c1", risk)
    assert list(states(operator).items()) == [(ODD_FARM, "silent"), ("vale", "fine"), ("hill", "fine")]
    site.alert("n1", "c1")
    site.alert("n2", "c1", "stuck")
    first, _, last = operator.api("/farms")["farms"]
    assert (first["name"], first["state"]) == ("hill", "urgent")
    assert first["reason"] == "Cow c1: Body temperature 40.6 °C (limit: 36.5 to 39.5 °C)."
    assert (last["state"], last["sensor_faults"]) == ("watch", 1)
    operator.api("/farms/hill/alerts/1", {"note": "vet called"})
    assert states(operator)["hill"] == "watch"
    site.alert("n1", "c1", ended=True)
    operator.api("/farms/vale/alerts/2", {"close": True})
    assert states(operator) == {ODD_FARM: "silent", "vale": "fine", "hill": "fine"}


def test_a_silent_farm_never_looks_healthy(site, broker):
    operator = site.visitor("op")

    def hill():
        farm = operator.api("/farms/hill")
        assert farm["state"] == "silent" and farm["risk"] is None
        assert all(animal["score"] is None for animal in farm["animals"])
        assert "No fault" not in operator.get("/farms/hill").text
        return farm["reason"]

    assert "never connected" in hill()
    site.status("n1")
    site.score("n1", "c1", 0.01)
    site.send("n1", "status", b'{"online": false}')
    assert "offline" in hill()
    site.status("n1", task=1)
    assert "another task" in hill()
    site.status("n1", readings=99)
    assert states(operator)["hill"] == "fine"
    site.ahead_ms += 2 * SILENT_MS
    assert "stopped reporting" in hill()
    site.status("n1", readings=99)
    assert "no readings" in hill()
    site.status("n1")
    assert states(operator)["hill"] == "watch"  # as no score has come
    broker.stop()
    wait_until(lambda: operator.get("/health").status == 503)
    assert "lost its broker" in hill()
    broker.start()


def test_a_sensor_that_never_read_and_an_alert_of_another_task_are_not_passed_over(site):
    operator = site.visitor("op")
    site.status("n1", faults="ds18b20: no reply")
    assert (states(operator)["hill"], operator.api("/farms/hill")["sensor_faults"]) == ("watch", 1)
    assert (
        "ds18b20: no reply" in operator.get("/").text and "No fault" not in operator.get("/farms/hill").text
    )
    event = struct.pack(frames.EVENT_FORMAT, 0, b"c1", 0, 0, 30000)  # from a node with no clock, too
    site.send("n1", "alerts", frames.encode(frames.ALERTS, site.compiled.id ^ 1, event))
    [line] = operator.api("/farms/hill/audit")["sections"]["limit"]
    assert line["text"] == "Channel 0 is past its limit" and line["start_ms"] > site.now_ms() - DAY_MS


def test_a_retained_status_is_not_contact(dairy, broker, tmp_path):
    with serving(dairy, broker, tmp_path) as site:
        site.status("n1", retain=True)
    with serving(dairy, broker, tmp_path, ahead_ms=DAY_MS) as site:
        site.status("n2")
        assert states(site.visitor("op"))["hill"] == "silent"


def test_the_morning_list_has_a_night_fever_and_a_missing_cow_but_no_sold_one(site):
    operator, night_ms = site.visitor("op"), site.now_ms() - 6 * 3_600_000
    site.status("n1")
    for cow, time_ms in (("well", None), ("hot", None), ("lost", night_ms), ("sold", night_ms)):
        site.score("n1", cow, 0.02, time_ms)
    for _ in range(2):  # a repeat changes nothing
        site.alert("n1", "hot", time_ms=night_ms)
        site.alert("n1", "hot", ended=True, time_ms=night_ms + 3_600_000)
    site.alert("n1", "sold")
    operator.api("/farms/hill/records", {"animal": "sold", "channel": "sale", "value": 1})
    site.alert("n1", "sold", "risk")
    assert re.findall(r'id="check-([a-z]+)"', operator.get("/farms/hill").text) == ["hot", "lost"]
    assert operator.api("/farms/hill")["alerts"] == 0 and states(operator)["hill"] == "watch"
    site.ahead_ms += 3 * DAY_MS
    site.score("n1", "sold", 0.5)  # her collar is on another cow
    assert operator.api("/farms/hill")["animal"] == "sold"


def test_history_takes_late_scores_and_shows_gaps(site):
    now_ms = site.now_ms() // scores.SLOT_MS * scores.SLOT_MS
    site.ahead_ms = now_ms + 1000 - site.now_ms()
    site.status("n1")
    for cow, risk, slots_ago in (("a", 0.2, 0), ("b", 0.6, 0), ("a", 1, 2), ("a", 0.4, 2)):
        site.score("n1", cow, risk, now_ms - slots_ago * scores.SLOT_MS)
    operator = site.visitor("op")
    her = operator.api("/farms/hill/animals/a?days=1")
    assert her["history"]["peaks"][-4:] == [None, 1, None, 0.201] and her["score_text"] == "20%"
    assert her["causes"] == ["body temperature unlike her usual"]
    assert operator.api("/farms/hill")["history"]["peaks"][-3:] == [1, None, 0.598]


def test_a_score_from_a_wrong_clock_does_not_hide_later_ones(site):
    site.status("n1")
    site.score("n1", "a", 0, site.now_ms() + 400 * DAY_MS)
    site.score("n1", "a", 1)
    assert site.visitor("op").api("/farms/hill")["risk"] == 1


def test_retention_drops_old_scores_but_no_alert_or_audit_entry(site):
    site.status("n1")
    site.score("n1", "a", 0.5)
    site.alert("n1", "a")
    log = site.rows("SELECT hash FROM audit")

    def after(days):
        site.ahead_ms = days * DAY_MS
        wait_until(lambda: not site.act(lambda coordinator: retention.prune(coordinator.store)))
        return [
            len(site.rows(f"SELECT 1 FROM {t}")) for t in ("animal_days", "farm_days", "animals", "alerts")
        ]

    assert after(scores.KEPT_DAYS - 1) == [1, 1, 1, 1]
    assert after(4000) == [0, 0, 0, 1]
    assert site.rows("SELECT hash FROM audit")[: len(log)] == log


def test_names_and_notes_stay_text(site):
    operator, cow = site.visitor("op"), "<i>../=A1"
    site.status("n3", crash="<u>boom")
    site.score("n3", cow, 0.9)
    site.alert("n3", cow)
    farm = html.unescape(re.search(r'href="(/farms/[^"]+)"', operator.get("/").text)[1])
    operator.post(f"{farm}/alerts/1", note="=cmd|<script>")
    her = html.unescape(re.search(r'href="([^"]+/animals/[^"]+)"', operator.get(farm).text)[1])
    for path in ("/", "/learning", "/audit", farm, her, f"{farm}/audit", f"{farm}/records"):
        page = operator.get(path)
        assert page.status == 200 and html.escape(ODD_FARM[:4]) in page.text, path
        assert not re.search("<b>Ó|<i>|<u>|<script>", page.text), path
    assert ",'=cmd|<script>," in operator.get(f"{farm}/audit.csv").text


def test_bad_messages_and_odd_queries_break_nothing(site):
    site.status("n1")
    site.score("n1", "a", 0.5)
    for payload in (
        b"[1]",
        b'{"rssi": "loud"}',
        b'{"model": 1e99}',
        b"[" * 4000,
        b'{"a": "\\ud800"}',
        b"\xff",
    ):
        site.send("n1", "status", payload)
    for body in (b"", bytes(9), b"\xff" * 56, b"\x7f" * 8 + bytes(20)):
        site.send("n1", "scores", frames.encode(frames.SCORES, site.compiled.id, body))
        site.send("n1", "alerts", frames.encode(frames.ALERTS, site.compiled.id, body))
    operator, huge = site.visitor("op"), "9" * 30
    query = f"?page={huge}&days=-1&campaign={huge}&correct={huge}&state=x&q=%00&before={huge}&offset=-1"
    for path in (
        "/",
        "/learning",
        "/metrics",
        *(f"/farms/hill{p}" for p in ("", "/records", "/audit", "/audit.csv")),
    ):
        assert operator.get(path + query).status == 200, path
    for period in (
        "from=soon",
        "from=2026-02-02&to=2026-01-01",
        "to=0001-01-01",
        "from=2099-01-01&to=2099-01-02",
    ):
        assert operator.get(f"/farms/hill/audit?{period}").status == 400
    assert operator.post(f"/farms/hill/alerts/{huge}").status == 404
    assert operator.post("/learning", action="pin", model=huge).status == 400
    assert operator.post("/learning", action="roll-back", model=3).status == 400
