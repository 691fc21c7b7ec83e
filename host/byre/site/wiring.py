"""What a node's wiring file may say, and how its parts feed the task's channels."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from byre.coordinator.events import pack_subject, unpack_subject
from byre.errors import ByreError
from byre.task import Compiled
from byre.task.fields import Milliseconds, Section
from byre_node.drivers import ds3231, lis3dh, mpu6050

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

Pin = Annotated[int, Field(strict=True, ge=0)]
Use = Literal["input", "output", "analogue"]


@dataclass(frozen=True)
class _Part:
    channel: str | None  # what it feeds unless told
    needs: tuple[str, ...] = ()
    may_have: tuple[str, ...] = ()
    addresses: tuple[int, ...] = ()  # on the I2C bus; the first is the usual one


PARTS = {
    "ds18b20": _Part("body_temp_c", ("pin",), ("rom",)),
    "lis3dh": _Part("activity_g", addresses=(0x18, 0x19)),
    "mpu6050": _Part("activity_g", addresses=(0x68, 0x69)),
    "ezo_ph": _Part("milk_ph", may_have=("temperature_c",), addresses=(0x63, *range(8, 0x78))),
    "ze03": _Part("nh3_ppm", ("rx", "tx")),
    "sht3x": _Part("humidity_pct", may_have=("temperature_channel",), addresses=(0x44, 0x45)),
    "analogue": _Part(None, ("pin", "points", "channel"), ("valid_mv",)),
}
_RATES_HZ = {"lis3dh": lis3dh.RATES_HZ, "mpu6050": mpu6050.RATES_HZ}


class Sensor(Section):
    part: str
    channel: str | None = None
    animal: str | int | None = None
    pin: Pin | None = None
    rx: Pin | None = None
    tx: Pin | None = None
    address: int | None = None
    rom: str | None = Field(default=None, pattern="^28[0-9a-fA-F]{14}$")
    temperature_c: float | None = Field(default=None, ge=0, le=100)
    temperature_channel: str | None = None
    points: tuple[tuple[float, float], ...] | None = Field(default=None, min_length=2, max_length=16)
    valid_mv: tuple[int, int] | None = None

    @property
    def channels(self) -> list[str]:
        """In the order of its driver's values."""
        return list(filter(None, (self.channel or PARTS[self.part].channel, self.temperature_channel)))

    @property
    def bus_address(self) -> int | None:
        addresses = PARTS[self.part].addresses
        return (self.address or addresses[0]) if addresses else None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (part := PARTS.get(self.part)) is None:
            raise ValueError(f"there is no part {self.part!r}; use {', '.join(PARTS)}")
        allowed = {
            "part",
            "channel",
            "animal",
            *part.needs,
            *part.may_have,
            *["address"] * bool(part.addresses),
        }
        if lacking := set(part.needs) - self.model_fields_set:
            raise ValueError(f"{self.part} needs `{min(lacking)}`; add it")
        if extra := self.model_fields_set - allowed:
            raise ValueError(f"{self.part} takes no `{min(extra)}`; remove it")
        if self.address is not None and self.address not in part.addresses:
            raise ValueError(
                f"{self.part} can't be at {self.address:#x}; it is usually at {part.addresses[0]:#x}"
            )
        if self.points and len({millivolts for millivolts, _ in self.points}) < len(self.points):
            raise ValueError("two `points` have the same millivolts; each is [millivolts, value]")
        return self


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
        wires = set()
        for number, sensor in enumerate(self.sensor, 1):
            if sensor.rom and sensor.pin in wires:
                continue
            wires.add(sensor.pin if sensor.rom else None)
            uses: dict[str, Use] = {"rx": "input", "tx": "output"}
            uses["pin"] = "analogue" if sensor.part == "analogue" else "output"
            for key, use in uses.items():
                if (pin := getattr(sensor, key)) is not None:
                    yield f"sensor.{number}.{key}", pin, use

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
        at, rates = f"{place}, sensor.{number}", _RATES_HZ.get(sensor.part)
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
    lines = wiring.lines and {"uart": next(uarts), **wiring.lines.model_dump(), **_columns(compiled)}
    for number, sensor in enumerate(wiring.sensor, 1):
        own = sensor.model_dump(exclude={"channel", "temperature_channel"}, exclude_none=True)
        own["name"] = f"sensor {number} ({sensor.part})"
        own["channels"] = [names.index(name) for name in sensor.channels]
        is_barn = all(compiled.channels[name].scope == "barn" for name in sensor.channels)
        own["animal"] = "" if is_barn else unpack_subject(pack_subject(_animal(sensor, compiled)))
        own |= {"address": sensor.bus_address} if sensor.bus_address else {}
        own |= {"uart": next(uarts)} if sensor.rx is not None else {}
        own |= {"points": sorted(sensor.points)} if sensor.points else {}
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
