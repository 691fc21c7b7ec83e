"""What a node's wiring file may say, and how its parts feed the task's channels."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from byre.coordinator.events import pack_subject, unpack_subject
from byre.errors import ByreError
from byre.site.parts import read_sensor
from byre.site.parts.base import BaseSensor, Pin, Use
from byre.task import Compiled
from byre.task.fields import Milliseconds, Section
from byre_node.drivers import ds3231

TEMPLATE = """\
# What is wired to this node. Numbers are GPIO numbers.
# docs/reference/hardware.md has the parts and pins for each chip.
# After a change, run `byre flash` again: the node keeps its history.

# alarm_pin = 25  # high while a limit is passed, and for `alarm_for` after any limit or risk alert
# alarm_for = "10min"
# led_pin = 2
# clock = "ds3231"  # on the I2C bus; keeps the time through a power cut

# Each animal's readings, as lines from a milking system or a collar receiver:
#   cow=214,time=2026-03-01T05:40:00Z,body_temp_c=38.6
[lines]
rx = 4
tx = 5  # leave it unconnected
baud = 9600

# [i2c]
# sda = 21
# scl = 22

# [[sensor]]
# part = "sht3x"  # or ds18b20, lis3dh, mpu6050, ezo_ph, ze03, analogue
# channel = "humidity_pct"

# [[sensor]]
# part = "ds18b20"
# pin = 18
# channel = "body_temp_c"
# animal = "214"
"""


Sensor = Annotated[SerializeAsAny[BaseSensor], BeforeValidator(read_sensor)]


class I2c(Section):
    sda: Pin
    scl: Pin


class Lines(Section):
    rx: Pin
    tx: Pin  # never used, but MicroPython's own choice would be a flash pin on the ESP32
    baud: int = Field(default=9600, ge=300, le=115200)


class Wiring(Section):
    alarm_pin: Pin | None = None
    alarm_for: Milliseconds = Field(default=600_000, ge=1000, le=86_400_000)
    led_pin: Pin | None = None
    clock: Literal["ds3231"] | None = None
    i2c: I2c | None = None
    lines: Lines | None = None
    sensor: tuple[Sensor, ...] = Field(default=(), max_length=32)

    def pins(self) -> Iterator[tuple[str, int, Use]]:
        """Each pin's setting, number and use. Thermometers that share a wire give it once."""
        fixed = {"alarm_pin": self.alarm_pin, "led_pin": self.led_pin}
        fixed |= {"i2c.sda": self.i2c.sda, "i2c.scl": self.i2c.scl} if self.i2c else {}
        yield from ((key, pin, "output") for key, pin in fixed.items() if pin is not None)
        if self.lines:
            yield "lines.rx", self.lines.rx, "input"
            yield "lines.tx", self.lines.tx, "output"
        shared = set()
        for number, sensor in enumerate(self.sensor, 1):
            for key, use in sensor.uses.items():
                pin = getattr(sensor, key)
                if not (sensor.shares_pins and pin in shared):
                    yield f"sensor.{number}.{key}", pin, use
                if sensor.shares_pins:
                    shared.add(pin)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        users: dict[int, str] = {}
        for key, pin, _ in self.pins():
            if users.setdefault(pin, key) != key:
                raise ValueError(f"{users[pin]} and {key} are both on pin {pin}; move one")
        on_bus = [("the clock", ds3231.ADDRESS)] * bool(self.clock)
        on_bus += [(each.part, each.bus_address) for each in self.sensor if each.bus_address]
        holders: dict[int, str] = {}
        for part, address in on_bus:
            if not self.i2c:
                raise ValueError(f"{part} is on the I2C bus; add an [i2c] section with `sda` and `scl`")
            if address in holders:
                raise ValueError(
                    f"{holders[address]} and {part} are both at {address:#x}; give one another `address`"
                )
            holders[address] = part
        return self


def check_channels(wiring: Wiring, compiled: Compiled, place: Path) -> None:
    channels, fed = compiled.named_channels, set()
    if wiring.sensor and not compiled.takes_sensors:
        raise ByreError(
            f"{place}: this task takes no sensors; remove them, and wire its instrument to [lines]."
        )
    burst = compiled.burst_rate_hz
    for number, sensor in enumerate(wiring.sensor, 1):
        at, rates = f"{place}, sensor.{number}", sensor.rates_hz
        if burst and rates and burst not in rates:
            raise ByreError(f"{at}: {sensor.part} can't sample at {burst} Hz; set burst.rate_hz to 25.")
        for name in sensor.channels:
            if name not in channels:
                raise ByreError(
                    f"{at}: the task has no channel {name!r}; set `channel` to one of {', '.join(channels)}."
                )
            animal = _animal(sensor, compiled) if channels[name].scope == "animal" else ""
            if channels[name].scope == "animal" and not animal:
                raise ByreError(f'{at}: {name} belongs to one animal; say which, as in `animal = "214"`.')
            if (animal, name) in fed:
                raise ByreError(f"{at}: an earlier sensor already gives {name}; remove one.")
            fed.add((animal, name))


def _animal(sensor: Sensor, compiled: Compiled) -> str:
    if sensor.animal is None:
        return "" if compiled.table.subject else "herd"
    return str(sensor.animal).strip()


def station_settings(wiring: Wiring, compiled: Compiled) -> dict[str, Any]:
    """The wiring as `byre_node.station` takes it. UART 0 is the console."""
    uarts, names, sensors = itertools.count(1), list(compiled.channels), []
    lines = wiring.lines and {
        "uart": next(uarts),
        "buffer_bytes": compiled.line_buffer_bytes,
        **wiring.lines.model_dump(),
        **_columns(compiled),
    }
    for number, sensor in enumerate(wiring.sensor, 1):
        own = sensor.driver_settings(compiled.channels)
        own["name"] = f"sensor {number} ({sensor.part})"
        own["channels"] = [names.index(name) for name in sensor.channels]
        is_barn = all(compiled.channels[name].scope == "barn" for name in sensor.channels)
        own["animal"] = "" if is_barn else unpack_subject(pack_subject(_animal(sensor, compiled)))
        own |= {"uart": next(uarts)} if sensor.needs_uart else {}
        sensors.append(own)
    fixed = wiring.model_dump(include={"alarm_pin", "led_pin", "clock", "i2c"})
    return fixed | {"alarm_ms": wiring.alarm_for, "lines": lines, "sensors": sensors}


def _columns(compiled: Compiled) -> dict[str, Any]:
    """What a line's fields are called where that is not their channel's name, and the words for values."""
    table, aliases, words = compiled.table, {}, {}
    for name, channel in compiled.named_channels.items():
        if channel.column:
            aliases[channel.column.lower()] = name.lower()
        if channel.lookup:
            words[name.lower()] = {word.lower(): value for word, value in channel.lookup.items()}
    if compiled.target_name:
        labels = compiled.class_names or ("0", "1")
        words[compiled.target_name.lower()] = {word.lower(): value for value, word in enumerate(labels)}
    subject = table.subject and table.subject.lower()
    return {
        "subject": subject,
        "time": (table.time or "time").lower(),
        "aliases": aliases,
        "words": words,
    }
