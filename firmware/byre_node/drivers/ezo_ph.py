"""Atlas Scientific EZO-pH circuit, in its I2C mode."""

import asyncio

from byre_node.compat import const, ptr16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

MILK_CELSIUS = const(37)  # as it leaves the cow
_DONE = const(1)
_BUSY = const(254)


async def command(station: "Station", sensor: "dict[str, Any]", text: str) -> str:
    station.i2c().writeto(sensor["address"], text.encode())
    for _ in range(8):
        await asyncio.sleep(0.32)
        reply: bytes = station.i2c().readfrom(sensor["address"], 32)
        if reply[0] == _DONE:
            return reply[1:].split(b"\0")[0].decode()
        if reply[0] != _BUSY:
            break
    raise OSError("it answered with code %d" % reply[0])


async def measure(station: "Station", sensor: "dict[str, Any]", celsius: float) -> float:
    await command(station, sensor, "T,%.1f" % celsius)
    return float(await command(station, sensor, "R"))


async def read(station: "Station", sensor: "dict[str, Any]", values: ptr16) -> "tuple[float, ...]":
    return (await measure(station, sensor, sensor.get("temperature_c", MILK_CELSIUS)),)
