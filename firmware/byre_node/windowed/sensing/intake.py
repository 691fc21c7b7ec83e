"""Readings wait on flash until they can be dated, and then enter the pipeline in its cheapest order.

One taken with no clock carries its uptime, and gets its true time once the clock is known. littlefs
keeps an append whole or not at all, so no record is torn.
"""

import asyncio
import os
from array import array
from struct import calcsize, pack, unpack

from byre_node.compat import const, ptr16
from byre_node.kernels.readings import BAD, HIGH, LOW, MISSING, RULE, TOP
from byre_node.station.clock import Clock
from byre_node.windowed.node import Node
from byre_node.windowed.sensing.pipeline import BARN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

MAX_BYTES = const(65536)
_ORDINARY_BYTES = const(49152)  # the rest is kept for breaches
BUSY_BYTES = const(16384)  # this much is taken in with no wait for a pause
_SORTED = const(256)  # readings at a time
_QUIET_MS = const(2000)
_LONGEST_MS = const(20000)
_AHEAD_MS = const(600000)  # a sender's clock may be this fast; its reading then counts as taken on arrival
_INBOX = const("inbox1")  # the digit is the format's version
_BATCH = const("batch1")


class Intake:
    def __init__(self, node: Node, clock: Clock) -> None:
        self._node = node
        self._clock = clock
        self._count = node.task.animal_channels + node.task.barn_channels
        # The boot (its uptime means nothing to another), the uptime, the time or 0, subject and values.
        self._layout = "<4sqq16s%ds" % (2 * self._count)
        self._boot = os.urandom(4)
        self._file: IO[bytes] | None = None
        self._storage = node.storage.folder("herd")  # which is wiped when the task's layout changes
        self._size = self._storage.size(_INBOX)
        self._first_ms = self._last_ms = 0
        self.lost = 0  # for want of room, or of a clock before the power went
        self.future = 0

    def blank(self) -> ptr16:
        return array("H", [MISSING] * self._count)

    def level(self, channel: int, value: float) -> int:
        ranges = self._node.task.ranges
        low, high = ranges[2 * channel], ranges[2 * channel + 1]
        level = (value - low) / (high - low) * TOP + 0.5
        return int(level) if 0 <= level < TOP + 1 else BAD

    def add(self, subject: bytes, values: ptr16, time_ms: int = 0) -> bool:
        """With no time it was taken just now. True if it is past a fixed limit."""
        task, breach = self._node.task, False
        for i in range(self._count):
            barn = i - task.animal_channels
            rules, row = (task.animal_rules, i * RULE) if barn < 0 else (task.barn_rules, barn * RULE)
            breach |= values[i] < rules[row + LOW] or rules[row + HIGH] < values[i] <= TOP
        if self._size >= (MAX_BYTES if breach else _ORDINARY_BYTES):
            self.lost += 1
            return breach
        self._last_ms = self._clock.uptime_ms()
        record = pack(self._layout, self._boot, self._last_ms, time_ms, subject, bytes(values))
        if not self._file:  # it stays open, as each append to a closed file costs littlefs a block
            self._file = self._storage.open(_INBOX, "ab")
            self._first_ms = self._last_ms
        self._size += self._file.write(record)
        return breach

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    async def run(self) -> None:
        storage = self._storage
        while True:
            await asyncio.sleep(1)
            now_ms = self._clock.uptime_ms()
            is_over = now_ms - self._last_ms > _QUIET_MS or now_ms - self._first_ms > _LONGEST_MS
            if is_over or self._size > BUSY_BYTES:
                self.close()
            if self._clock.boot_ms is None:
                continue
            if self._size and not self._file and not storage.size(_BATCH):
                storage.rename(_INBOX, _BATCH)
                self._size = 0
            if count := storage.size(_BATCH) // calcsize(self._layout):
                with storage.open(_BATCH) as file:
                    for first in range(0, count, _SORTED):
                        await self._take(file, first, min(_SORTED, count - first))
            storage.remove(_BATCH)

    def _read(self, file: "IO[bytes]", index: int) -> "Any":
        """A reading's time, subject and values. The time is 0 if it can't be known, and -1 if yet to come."""
        size = calcsize(self._layout)
        file.seek(index * size)
        boot, uptime_ms, time_ms, subject, values = unpack(self._layout, file.read(size))
        latest_ms: int = self._clock.boot_ms or 0
        latest_ms += uptime_ms if boot == self._boot else self._clock.uptime_ms()
        if time_ms:
            time_ms = -1 if time_ms > latest_ms + _AHEAD_MS else min(time_ms, latest_ms)
        elif boot == self._boot:
            time_ms = latest_ms
        return time_ms, subject, array("H", values)

    async def _take(self, file: "IO[bytes]", first: int, count: int) -> None:
        """By slot, and within one the barn and then the herd's order, which touches each page once."""
        pipeline, period_ms = self._node.pipeline, self._node.task.period_ms
        keys, origin = [], 0
        for i in range(count):
            time_ms, subject, _ = self._read(file, first + i)
            self.lost += time_ms == 0
            self.future += time_ms < 0
            if time_ms > 0:
                origin = origin or time_ms // period_ms
                slot = max(0, min(2047, time_ms // period_ms - origin + 1024))
                place = 0 if subject == BARN else pipeline.herd.find(subject) + 1 or 1023
                keys.append(slot << 18 | place << 8 | i)
        keys.sort()
        held: Any = None
        for key in keys:
            reading = self._read(file, first + (key & 255))
            if held and not _join(held, reading, period_ms):
                pipeline.take(held[1], held[0], held[2])
                held = None
                await asyncio.sleep(0)
            held = held or reading
        if held:
            pipeline.take(held[1], held[0], held[2])


def _join(held: "Any", reading: "Any", period_ms: int) -> bool:
    """Several sensors of one animal and tick make one reading, and so one score."""
    if held[1] != reading[1] or abs(held[0] - reading[0]) * 2 >= period_ms:
        return False
    ours, theirs = held[2], reading[2]
    if any(MISSING not in pair for pair in zip(ours, theirs)):
        return False
    for i in range(len(ours)):
        ours[i] = min(ours[i], theirs[i])  # MISSING is the largest value
    return True
