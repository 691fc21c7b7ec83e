"""A spectra node on a farm. Spectra and laboratory values arrive as lines on a UART:

    cow_id=214,time=2026-03-01T05:40:00Z,keep=1,spectrum=5.98 5.87 5.71 ...
    cow_id=214,time=2026-03-01T05:40:00Z,fat=3.91,protein=3.32,lactose=4.71

A line is longer than the heap has room for, so the spectrum comes last and is taken a number at a time.
"""

from struct import pack_into

from byre_node.compat import const
from byre_node.spectra.task import TOP_VALUE, UNKNOWN
from byre_node.station.station import Station
from byre_node.station.uart import Lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.net.link import Link
    from byre_node.spectra.node import Node

_MARK = const(b"spectrum=")
_YES = const(" 1 y yes true on ")
_NO = const(" 0 n no false off ")


class SpectraStation(Station):
    node: "Node"

    def __init__(self, node: "Node", link: "Link", settings: "dict[str, Any]") -> None:
        super().__init__(node, link, settings)
        if self.wiring["lines"]:
            self.lines = SpectrumLines(self)


class SpectrumLines(Lines):
    station: SpectraStation

    def __init__(self, station: SpectraStation) -> None:
        super().__init__(station)
        self._raw = bytearray(4 * station.node.task.raw_points)

    def begin(self) -> None:
        super().begin()
        self._points = -1  # until the spectrum starts

    def shorten(self, text: bytes, ends: bool) -> bytes:
        """Take the spectrum's whole numbers out of the text."""
        head, mark, numbers = text.partition(_MARK)
        if not mark:
            return text
        self._points = max(0, self._points)
        words = numbers.replace(b",", b" ").replace(b";", b" ").split(b" ")
        unfinished = b"" if ends else words.pop()
        for word in words:
            if word:
                if 4 * self._points < len(self._raw):
                    pack_into("<f", self._raw, 4 * self._points, float(word.decode()))
                self._points += 1
        return head + mark + unfinished

    def take(self, fields: "dict[str, str]") -> None:
        node, subject = self.station.node, self.subject(fields)
        time_ms = self.time_ms(fields) or self.station.clock.now_ms()
        if not time_ms:
            raise ValueError("it has no time, and the clock is not yet set")
        names = node.task.channels.lower().split("\n")
        labels = [self._label(i, fields.get(name, "")) for i, name in enumerate(names)]
        if self._points >= 0:
            if self._points != node.task.raw_points:
                raise ValueError("it has %d points, not %d" % (self._points, node.task.raw_points))
            keep = " %s " % fields.get("keep", "no").lower()
            if keep not in _YES and keep not in _NO:
                raise ValueError("keep must be yes or no")
            node.take(subject, time_ms, self._raw, labels, keep in _YES)
        elif min(labels) == UNKNOWN:
            raise ValueError("it has no spectrum and no laboratory value")
        else:
            for i, label in enumerate(labels):
                if label != UNKNOWN and not node.label(subject, time_ms, i, label):
                    raise ValueError("no spectrum of that animal and time was kept")

    def _label(self, target: int, text: str) -> int:
        if not text or not self.is_measured(text):
            return UNKNOWN
        low, high = self.station.node.task.ranges[2 * target : 2 * target + 2]
        value = float(text.replace(",", "."))
        if not low <= value <= high:
            raise ValueError("a laboratory value is out of range")
        return int((value - low) / (high - low) * TOP_VALUE + 0.5)
