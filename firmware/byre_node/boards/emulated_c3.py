"""The emulated ESP32-C3 as one node of a fleet. `byre flash` never writes this module to a board.

Its seed comes from an address at which only the emulator has anything.
"""

import asyncio
import os
from struct import pack

from byre_node.boards import sockets
from byre_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SEED_WINDOW = 0x600FF000  # a mark, and then the seed
_SEED_MARK = const(0x5EED)


def wake_radio() -> "Any":
    import network

    radio = network.WLAN(network.STA_IF)
    if not radio.active():
        radio.active(True)
        radio.config(pm=radio.PM_NONE)
        radio.connect("barn")  # it joins again by itself whenever the link returns
    return radio


def entropy() -> bytes:
    from machine import mem32

    if mem32[_SEED_WINDOW] != _SEED_MARK:
        return os.urandom(32)
    return pack("<8i", *(mem32[_SEED_WINDOW + offset] for offset in range(4, 36, 4)))


async def open_stream(host: str, port: int, tls: "dict[str, Any] | None" = None) -> sockets.SocketStream:
    """`host` is the loopback address of the emulator's host, which the board knows as its gateway."""
    radio = wake_radio()
    while not radio.isconnected():
        await asyncio.sleep(0.1)
    return await sockets.open_stream(host, port, tls, sockets.look_up(radio.ifconfig()[2], port))
