from pathlib import Path

import pytest

from byre.errors import ByreError
from byre.site import parts
from byre.site.files import read_toml
from byre.site.wiring import Wiring, station_settings
from byre.task import compile_task, load_task
from byre_node import drivers


def wiring(tmp_path, *sensors):
    path = tmp_path / "node.toml"
    path.write_text("[i2c]\nsda = 21\nscl = 22\n" + "".join(f"[[sensor]]\n{each}\n" for each in sensors))
    return read_toml(path, Wiring)


def test_every_part_has_a_driver():
    assert set(parts.names()) < {path.stem for path in Path(drivers.__file__).parent.glob("*.py")}


@pytest.mark.parametrize(
    ("keys", "celsius"), [("", 37), ("temperature_c = 4", 4), ('channel = "nh3_ppm"', 25)]
)
def test_ph_is_corrected_for_the_temperature_of_milk(tmp_path, keys, celsius):
    wired = wiring(tmp_path, f'part = "ezo_ph"\nanimal = 7\n{keys}')
    [sensor] = station_settings(wired, compile_task(load_task("dairy-risk")))["sensors"]
    assert (sensor["temperature_c"], sensor["address"], sensor["animal"] in ("7", "")) == (
        celsius,
        0x63,
        True,
    )


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        ("pin = 4", r"sensor\.1: it needs a `part`"),
        ('part = "base"', "there is no part 'base'; use analogue, "),
        ('part = "ze03"\nrx = 16', "ze03 needs `tx`"),
        ('part = "sht3x"\npin = 4', "sht3x takes no `pin`"),
        ('part = "sht3x"\naddress = 0x10', "can't be at 0x10"),
        ('part = "ds18b20"\npin = -1', r"sensor\.1\.pin: "),
    ],
)
def test_a_bad_section_is_named(tmp_path, sensor, message):
    with pytest.raises(ByreError, match=message):
        wiring(tmp_path, sensor)


def test_thermometers_share_a_wire_only_if_each_has_its_rom(tmp_path):
    plain = 'part = "ds18b20"\npin = 18'
    first, second = (f'{plain}\nrom = "28{digit * 14}"' for digit in "12")
    assert [pin for _, pin, _ in wiring(tmp_path, first, second).pins()] == [21, 22, 18]
    with pytest.raises(ByreError, match="both on pin 18"):
        wiring(tmp_path, first, plain)
