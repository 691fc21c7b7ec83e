"""InvenSense MPU6050 accelerometer on I2C, at 8 g; also the clones that are sold under its name."""

import asyncio
from struct import unpack

from byre_node.compat import const, ptr16
from byre_node.drivers.motion import activity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

RATES_HZ = (4, 5, 8, 10, 20, 25, 40, 50)  # those that divide 1 kHz
_DIVIDER = const(0x19)
_FILTER = const(0x1A)
_RANGE = const(0x1C)
_FIFO_SOURCES = const(0x23)
_CONTROL = const(0x6A)
_POWER = const(0x6B)
_FIFO_COUNT = const(0x72)
_FIFO_DATA = const(0x74)
_WHO_AM_I = const(0x75)
_FIFO_BYTES = const(504)  # some clones hold only 512


class _Fifo:
    async def begin(self, bus: "Any", address: int, rate_hz: int) -> None:
        if bus.readfrom_mem(address, _WHO_AM_I, 1)[0] not in (0x68, 0x70, 0x71, 0x72, 0x73, 0x98):
            raise OSError("it is not an MPU6050")
        bus.writeto_mem(address, _POWER, b"\1")
        await asyncio.sleep(0.1)
        for register, value in (
            (_FILTER, 5),  # 10 Hz; any filter also sets the base rate to 1 kHz
            (_DIVIDER, 1000 // rate_hz - 1),
            (_RANGE, 0x10),
            (_FIFO_SOURCES, 0x08),
            (_CONTROL, 0),
            (_CONTROL, 0x04),  # empty the FIFO, which works only while it is off
            (_CONTROL, 0x40),
        ):
            bus.writeto_mem(address, register, bytes((value,)))

    def waiting(self, bus: "Any", address: int) -> int:
        count: int = unpack(">H", bus.readfrom_mem(address, _FIFO_COUNT, 2))[0]
        return -1 if count > _FIFO_BYTES else count // 6

    def take(self, bus: "Any", address: int) -> "list[int]":
        return [raw * 1000 >> 12 for raw in unpack(">hhh", bus.readfrom_mem(address, _FIFO_DATA, 6))]


async def read(station: "Station", sensor: "dict[str, Any]", values: ptr16) -> "tuple[float, ...]":
    return await activity(station, sensor["address"], _Fifo(), values)
