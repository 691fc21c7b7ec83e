"""ST LIS3DH accelerometer on I2C, at 8 g."""

from struct import unpack

from byre_node.compat import const, ptr16
from byre_node.drivers.motion import activity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

RATES_HZ = (1, 10, 25, 50)
_WHO_AM_I = const(0x0F)
_CTRL1 = const(0x20)
_CTRL4 = const(0x23)
_CTRL5 = const(0x24)
_FIFO_CTRL = const(0x2E)
_FIFO_SRC = const(0x2F)
_DATA = const(0xA8)  # 0x28, with the bit that steps through the registers


class _Fifo:
    async def begin(self, bus: "Any", address: int, rate_hz: int) -> None:
        if bus.readfrom_mem(address, _WHO_AM_I, 1)[0] != 0x33:
            raise OSError("it is not a LIS3DH")
        for register, value in (
            (_CTRL1, (RATES_HZ.index(rate_hz) + 1) << 4 | 7),
            (_CTRL4, 0x28),  # 8 g, high resolution
            (_CTRL5, 0x40),
            (_FIFO_CTRL, 0),  # bypass, which empties the FIFO
            (_FIFO_CTRL, 0x80),
        ):
            bus.writeto_mem(address, register, bytes((value,)))

    def waiting(self, bus: "Any", address: int) -> int:
        source: int = bus.readfrom_mem(address, _FIFO_SRC, 1)[0]
        return -1 if source & 0x40 else source & 31

    def take(self, bus: "Any", address: int) -> "list[int]":
        """Twelve bits at the top of the word, of 4 milli-g each."""
        return [raw >> 2 for raw in unpack("<hhh", bus.readfrom_mem(address, _DATA, 6))]


async def read(station: "Station", sensor: "dict[str, Any]", values: ptr16) -> "tuple[float, ...]":
    return await activity(station, sensor["address"], _Fifo(), values)
