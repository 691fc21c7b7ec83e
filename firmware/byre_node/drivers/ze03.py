"""Winsen ZE03-NH3 ammonia sensor on a UART, at 1 ppm a count."""

import asyncio

from byre_node.compat import const, ptr16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

_ONLY_WHEN_ASKED = const(b"\xff\x01\x78\x04\x00\x00\x00\x00\x83")
_ASK = const(b"\xff\x01\x86\x00\x00\x00\x00\x00\x79")


async def read(station: "Station", sensor: "dict[str, Any]", values: ptr16) -> "tuple[float, ...]":
    uart = station.uart(sensor)
    for request in (_ONLY_WHEN_ASKED, _ASK):
        uart.read()  # it streams readings after power-up, and those are stale
        uart.write(request)
        await asyncio.sleep(0.5)
    data = uart.read() or b""
    start = data.find(b"\xff\x86")
    frame = data[start : start + 9]
    if start < 0 or len(frame) < 9:
        raise OSError("no answer")
    if sum(frame[1:]) & 255:
        raise OSError("bad checksum")
    return (frame[2] << 8 | frame[3],)
