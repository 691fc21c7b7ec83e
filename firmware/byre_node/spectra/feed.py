"""Packed spectra, from an emulated fleet's feed or from a file to score.

Each is a head (time, subject, flag, and a label for each target) and then the spectrometer's 32-bit floats.
"""

import asyncio
from struct import calcsize, pack, unpack

from byre_node.compat import const
from byre_node.spectra.node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.board import Stream

KEEP = const(1)  # its laboratory values are to come
PAUSE = const(2)  # not a spectrum: answer with one byte


def _buffers(node: Node) -> tuple[str, bytearray, bytearray]:
    layout = "<q16sH%dH" % node.task.targets
    return layout, bytearray(calcsize(layout)), bytearray(4 * node.task.raw_points)


async def _read(stream: "Stream", buffer: bytearray) -> None:
    filled = 0
    while filled < len(buffer):
        count = await stream.readinto(memoryview(buffer)[filled:])
        if not count:
            raise OSError("closed")
        filled += count


async def read_feed(node: Node, settings: "dict[str, Any]") -> None:
    layout, head, raw = _buffers(node)
    while True:
        try:
            stream = await node.board.open_stream(settings["host"], settings["port"])
            try:
                stream.write(pack("<II", settings["feed"], node.history.newest_minute + 1))
                stream.write(settings["secret"].encode())
                while True:
                    await stream.drain()
                    await _read(stream, head)
                    await _read(stream, raw)
                    fields = unpack(layout, head)
                    if fields[2] == PAUSE:
                        stream.write(b"\1")
                    else:
                        node.take(fields[1], fields[0], raw, fields[3:], fields[2] == KEEP)
            finally:
                await stream.wait_closed()
        except OSError as error:
            print("feed:", error)
        await asyncio.sleep(1)


def replay(node: Node) -> None:
    """The node's side of `byre score`: from "spectra" to "scores", which has each distance and its values."""
    _, head, raw = _buffers(node)
    scorer = node.scorer
    with open("spectra", "rb") as spectra, open("scores", "wb") as scores:
        while spectra.readinto(head) and spectra.readinto(raw):
            sound = node.prepare(raw)
            scorer.score(node.sample)
            scores.write(pack("<H", scorer.distance if sound else 65535) + bytes(scorer.values))
