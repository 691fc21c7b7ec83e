"""Scores that could not be sent, kept on flash as each animal's peak of every six hours.

A record is a header, and then for each place in the herd a peak and a bit for each 45 minutes that had a
score, so a gap stays a gap. A third byte checks her name, which is too long to keep.
"""

from binascii import crc32
from struct import pack, unpack

from byre_node.compat import const
from byre_node.frames import BACKLOG, BACKLOG_QUARTERS, SUMMARY_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.reporting.summaries import Summaries

MAX_BYTES = const(80000)  # 33 days of 200 animals, in two files
_HEADER = const("<IH")  # the first quarter, and how many places follow
_ROW_BYTES = const(3)
_FILES = ("backlog", "backlog-later")


class Backlog:
    def __init__(self, summaries: "Summaries") -> None:
        self._summaries, self._storage, self._herd = (
            summaries,
            summaries.node.storage,
            summaries.node.pipeline.herd,
        )
        self._rows = bytearray(_ROW_BYTES * summaries.node.task.max_subjects)
        self._first = 0  # the quarter that the rows start at, or 0 while they are blank
        self._sent = 0  # bytes of the first file

    def add(self, quarter: int, place: int, peak: int) -> None:
        first, rows, at = quarter - quarter % BACKLOG_QUARTERS, self._rows, _ROW_BYTES * place
        if first != self._first:
            self.save()
            self._first = first
        rows[at] = max(rows[at], peak)
        rows[at + 1] |= 1 << (quarter - first) // 3
        rows[at + 2] = crc32(self._herd.name(place)) & 255

    def save(self) -> None:
        if not self._first:
            return
        storage, count = self._storage, self._herd.count
        try:
            if storage.size(_FILES[1]) >= MAX_BYTES >> 1:  # the oldest give way
                self._next_file()
            is_full = storage.size(_FILES[1]) or storage.size(_FILES[0]) >= MAX_BYTES >> 1
            rows = memoryview(self._rows)[: _ROW_BYTES * count]
            storage.append(_FILES[bool(is_full)], pack(_HEADER, self._first, count), rows)
        except OSError:
            pass  # a full flash makes a gap, and stops nothing
        self._first, self._rows[:] = 0, bytes(len(self._rows))

    async def send(self) -> bool:
        """True once nothing is left. Sending some twice does no harm."""
        self.save()
        while size := self._storage.size(_FILES[0]):
            if (start := self._sent) + 6 > size:
                self._next_file()
                continue
            with self._storage.open(_FILES[0]) as file:
                file.seek(start)
                first, count = unpack(_HEADER, file.read(6))
                rows = file.read(_ROW_BYTES * min(count, self._herd.count))
            if not await self._send_record(first, rows):
                return False
            if self._sent == start:
                self._sent += 6 + _ROW_BYTES * count
        return not self._first

    async def _send_record(self, first: int, rows: bytes) -> bool:
        entries, last = bytearray(), len(rows) // _ROW_BYTES - 1
        for place in range(last + 1):
            at, name = _ROW_BYTES * place, self._herd.name(place)
            if rows[at] and rows[at + 2] == crc32(name) & 255:  # or her place has gone to another
                entries += self._summaries.label(name, True) + rows[at : at + 2]
            if len(entries) > SUMMARY_BYTES or (entries and place == last):
                if not await self._summaries.send(first, BACKLOG, entries):
                    return False
                entries = bytearray()
        return True

    def _next_file(self) -> None:
        if self._storage.size(_FILES[1]):
            self._storage.rename(_FILES[1], _FILES[0])
        else:
            self._storage.remove(_FILES[0])
        self._sent = 0
