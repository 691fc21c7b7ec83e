"""DS18B20 thermometer on 1-Wire, through MicroPython's frozen drivers."""

import asyncio
from binascii import hexlify, unhexlify

from byre_node.compat import ptr16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station


async def read(station: "Station", sensor: "dict[str, Any]", values: ptr16) -> "tuple[float, ...]":
    from ds18x20 import DS18X20
    from machine import Pin
    from onewire import OneWire

    bus = DS18X20(OneWire(Pin(sensor["pin"])))
    roms = [unhexlify(sensor["rom"])] if "rom" in sensor else bus.scan()
    if len(roms) != 1:
        found = ", ".join(hexlify(rom).decode() for rom in roms)
        raise OSError("several on the wire; give each its `rom`: " + found if roms else "no answer")
    bus.convert_temp()
    await asyncio.sleep(0.8)
    scratch = bus.read_scratch(roms[0])  # which checks the CRC
    raw = scratch[1] << 8 | scratch[0]
    if not any(scratch):  # a shorted wire, whose zeros pass the CRC
        raise OSError("all zeros")
    if raw == 0x0550 and scratch[6] == 0x0C:
        raise OSError("it lost power while measuring")
    return (((raw ^ 0x8000) - 0x8000) / 16,)
