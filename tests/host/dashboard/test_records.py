import struct
from array import array
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from byre.coordinator.events import pack_subject
from byre_node import frames
from byre_node.kernels.readings import LAST, PERIODS, RULE
from byre_node.net.link import Link
from byre_node.net.messenger import Messenger
from support import wait_until
from support.rig import Farm
from support.served import serving


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def penicillin_h(compiled):
    return compiled.channels["withdrawal_h"].lookup["penicillin"]


def deliver(site, farm):
    """Pass each record that waits to the firmware's own link, and send back its receipt."""
    link = Link(farm.node.board, {"node": "n1", "host": "", "port": 0})
    Messenger(farm.node, link, dict, False)
    while site.rows("SELECT 1 FROM records WHERE NOT delivered"):
        site.down.clear()
        frame = wait_until(lambda: [frame for _, frame in site.down if frame.kind == frames.RECORD])[-1]
        link.receive(b"", bytes(frame.body.obj))
        site.send("n1", "alerts", frames.encode(frames.RECEIPT, site.compiled.id, model=frame.checksum))


def held(farm, cow, channel, word=LAST):
    herd, index = farm.node.pipeline.herd, list(farm.compiled.channels).index(channel)
    level = herd.state(herd.find(pack_subject(cow)))[farm.node.task.animal_rules[index * RULE] + word]
    return round(farm.compiled.channels[channel].value(level)) if word == LAST else level


@pytest.fixture
def farm(dairy, tmp_path):
    (tmp_path / "flash").mkdir()
    return Farm(dairy, tmp_path / "flash")


def test_a_record_outlasts_a_restart_and_is_undelivered_until_receipted(dairy, broker, tmp_path, farm):
    with serving(dairy, broker, tmp_path) as site:
        page = site.visitor("op").post("/farms/hill/records", what="diagnosis=1", animal="c1")
        assert "Undelivered" in page.text
    with serving(dairy, broker, tmp_path) as site:
        site.send("n1", "alerts", frames.encode(frames.RECEIPT, dairy.id, model=1))  # of something else
        assert "Undelivered" in site.visitor("op").get("/farms/hill/records").text
        deliver(site, farm)
        assert "Undelivered" not in site.visitor("op").get("/farms/hill/records").text
    assert farm.node.labels.outcomes()[2::3] == array("I", [1])


def test_correcting_an_outcome_takes_the_wrong_one_off_the_node(site, farm):
    operator, case = site.visitor("op"), {"channel": "diagnosis", "value": 1, "time": ago(hours=3)}
    wrong = operator.api("/farms/hill/records", case | {"animal": "c1"})["id"]
    assert operator.api("/farms/hill/records", case | {"animal": "c1"}) == {"id": None}
    deliver(site, farm)
    before = farm.node.labels.outcomes()
    right = operator.api("/farms/hill/records", case | {"animal": "c2", "corrects": wrong})["id"]
    operator.api("/farms/hill/records", case | {"animal": "c3", "corrects": wrong}, status=400)
    deliver(site, farm)
    after = farm.node.labels.outcomes()
    assert len(after) == 3 and after[0] != before[0] and after[1:] == before[1:]
    operator.post("/farms/hill/records", corrects=right, withdraw="")
    deliver(site, farm)
    assert not farm.node.labels.outcomes()


def test_a_node_ages_a_slow_value_from_its_own_time_and_sounds_for_a_treatment(site, farm):
    operator, sounded = site.visitor("op"), []
    farm.node.alerts.keeper = SimpleNamespace(on_alert=sounded.append)
    blank = array("H", [65535] * len(farm.compiled.channels))
    farm.node.pipeline.take(pack_subject("c1"), site.now_ms(), blank)

    def record(channel, value, **more):
        made = operator.api(
            "/farms/hill/records", {"animal": "C1", "channel": channel, "value": value} | more
        )
        deliver(site, farm)
        return made["id"]

    newer = record("somatic_cells", 150, time=ago(days=1))
    record("somatic_cells", 900, time=ago(days=9))
    assert held(farm, "c1", "somatic_cells") == 150
    record("somatic_cells", None, corrects=newer)
    assert held(farm, "c1", "somatic_cells") == 900 and not sounded
    treated = record("withdrawal_h", "Penicillin", time=ago(days=2))
    assert held(farm, "c1", "withdrawal_h") == penicillin_h(site.compiled) - 48 and sounded
    record("withdrawal_h", 50, time=ago(days=2), corrects=treated)
    assert held(farm, "c1", "withdrawal_h") == 50 - 48
    assert farm.node.pipeline.herd.count == 1 and not farm.alerts()


def test_a_calving_restarts_her_baseline_alone(site, farm):
    for slot in range(300):
        for cow in ("c1", "c2"):
            values = array("H", [16000 + slot % 7] * 3 + [65535] * (len(farm.compiled.channels) - 3))
            farm.node.pipeline.take(
                pack_subject(cow), site.now_ms() // 1000 * 1000 + (slot - 300) * 300_000, values
            )
    operator = site.visitor("op")
    for cow, time in (("c1", ""), ("c2", ago(days=90))):
        operator.api("/farms/hill/records", {"animal": cow, "channel": "calving", "value": 1, "time": time})
    assert held(farm, "c1", "body_temp_c", PERIODS) == 1
    deliver(site, farm)
    assert [held(farm, cow, "body_temp_c", PERIODS) for cow in ("c1", "c2")] == [0, 1]


@pytest.mark.parametrize(
    "content",
    [
        b"cow,time,diagnosis,body_condition,treatment\n"
        b"c1,2026-07-13 08:00,1,,Penicillin\nc2,2026-07-14 09:30,,2.75,\n",
        "Herd export\n\nTag;Date;Diagnosis;Body condition score;Treatment\r\n"
        "c2;14/07/2026 09:30;--;2,75;\r\nc1;13/07/2026 08:00;yes;NA;penicillin\r\n".encode("utf-16"),
    ],
)
def test_a_file_as_people_save_it_is_taken_once(dairy, broker, tmp_path, content):
    summer_ms = int(datetime(2026, 7, 13, 7, tzinfo=UTC).timestamp() * 1000)  # 08:00 in Dublin
    with serving(dairy, broker, tmp_path) as site:
        site.ahead_ms = summer_ms + 10 * 86_400_000 - site.now_ms()
        operator = site.visitor("op")
        site.score("n1", "c1", 0)
        page = operator.upload("/farms/hill/records/file", content).text
        assert "3 records taken" in page and "Never scored on this farm: c2." in page
        assert "3 were recorded already" in operator.upload("/farms/hill/records/file", content).text
        assert site.rows("SELECT subject, channel, value, time_ms FROM records") == [
            ("c1", "diagnosis", 1, summer_ms),
            ("c1", "withdrawal_h", penicillin_h(dairy), summer_ms),
            ("c2", "body_condition", 2.75, summer_ms + 91_800_000),
        ]


def test_bad_records_are_refused_whole_with_the_cause(site):
    operator, head = site.visitor("op"), b"farm,cow,time,body_condition\nhill,c1,2025-01-13,3\n"
    for row, cause in (
        (
            b"hill,c2,2025-01-13,30",
            "line 3, column &#39;body_condition&#39;: Body condition score must be from 1 to 5",
        ),
        (b"vale,c2,2025-01-13,3", "this page is for"),
        (b"hill,,2025-01-13,3", "give her tag"),
        (b"hill,c2,2091-01-13,3", "in the future"),
        (b"hill,c1,2025-01-13,4", "another value"),
    ):
        page = operator.upload("/farms/hill/records/file", head + row)
        assert page.status == 400 and cause in page.text and "byre-upload" not in page.text
    assert operator.upload("/farms/hill/records/file", struct.pack("<8d", *range(8))).status == 400
    for fields in (
        {"value": "nan"},
        {"value": ""},
        {"time": "x"},
        {"what": "body_temp_c"},
        {"note": "n" * 501},
    ):
        page = operator.post(
            "/farms/hill/records", **{"what": "water_l", "value": 70, "animal": "kept"} | fields
        )
        assert page.status == 400 and 'value="kept"' in page.text
    assert not site.rows("SELECT 1 FROM records")
