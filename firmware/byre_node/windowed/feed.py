"""Readings that a TCP server has already scaled and packed: how an emulated fleet is fed.

The node says who it is and the minute from which it needs readings. Each record is a time, a subject and a
flag, then a value for each channel, then the burst if the task has one.
"""

import asyncio
from array import array
from struct import calcsize, pack, unpack_from

from byre_node.alerts import NOTHING
from byre_node.compat import const
from byre_node.windowed.node import Node
from byre_node.windowed.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HAS_BURST = const(1)
PAUSE = const(2)  # not a reading: close the open units, and answer with one byte
FLUSH = const(3)  # not a reading: answer with one byte, once the coordinator has every score and alert
_BUFFER_BYTES = const(512)
_LINK_WAITS = const(2000)  # of 5 ms each, after which the link is taken to be down


def record_format(task: Task) -> str:
    return "<q16sH%ds%ds" % (2 * (task.animal_channels + task.barn_channels), 6 * task.burst_samples)


def take(node: Node, record: "tuple[Any, ...]") -> bool:
    time_ms, subject, flag, values, burst = record
    return node.pipeline.take(subject, time_ms, array("H", values), array("H", burst) if flag else None)


async def _unsent(node: Node) -> "bytearray | None":
    """Wait for the link to take the scores, as a feed would outrun it. Returns them if it does not."""
    batch = node.scores.batch
    for waits in range(_LINK_WAITS):
        await asyncio.sleep(0.005 if waits else 0)
        if node.scores.batch is not batch:
            return None
    return batch


async def _pause(node: Node) -> None:
    node.pipeline.finish()
    node.news += 1  # its last status may count only part of the herd
    node.wake.set()


async def _flush(node: Node) -> None:
    """Scores have no receipt, so an alert that means nothing goes after them, and has one."""
    while node.scores.batch:
        await asyncio.sleep(0.005)
    node.alerts.add(0, b"", NOTHING, 0, 0)
    while node.alerts.waiting:
        await asyncio.sleep(0.005)


async def run(node: Node, settings: "dict[str, Any]") -> None:
    layout = record_format(node.task)
    size = calcsize(layout)
    buffer = memoryview(bytearray(max(1, _BUFFER_BYTES // size) * size))
    unsent = None
    while True:
        try:
            stream = await node.board.open_stream(settings["host"], settings["port"])
            try:
                stream.write(
                    pack("<II", settings["feed"], node.pipeline.now_minute) + settings["secret"].encode()
                )
                await stream.drain()
                filled = 0
                while count := await stream.readinto(buffer[filled:]):
                    filled += count
                    whole = filled - filled % size
                    for at in range(0, whole, size):
                        record = unpack_from(layout, buffer, at)
                        if record[2] >= PAUSE:
                            await (_pause if record[2] == PAUSE else _flush)(node)
                            stream.write(b"\1")
                            await stream.drain()
                        elif take(node, record) and node.scores.crowded:
                            if node.scores.batch is unsent:
                                await asyncio.sleep(0)
                            else:
                                unsent = await _unsent(node)
                    filled -= whole
                    buffer[:filled] = buffer[whole : whole + filled]
            finally:
                await stream.wait_closed()
        except OSError as error:
            print("feed:", error)
        await asyncio.sleep(1)
