"""Readings that arrive on a UART."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from byre_node.kernels.readings import BREACHED, FAULTY
from byre_node.station.uart import parse_time

LINES = "alarm_pin = 25\n[lines]\nrx = 4\ntx = 5\n"
NOW = 1772430000000  # 2026-03-02 05:40 UTC


def hear(wired, *bursts, **options):
    body = f"""
        station.set_time(NOW)
        for burst in {bursts!r}:
            await rig.send(burst)
            await rig.wait(5)
        rig.report([rig.taken, rig.alerts, station.health(), rig.machine.levels[25]])
    """
    return wired(LINES, body, **options)[0]


@given(st.datetimes(datetime(2020, 1, 2), datetime(2099, 12, 30)), st.integers(-720, 840))
def test_every_way_to_write_a_time(moment, minutes):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    seconds, local = int(moment.timestamp()), moment.astimezone(timezone(timedelta(minutes=minutes)))
    texts = (
        local.isoformat(),
        f"{local:%Y-%m-%d %H:%M:%S.25%z}",
        f"{moment:%FT%TZ}",
        f"{seconds}",
        f"{seconds}000",
    )
    assert {parse_time(text) for text in texts} == {seconds * 1000}


@pytest.mark.parametrize("target", ["unix", pytest.param("qemu", marks=pytest.mark.board)])
def test_lines_as_devices_write_them(wired, target):
    text = (
        "cow=1,body_temp_c=38.6,battery=3.1,time=2026-03-02T05:39:07Z\r\n"
        "COW = Ñ2 ; Milk_pH = 6,7 ; time=2026-03-02 06:39+01:00;\r"
        "cow=3,treatment=Penicillin,time=1772429941\n\n"
        "nh3_ppm=7*0D\n"
    )
    taken, _, health, _ = hear(wired, text, target=target)
    found = {
        name: (time_ms, {key: round(value, 1) for key, value in values.items()})
        for name, time_ms, values in taken
    }
    assert found["1"] == (NOW - 53000, {"body_temp_c": 38.6})
    assert found["Ñ2"] == (NOW - 60000, {"milk_ph": 6.7})
    assert found["3"] == (NOW - 59000, {"withdrawal_h": 72})
    assert found[""][1] == {"nh3_ppm": 7} and 0 <= found[""][0] - NOW < 2000
    assert not health["lines_refused"]


def test_bad_lines_are_refused_and_the_next_is_taken(wired):
    bad = [
        b"cow=1,milk_ph=6,7",
        b"cow=1,milk_ph=6.7,time=2026-03-02 05:00",
        b"cow=1,milk_ph=6.7,time=2026-02-30T05:00Z",
        b"cow=1,milk_ph=6.7,time=0",
        b"cow=1,milk_ph=6.7,time=99999999999999999999",
        b"cow=1,milk_ph=6.7,time=-",
        b"milk_ph=6.7",
        b"cow=" + b"9" * 101 + b",milk_ph=6.7",
        b"cow=1,colour=red",
        b"nh3_ppm=8*0D",
        b"\xff\xfe\0=\x80",
        b"cow=1," * 400 + b"milk_ph=6.7",
    ]
    taken, _, health, _ = hear(wired, b"\n".join([*bad, b"cow=2,milk_ph=nan,body_temp_c=38\n"]))
    assert health["lines_refused"] == len(bad)
    assert [(name, values["milk_ph"]) for name, _, values in taken] == [("2", None)]


def test_a_line_cut_by_an_overrun_is_not_joined_to_another(wired):
    body = """
        station.set_time(NOW)
        await rig.wait(1)
        rig.machine.uarts[4].arrive(b"\\n" * 4078 + b"cow=1,body_temp_c=38.1\\ncow=2,body_temp_c=")
        await rig.send("41\\ncow=3,body_temp_c=38.2\\n")
        await rig.wait(5)
        rig.report(rig.taken)
    """
    assert [name for name, _, _ in wired(LINES, body)[0]] == ["3"]


def test_a_late_breach_alerts_only_if_nothing_since_has_cleared_her(wired):
    old = f"time={NOW - 6 * 3600000}\n"
    text = f"cow=1,body_temp_c=38.5\ncow=1,body_temp_c=40.4,{old}"
    text += f"cow=2,body_temp_c=41,time={NOW - 3 * 86400000}\n"
    _, alerts, _, alarm = hear(wired, text)
    assert not alerts and not alarm
    _, alerts, _, alarm = hear(wired, f"cow=3,milk_ph=6.6\ncow=3,body_temp_c=40.4,{old}")
    assert alerts == [["3", NOW - 6 * 3600000, BREACHED, "body_temp_c"]] and alarm


@pytest.mark.parametrize(("hours_ago", "sounds"), [(70, True), (74, False)])
def test_a_node_with_no_link_sounds_for_a_treatment_that_is_running(wired, hours_ago, sounds):
    text = f"cow=1,milk_ph=6.6\ncow=2,treatment=penicillin,time={NOW - hours_ago * 3600000}\n"
    assert bool(hear(wired, text)[3]) == sounds


def test_nothing_enters_from_the_future(wired):
    text = f"cow=1,milk_ph=6.6,time={NOW + 3600000}\ncow=2,milk_ph=6.6,time={NOW + 90000}\n"
    taken, _, health, _ = hear(wired, text)
    assert [name for name, _, _ in taken] == ["2"] and taken[0][1] < NOW + 2000
    assert health["readings_future"] == 1


def test_an_animals_lines_of_one_tick_make_one_reading(wired):
    tick = "".join(
        f"cow={n},{field},time={NOW}\n" for n in range(30) for field in ("milk_ph=6.7", "body_temp_c=38")
    )
    taken, *_ = hear(wired, tick)
    assert [name for name, _, _ in taken] == [*map(str, range(30))]
    assert all(values.keys() == {"milk_ph", "body_temp_c"} for _, _, values in taken)


def test_a_fever_ends_though_its_channel_always_comes_second(wired):
    ticks = [
        "".join(f"cow={n},{field},time={NOW - 300000 * (14 - slot)}\n" for field in fields for n in (1, 2))
        for slot in range(14)
        for fields in [("milk_ph=6.7", f"body_temp_c={38.1 + slot / 50 if slot else 41}")]
    ]
    _, alerts, *_ = hear(wired, *ticks)
    assert [kind for name, _, kind, _ in alerts if name == "1"] == [BREACHED, BREACHED + 1]


def test_what_a_sender_adds_on_waking_costs_no_line(wired):
    taken, _, health, _ = hear(wired, b"\0cow=1,milk_ph=6.6\n\0\0\xffcow=2,milk_ph=6.6\0\n\0nh3_ppm=7*0D \n")
    assert [name for name, _, _ in taken] == ["1", "2", ""] and not health["lines_refused"]


def test_a_value_that_was_not_measured_is_no_fault(wired):
    text = "".join(
        f"cow={n},milk_ph={word},body_temp_c=38.5\n" for n, word in enumerate(("NA", "n/a", "null", "-"))
    )
    taken, alerts, *_ = hear(wired, text, "cow=9,milk_ph=Err\n")
    assert [list(values) for _, _, values in taken[:4]] == [["body_temp_c"]] * 4
    assert [(name, kind) for name, _, kind, _ in alerts] == [("9", FAULTY)]


def test_lines_that_come_too_fast_wait_on_flash_and_keep_their_order(wired):
    body = """
        station.set_time(NOW)
        await rig.wait(1)
        for first in range(0, 450, 150):
            lines = ["cow=%d,milk_ph=6.6\\n" % (n % 200) for n in range(first, first + 150)]
            rig.machine.uarts[4].arrive("".join(lines).encode())
            await rig.wait(0.25)
        rig.report(len(rig.taken))
        await rig.wait(5)
        rig.report([[name for name, _, _ in rig.taken], station.intake.storage.size("inbox1")])
    """
    assert wired(LINES, body) == [0, [[str(n % 200) for n in range(450)], 0]]
