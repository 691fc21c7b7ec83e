"""Time and Wi-Fi. In every scenario the ticks wrap 30 s after boot."""

from types import SimpleNamespace

import pytest

from byre_node.drivers import ds3231
from byre_node.kernels.readings import BREACHED

NOW = 1772430000000
NODE = 'alarm_pin = 25\nled_pin = 2\n[lines]\nrx = 4\ntx = 5\n[[sensor]]\npart = "ze03"\nrx = 16\ntx = 17\n'
BATTERY = 'clock = "ds3231"\n[i2c]\nsda = 21\nscl = 22\n'
TARGETS = ["unix", pytest.param("qemu", marks=pytest.mark.board)]


@pytest.mark.parametrize("target", TARGETS)
def test_with_no_clock_the_farm_is_warned_and_no_time_is_invented(wired, target):
    body = """
        rig.parts[0].value = 40
        await rig.wait(100)
        rig.report([rig.machine.levels[25], rig.taken])
        rig.parts[0].value = 5
        await rig.wait(600)
        alarm = rig.machine.levels[25]
        station.set_time(NOW)
        await rig.wait(5)
        rig.report([alarm, rig.alerts])
    """
    before, (alarm, alerts) = wired(NODE, body, target=target)
    assert before == [1, []]
    assert not alarm
    assert alerts[0] == ["", NOW - 699000, BREACHED, "nh3_ppm"]


def test_after_a_power_cut_only_readings_with_their_own_time_are_kept(wired):
    wired(NODE, 'await rig.send("cow=1,milk_ph=6.6\\ncow=2,milk_ph=6.6,time=%d\\n" % NOW)\nawait rig.wait(9)')
    body = """
        station.set_time(NOW + 86400000)
        await rig.wait(9)
        rig.report([rig.taken, station.intake.lost])
    """
    ((taken, lost),) = wired(NODE, body)
    assert [(name, time_ms) for name, time_ms, _ in taken if name] == [("2", NOW)]
    assert lost == 2  # cow 1, and the first boot's ammonia


def test_a_long_wait_for_the_clock_keeps_room_for_breaches(wired):
    body = """
        await rig.send("cow=1,body_temp_c=38\\n" * 1200 + "cow=2,body_temp_c=41\\n")
        station.set_time(NOW)
        await rig.wait(9)
        rig.report([rig.alerts, station.intake.lost])
    """
    ((alerts, lost),) = wired(NODE, body)
    assert lost and ["2", BREACHED] in [[name, kind] for name, _, kind, _ in alerts]


def test_a_clock_that_was_ahead_does_not_make_every_reading_late(wired):
    body = """
        from struct import unpack_from
        for time_ms in (NOW + 365 * 86400000, NOW):
            station.set_time(time_ms)
            await rig.wait(10)
            await rig.send("cow=1,milk_ph=6.6\\n")
            await rig.wait(10)
        herd = station.node.pipeline.herd
        rig.report([unpack_from("<q", state)[0] for state in (herd.barn, herd.state(0))])
    """
    assert all(0 <= time_ms - NOW < 20000 for time_ms in wired(NODE, body)[0])


def test_small_steps_neither_repeat_nor_skip_a_tick(wired):
    body = """
        station.set_time(NOW)
        for step_ms in (0, -2000, 2000, 0):
            await rig.wait(300.5)
            station.set_time(station.clock.now_ms() + step_ms)
        await rig.wait(9)
        rig.report([round((time_ms - NOW) / 300000) for _, time_ms, _ in rig.taken])
    """
    assert wired(NODE, body) == [[0, 1, 2, 3, 4]]


@pytest.mark.parametrize("target", TARGETS)
def test_the_battery_clock_is_trusted_only_once_it_is_set(wired, target):
    body = """
        rig.report([station.clock.now_ms(), station.faults["clock"]])
        station.set_time(NOW + 7000)
        rig.report(list(rig.battery_clock.registers[:7]))
        station.clock.boot_ms = None
        rebooted = type(station)(station.node, station.link, station.remote.settings)
        rig.report(rebooted.clock.now_ms())
    """
    (unknown, fault), registers, known = wired(BATTERY, body, target=target)
    assert unknown is None and "lost the time" in fault
    assert registers == [0x07, 0x40, 0x05, 1, 0x02, 0x03, 0x26]
    assert known == NOW + 7000


@pytest.mark.parametrize(("hour", "month"), [(0x17, 0x83), (0x65, 0x03)])
def test_the_battery_clock_is_read_with_its_century_bit_set_or_in_twelve_hours(hour, month):
    registers = bytes([0x07, 0x40, hour, 1, 0x02, month, 0x26]) + bytes(9)
    bus = SimpleNamespace(readfrom_mem=lambda *_: registers)
    assert ds3231.read_time(bus) == NOW // 1000 + 12 * 3600 + 7


def test_the_led_tells_a_fault_from_a_lost_link(wired):
    body = """
        for value in (None, 5):
            rig.parts[0].value, flashes = value, 0
            await rig.wait(310)
            for _ in range(16):
                await rig.wait(0.25)
                flashes += rig.machine.levels[2]
            rig.report(flashes)
    """
    assert wired(NODE, body) == [3, 2]


def test_wifi_recovers_and_ntp_gives_the_time(wired):
    body = """
        board, air = station.node.board, rig.frozen
        air.access_points["barn"] = "changed!"
        await rig.wait(68)  # it has tried both, and the second is not there
        rig.report([board.wifi_state(), air.WLAN.wanted])
        air.access_points["spare"], air.ntp["seconds"] = "password2", NOW // 1000
        await rig.wait(90)
        try:
            await board.open_stream("127.0.0.1", 0)
        except OSError:
            pass
        rig.report([board.wifi_state(), station.clock.now_ms() - NOW, rig.machine.RTC.shown[:3]])
        air.WLAN.wedged = True
        await rig.wait(10)
        rig.report(board.wifi_state())
        await rig.wait(300)
        rig.report(board.wifi_state())
    """
    networks = [["barn", "password1"], ["spare", "password2"]]
    settings = {"board": "esp32", "wifi": networks, "host": "127.0.0.1", "flashed_s": 1700000000}
    refused, (joined, since_ms, system_date), wedged, again = wired("", body, **settings)
    assert refused == ["wrong password", None]  # and between tries the radio is not searching
    assert joined == again == "joined, at -60 dBm" != wedged
    assert 0 < since_ms < 90000 and system_date == [2026, 3, 2]
