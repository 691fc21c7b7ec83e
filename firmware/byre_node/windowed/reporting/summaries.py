"""Save traffic by sending a summary of each animal's scores every quarter of an hour.

Some scores are also sent at once. Each spends from an allowance, called credit, that refills as the readings'
time passes. While there is plenty, every score goes. When it runs low, only these do: an animal's first
score, a large move, and a change in whether she is at risk. A rise to risk is sent even if that overdraws the
credit. Summaries that can't be sent wait in `backlog`.
"""

import asyncio
from binascii import crc32
from struct import pack

from byre_node import frames
from byre_node.compat import const, seldom
from byre_node.frames import KEYED, LEVELS, PLAIN
from byre_node.kernels.trees import CERTAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.net.link import Link
    from byre_node.windowed.node import Node

# An animal's row. The closed quarter's fields follow the open one's.
_PEAK = const(0)
_LATEST = const(1)
_WHEN = const(2)  # the latest score's class times 16, plus its minute in the quarter
_CLOSED = const(3)
_TOLD = const(6)  # the level that the coordinator has
_FLAGS = const(7)
_WIDTH = const(8)
_AT_RISK = const(1)
_NAMED = const(2)  # a summary has told the coordinator her name
_CHECK = const(0xFC)  # the other flags check her name, to notice when her place goes to another

_QUARTER_MINUTES = const(15)
_CREDIT_A_QUARTER = const(6)
_MOST_CREDIT = const(600)
_PLENTY = const(200)
_SOME = const(100)
_MOVE = const(25)
_QUARTERS_A_NAMING = const(24)
_IDLE_S = const(1200)


class Summaries:
    @seldom
    def __init__(self, node: "Node", link: "Link") -> None:
        self.node = node
        self._link, self._client = link, link.client
        self._rows = bytearray(_WIDTH * node.task.max_subjects)
        self._quarter = self._closed = self._closings = self._idle_s = 0
        self._credit = _MOST_CREDIT
        self._due = asyncio.Event()
        self._backlog: Any = None
        if node.storage.size("backlog"):
            self._hold()

    @property
    def busy(self) -> bool:
        """Whoever has readings in bulk should wait, or their summaries go to the backlog."""
        return bool(self._closed) and self._client.connected

    async def run(self) -> None:
        while True:
            try:
                await asyncio.wait_for(self._due.wait(), 2)
            except asyncio.TimeoutError:
                self._idle_s += 2
            self._due.clear()
            if self._idle_s == _IDLE_S:
                self._close()
            if self.node.is_full:
                continue
            if self._closed and self._client.connected:
                await self._send_closed()
            if self._backlog and self._client.connected and await self._backlog.send():
                self._backlog = None

    def label(self, name: bytes, in_full: bool) -> bytes:
        """A long name is most often sent as a key, which the coordinator looks up."""
        name = name.rstrip(b"\0")
        return bytes((len(name),)) + name if in_full or len(name) <= 4 else pack("<BI", KEYED, crc32(name))

    @seldom
    async def send(self, quarter: int, form: int, entries: "bytes | bytearray") -> bool:
        frame = frames.encode(frames.SUMMARY, self.node.task.id, entries, head=pack("<IB", quarter, form))
        return await self._link.send("scores", frame, 1)

    @seldom
    def save(self) -> None:
        """Before a restart."""
        for _ in range(2):
            self._close()
        if self._backlog:
            self._backlog.save()

    def take(self, subject: bytes, time_ms: int) -> None:
        scorer, rows = self.node.scorer, self._rows
        minute = time_ms // 60000  # `divmod` would give long integers, which are slow on a board
        quarter = minute // _QUARTER_MINUTES
        if quarter > self._quarter or quarter < self._quarter - 96:  # or the clock has been set back
            self._close()
            self._quarter = quarter
            self._credit = min(_MOST_CREDIT, self._credit + _CREDIT_A_QUARTER)
        place = self.node.pipeline.herd.find(subject)
        at, level, check = place * _WIDTH, 1 + scorer.probability * LEVELS // CERTAIN, crc32(subject) & _CHECK
        if rows[at + _FLAGS] & _CHECK != check:
            rows[at : at + _WIDTH] = bytes(_FLAGS) + bytes((check,))
        told, was_at_risk = rows[at + _TOLD], rows[at + _FLAGS] & _AT_RISK
        is_news = not told or scorer.at_risk != was_at_risk
        least = 0 if is_news else _SOME if abs(level - told) > _MOVE else _PLENTY
        if scorer.at_risk > was_at_risk:
            least = -_MOST_CREDIT
        if self._client.connected and self._credit > least and scorer.share(subject, time_ms):
            self._credit -= 1
            rows[at + _TOLD] = level
        self._idle_s = 0
        if quarter == self._quarter:
            rows[at + _FLAGS] += scorer.at_risk - was_at_risk
            rows[at + _PEAK] = max(rows[at + _PEAK], level)
            rows[at + _LATEST], rows[at + _WHEN] = level, scorer.best << 4 | minute % _QUARTER_MINUTES

    @seldom
    def _hold(self) -> "Any":
        from byre_node.windowed.reporting.backlog import Backlog

        self._backlog = Backlog(self)
        return self._backlog

    def _close(self) -> None:
        rows, unsent = self._rows, self._closed
        self._closed = 0
        for place in range(self.node.pipeline.herd.count):
            at = place * _WIDTH
            if unsent and rows[at + _CLOSED]:
                (self._backlog or self._hold()).add(unsent, place, rows[at + _CLOSED])
            rows[at + _CLOSED : at + _TOLD] = rows[at : at + _CLOSED]
            if rows[at + _PEAK]:
                rows[at + _PEAK], self._closed = 0, self._quarter
        self._closings += 1
        self._due.set()

    @seldom
    async def _send_closed(self) -> None:
        rows, herd, quarter, closings = self._rows, self.node.pipeline.herd, self._closed, self._closings
        entries = bytearray()
        for place in range(herd.count):
            at = place * _WIDTH
            if rows[at + _CLOSED]:
                entries += self.label(
                    herd.name(place), not (rows[at + _FLAGS] & _NAMED and quarter % _QUARTERS_A_NAMING)
                )
                peak, latest, when = rows[at + _CLOSED : at + _TOLD]
                entries += bytes((peak, latest, when >> 4, when & 15))
                rows[at + _TOLD] = latest
            if len(entries) > frames.SUMMARY_BYTES or (entries and place == herd.count - 1):
                if not await self.send(quarter, PLAIN, entries) or closings != self._closings:
                    return
                entries = bytearray()
        for at in range(0, herd.count * _WIDTH, _WIDTH):
            rows[at + _FLAGS] |= rows[at + _CLOSED] and _NAMED
        self._closed = 0
