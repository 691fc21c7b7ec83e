"""Sensirion SHT30, SHT31 or SHT35: relative humidity, then temperature."""

import asyncio

from byre_node.compat import ptr16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station


def _word(data: bytes) -> int:
    """Two bytes and their CRC-8."""
    crc = 0xFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ 0x131) if crc & 0x80 else crc << 1
    if crc:
        raise OSError("bad checksum")
    return data[0] << 8 | data[1]


async def read(station: "Station", sensor: "dict[str, Any]", values: ptr16) -> "tuple[float, ...]":
    station.i2c().writeto(sensor["address"], b"\x24\x00")  # one measurement, with no clock stretching
    await asyncio.sleep(0.03)
    data = station.i2c().readfrom(sensor["address"], 6)
    return 100 * _word(data[3:]) / 65535, 175 * _word(data[:3]) / 65535 - 45
