"""The time, kept from the ticks since boot. It is unknown until a trusted source has given it."""

import time

from byre_node.compat import const, seldom, ticks_diff, ticks_ms

EARLIEST_MS = const(1577836800000)  # 2020: a device that says less has lost its clock


def epoch_s() -> int:
    """The Unix time that this port's `time` module counts from."""
    return 946684800 if time.gmtime(0)[0] == 2000 else 0


@seldom
def unix_seconds(year: int, month: int, day: int, hour: int, minute: int, second: int) -> int:
    """Of a UTC time from 2000 to 2099. `mktime` would depend on the port's epoch and zone."""
    lengths = (31, 28 if year & 3 else 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
    is_date = 2000 <= year < 2100 and 1 <= month <= 12 and 1 <= day <= lengths[month - 1]
    if not (is_date and 0 <= hour < 24 and 0 <= minute < 60 and 0 <= second <= 60):
        raise ValueError("no such time")
    days = (year - 1970) * 365 + (year - 1969) // 4 + sum(lengths[: month - 1]) + day - 1
    return ((days * 24 + hour) * 60 + minute) * 60 + second


class Clock:
    def __init__(self) -> None:
        self._ticks = ticks_ms()
        self._uptime_ms = 0
        self.boot_ms: int | None = None  # the Unix time at which the uptime was 0

    def uptime_ms(self) -> int:
        """Call it at least every six days, as ticks wrap."""
        ticks = ticks_ms()
        self._uptime_ms += ticks_diff(ticks, self._ticks)
        self._ticks = ticks
        return self._uptime_ms

    def now_ms(self) -> "int | None":
        return None if self.boot_ms is None else self.boot_ms + self.uptime_ms()
