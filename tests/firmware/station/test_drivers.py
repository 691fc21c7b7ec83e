"""Each driver, on MicroPython, against a model of its part."""

import tomllib

import pytest

from byre.site.wiring import Wiring
from byre.task import compile_task, load_task
from byre_emulation.parts import farm_script
from byre_emulation.simulator import Fever, simulate
from byre_node.kernels.readings import BREACHED, FAULTY, STUCK

BUS = "alarm_pin = 25\n[i2c]\nsda = 21\nscl = 22\n"
# For each part: its wiring, its channel, what it is exposed to, and what that should read as.
PARTS = {
    "ds18b20": ('pin = 18\nanimal = "7"', "body_temp_c", 38.5625, 38.5625),
    "lis3dh": ('animal = "7"', "activity_g", 0.4, 0.4),
    "mpu6050": ('animal = "7"', "activity_g", 0.4, 0.4),
    "ezo_ph": ('animal = "7"', "milk_ph", 6.68, 6.68),
    "ze03": ("rx = 16\ntx = 17", "nh3_ppm", 12, 12),
    "sht3x": ("", "humidity_pct", 63.2, 63.2),
    "analogue": (
        'pin = 34\nchannel = "nh3_ppm"\npoints = [[2000, 60], [400, 0], [1200, 20]]',
        "nh3_ppm",
        1000,
        15,
    ),
}
TARGETS = ["unix", pytest.param("qemu", marks=pytest.mark.board)]


def sensor(part):
    return f'[[sensor]]\npart = "{part}"\n{PARTS[part][0]}\n'


def two_ticks(wired, part, first, **options):
    """The part misbehaves as `first` says, and is then sound."""
    body = f"""
        station.set_time(NOW)
        part = rig.parts[0]
        part.value = {PARTS[part][2]}
        {first}
        await rig.wait(200)
        rig.report([rig.machine.levels[25], station.faults])
        part.value, part.fault = {PARTS[part][2]}, ""
        await rig.wait(200)
        rig.report([rig.taken, rig.alerts, station.faults])
    """
    return wired(BUS + sensor(part), body, **options)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("part", PARTS)
def test_a_reading_is_right_and_on_time(wired, part, target):
    _, (taken, alerts, faults) = two_ticks(wired, part, "pass", target=target)
    _, channel, _, expected = PARTS[part]
    assert [values for _, _, values in taken] == [{channel: pytest.approx(expected, abs=0.005)}] * 2
    assert [time_ms for _, time_ms, _ in taken] == [1772430000000, 1772430300000]
    assert not alerts and not faults


@pytest.mark.parametrize(
    ("part", "trouble", "cause"),
    [
        *[(part, "part.value = None", "no answer") for part in PARTS if part != "analogue"],
        ("analogue", "part.value = None", "voltage"),
        ("ds18b20", "part.fault = 'power'", "lost power"),
        ("ds18b20", "part.fault = 'zeros'", "all zeros"),
        ("ds18b20", "part.fault = 'checksum'", "CRC"),
        ("ds18b20", "part.value = 85", "out of range"),
        ("ze03", "part.fault = 'zeros'", "no answer"),
        ("ze03", "part.fault = 'checksum'", "checksum"),
        ("ze03", "part.value = 500", "out of range"),
        ("sht3x", "part.fault = 'zeros'", "checksum"),
        ("sht3x", "part.fault = 'checksum'", "checksum"),
        ("ezo_ph", "part.fault = 'zeros'", "code 0"),
        ("lis3dh", "part.fault = 'stuck'", "the same"),
        ("mpu6050", "part.identity = 0x12; rig.machine.wired['i2c', 0x68] = part", "not an MPU6050"),
    ],
)
def test_a_failure_is_a_sensor_alert_and_never_a_value(wired, part, trouble, cause):
    (alarm, faults), (taken, alerts, _) = two_ticks(wired, part, trouble)
    assert cause in faults[f"sensor 1 ({part})"]
    assert taken[0][2] == {PARTS[part][1]: None}
    assert alerts[0][2:] == [FAULTY, PARTS[part][1]]
    assert not alarm and BREACHED not in [kind for _, _, kind, _ in alerts]
    if "identity" not in trouble:
        assert taken[1][2] == {PARTS[part][1]: pytest.approx(PARTS[part][3], abs=0.005)}


@pytest.mark.parametrize("identity", [0x70, 0x98])
def test_an_mpu6050_clone(wired, identity):
    _, (taken, _, _) = two_ticks(wired, "mpu6050", f"part.identity = {identity}")
    assert taken[0][2] == {"activity_g": pytest.approx(0.4, abs=0.005)}


@pytest.mark.parametrize("part", ["lis3dh", "mpu6050"])
def test_a_burst_is_taken_again_after_a_stall_and_feeds_the_spectrum(wired, part):
    stall = "await rig.wait(1); rig.timeline.now_ms += 9000"
    _, (taken, alerts, _) = two_ticks(wired, part, stall, task="dairy-risk-paper")
    values = taken[0][2]
    assert values["rhythm"] == pytest.approx(3.125, abs=0.01)
    assert values["tilt_z"] == pytest.approx(1, abs=0.01)
    assert values["activity_g"] == pytest.approx(0.4, abs=0.01)
    assert not alerts


def test_a_stuck_thermometer(wired):
    body = """
        station.set_time(NOW)
        rig.parts[0].value = 38.5
        await rig.wait(3.1 * 3600)
        rig.report(rig.alerts)
    """
    assert [alert[2:] for alert in wired(sensor("ds18b20"), body)[0]] == [[STUCK, "body_temp_c"]]


def test_thermometers_share_a_wire(wired):
    wiring = "".join(
        f'[[sensor]]\npart = "ds18b20"\npin = 18\nanimal = {n}\nrom = "28{n:014}"\n' for n in (1, 2)
    )
    body = """
        station.set_time(NOW)
        rig.parts[0].value, rig.parts[1].value = 38, 39
        await rig.wait(30)
        rig.report(rig.taken)
    """
    assert [(name, round(values["body_temp_c"])) for name, _, values in wired(wiring, body)[0]] == [
        ("1", 38),
        ("2", 39),
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_the_simulated_farm_feeds_a_node_through_its_drivers(wired, target):
    rows = simulate(farms=1, cows=3, days=2, faults=False, scripts=[Fever("farm-01", "1001", at=1)]).readings
    feverish = rows[(rows.cow == "1001") & (rows.body_temp_c > 39.6)].time.iloc[0]
    rows = rows[rows.time.isin(sorted(set(rows.time[rows.time <= feverish]))[-12:])]
    text = BUS + "[lines]\nrx = 4\ntx = 5\n" + "".join(map(sensor, ("ds18b20", "lis3dh", "ezo_ph", "ze03")))
    text = text.replace('"7"', '"1001"')
    script = farm_script(
        compile_task(load_task("dairy-risk")), Wiring.model_validate(tomllib.loads(text)), rows
    )
    body = "await rig.play()\nrig.report([rig.taken, rig.alerts, rig.machine.levels[25]])"
    ((taken, alerts, alarm),) = wired(text, body, target=target, files={"farm": script})

    seen = {}
    for name, time_ms, values in taken:
        seen.setdefault((name, time_ms // 300000), {}).update(values)
    for row in rows.itertuples():
        slot = int(row.time.timestamp()) // 300
        for channel, resolution in (("body_temp_c", 0.04), ("activity_g", 0.01), ("milk_ph", 0.002)):
            assert seen[row.cow, slot][channel] == pytest.approx(getattr(row, channel), abs=resolution)
        assert seen["", slot]["nh3_ppm"] == pytest.approx(row.nh3_ppm, abs=0.51)
    assert ["1001", BREACHED, "body_temp_c"] in [[name, kind, channel] for name, _, kind, channel in alerts]
    assert alarm
