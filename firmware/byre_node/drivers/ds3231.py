"""DS3231 battery clock on I2C, kept in UTC."""

import time

from byre_node.compat import const
from byre_node.station.clock import EARLIEST_MS, epoch_s, unix_seconds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ADDRESS = const(0x68)
_TWELVE_HOURS = const(0x40)  # in the hour, where another program has set the clock
_AFTERNOON = const(0x20)
_STATUS = const(0x0F)
_STOPPED = const(0x80)  # set until someone sets the time, if the oscillator has ever stopped


def read_time(bus: "Any") -> int:
    """In Unix seconds. A flat battery, or a time that nobody set, raises."""
    registers = bus.readfrom_mem(ADDRESS, 0, _STATUS + 1)
    twelve_hours = registers[2] & _TWELVE_HOURS
    masks = 0x7F, 0x7F, 0x1F if twelve_hours else 0x3F, 0, 0x3F, 0x1F, 0xFF  # no flags, such as the century
    fields = (register & mask for register, mask in zip(registers, masks))
    second, minute, hour, _, day, month, year = ((bcd >> 4) * 10 + (bcd & 15) for bcd in fields)
    if twelve_hours:
        hour = hour % 12 + (12 if registers[2] & _AFTERNOON else 0)
    stopped = registers[_STATUS] & _STOPPED
    unix_s = 0 if stopped else unix_seconds(2000 + year, month, day, hour, minute, second)
    if unix_s < EARLIEST_MS // 1000:
        raise OSError("it has lost the time; if that happens again, change its battery")
    return unix_s


def write_time(bus: "Any", unix_s: int) -> None:
    year, month, day, hour, minute, second, weekday = time.gmtime(unix_s - epoch_s())[:7]
    fields = second, minute, hour, weekday + 1, day, month, year - 2000
    bus.writeto_mem(ADDRESS, 0, bytes(field // 10 << 4 | field % 10 for field in fields))
    bus.writeto_mem(ADDRESS, _STATUS, b"\0")
