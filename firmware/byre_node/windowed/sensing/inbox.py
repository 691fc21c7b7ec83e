"""Readings that can't be taken in yet wait on flash: no clock, no room in the heap, or too many at once.

One taken with no clock carries its uptime, and gets its true time once the clock is known. littlefs keeps
an append whole or not at all, so no record is torn.
"""

import asyncio
import os
from array import array
from struct import calcsize, pack, unpack

from byre_node.compat import const, ptr16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

    from byre_node.station.clock import Clock
    from byre_node.windowed.sensing.intake import Intake

INBOX = const("inbox1")  # the digit is the format's version
BATCH = const("batch1")
MAX_BYTES = const(65536)
_ORDINARY_BYTES = const(49152)  # the rest is kept for breaches
BUSY_BYTES = const(16384)  # this much is taken in with no wait for a pause
_QUIET_MS = const(2000)
_LONGEST_MS = const(20000)


class Inbox:
    def __init__(self, intake: "Intake", clock: "Clock") -> None:
        self._intake, self._storage, self._clock = intake, intake.storage, clock
        # The boot (its uptime means nothing to another), the uptime, the time or 0, subject and values.
        self._layout = "<4sqq16s%ds" % (2 * len(intake.blank()))
        self._boot = os.urandom(4)
        self._file: IO[bytes] | None = None
        self._first_ms = self._last_ms = 0
        self.size = self._storage.size(INBOX)

    def add(self, subject: bytes, values: ptr16, time_ms: int, breach: bool) -> None:
        if self.size >= (MAX_BYTES if breach else _ORDINARY_BYTES):
            self._intake.lost += 1
            return
        self._last_ms = self._clock.uptime_ms()
        if not self._file:  # it stays open, as each append to a closed file costs littlefs a block
            self._file = self._storage.open(INBOX, "ab")
            self._first_ms = self._last_ms
        self.size += self._file.write(
            pack(self._layout, self._boot, self._last_ms, time_ms, subject, bytes(values))
        )

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    async def empty(self, hurry: bool) -> bool:
        """Hand on what has gathered, or in a `hurry` wait for a pause. False while there is no clock."""
        storage, now_ms, boot_ms = self._storage, self._clock.uptime_ms(), self._clock.boot_ms
        is_over = now_ms - self._last_ms > _QUIET_MS or now_ms - self._first_ms > _LONGEST_MS
        if is_over or self.size > BUSY_BYTES or not (boot_ms is None or hurry):
            self.close()
        if boot_ms is None:
            return False
        if self.size and not self._file and not storage.size(BATCH):
            storage.rename(INBOX, BATCH)
            self.size = 0
        if storage.size(BATCH):
            size = calcsize(self._layout)
            with storage.open(BATCH) as file:
                while len(record := file.read(size)) == size:
                    self._hand_on(record, boot_ms)
                    await asyncio.sleep(0)
            self._intake.flush()
            storage.remove(BATCH)
        return True

    def _hand_on(self, record: bytes, boot_ms: int) -> None:
        boot, uptime_ms, time_ms, subject, values = unpack(self._layout, record)
        arrived_ms = boot_ms + (uptime_ms if boot == self._boot else self._clock.uptime_ms())
        if time_ms or boot == self._boot:
            self._intake.take(subject, array("H", values), time_ms or arrived_ms, arrived_ms)
        else:
            self._intake.lost += 1
