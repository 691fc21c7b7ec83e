"""A spectra node on a farm. Spectra and laboratory values arrive as lines on a UART:

    cow_id=214,time=2026-03-01T05:40:00Z,keep=1,spectrum=5.98 5.87 5.71 ...
    cow_id=214,time=2026-03-01T05:40:00Z,fat=3.91,protein=3.32,lactose=4.71

A line is longer than the heap has room for, so the spectrum comes last and is taken a number at a time.
"""

import asyncio
from struct import pack_into

from byre_node.compat import const
from byre_node.spectra.node import Node
from byre_node.spectra.task import TOP_VALUE, UNKNOWN
from byre_node.station import station
from byre_node.station.clock import EARLIEST_MS
from byre_node.station.uart import parse_time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

_BUFFER_BYTES = const(8192)  # outside the heap
_PIECE_BYTES = const(128)
_HEAD_BYTES = const(256)
_MARK = const(b"spectrum=")
_NAME_BYTES = const(16)


class Station(station.Station):
    def equip(self) -> "list[Coroutine[Any, Any, None]]":
        lines: Any = SpectrumLines(self, self.node)  # type: ignore[arg-type]
        self.sensors, self.lines, self.intake = None, lines if self.wiring["lines"] else None, lines
        return []

    def save(self) -> None:
        """Each spectrum is saved as it comes."""

    def expects_reading(self, within_ms: int) -> bool:
        return False  # spectra come at milking

    def mend_times(self, time_ms: int) -> None:
        """No state here depends on the clock."""


class SpectrumLines:
    def __init__(self, owner: Station, node: Node) -> None:
        self._owner = owner
        self._node = node
        self._raw = bytearray(4 * node.task.raw_points)
        self.taken = self.refused = self.lost = self.future = 0
        self._begin()

    async def poll(self) -> None:
        try:
            uart = self._owner.uart(self._owner.wiring["lines"], _BUFFER_BYTES)
        except Exception as error:
            self._owner.note("lines", error)
            return
        waiting = uart.any()
        overran = waiting > _BUFFER_BYTES - _PIECE_BYTES  # then bytes were lost after these
        while waiting > 0 and (piece := uart.read(min(waiting, _PIECE_BYTES))):
            waiting -= len(piece)
            self.hear(piece)
            await asyncio.sleep(0)
        if overran:
            self._fault = "some of it was lost"

    def hear(self, piece: bytes) -> None:
        parts = piece.replace(b"\r", b"\n").split(b"\n")
        for i, part in enumerate(parts):
            ends = i < len(parts) - 1
            try:
                if not self._fault:
                    self._add(part, ends)
            except (ValueError, OverflowError) as error:
                self._fault = str(error) or "it is not text"
            if ends:
                if self._fault:
                    self.refused += 1
                    print("byre: refused a line (%s): %r" % (self._fault, (self._head or self._rest)[:80]))
                self._begin()

    def _begin(self) -> None:
        self._head = self._rest = b""  # up to the spectrum, and what has come since and is not yet used
        self._fault = ""
        self._points = self._parity = 0

    def _add(self, part: bytes, ends: bool) -> None:
        for byte in part:
            self._parity ^= byte
        rest = self._rest + part
        if ends and rest[-3:-2] == b"*":  # and two hex digits: the XOR of the bytes before, as in NMEA
            if self._parity ^ rest[-3] ^ rest[-2] ^ rest[-1] != int(rest[-2:].decode(), 16):
                raise ValueError("its checksum is wrong")
            rest = rest[:-3]
        if not self._head and (at := rest.find(_MARK)) >= 0:
            self._head, rest = rest[: at + len(_MARK)], rest[at + len(_MARK) :]
        if self._head:
            words = rest.replace(b",", b" ").replace(b";", b" ").split(b" ")
            rest = b"" if ends else words.pop()
            for word in words:
                if word:
                    if self._points < self._node.task.raw_points:
                        pack_into("<f", self._raw, 4 * self._points, float(word.decode()))
                    self._points += 1
        self._rest = rest
        if len(rest) > _HEAD_BYTES:
            raise ValueError("it is too long")
        if ends and (self._head or rest.strip()):
            self._take((self._head or rest).decode())
            self.taken += 1

    def _take(self, head: str) -> None:
        node, settings = self._node, self._owner.wiring["lines"]
        fields = {}
        for field in head.split(";" if ";" in head else ","):
            name, _, text = (part.strip() for part in field.partition("="))
            fields[settings["aliases"].get(name.lower(), name.lower())] = text
        subject = (fields.get(settings["subject"], "") if settings["subject"] else "herd").encode()
        if not 0 < len(subject) <= _NAME_BYTES:
            raise ValueError("it needs an animal's name of up to 16 bytes")
        subject += bytes(_NAME_BYTES - len(subject))
        written = fields.get(settings["time"])
        time_ms = parse_time(written) if written else self._owner.clock.now_ms() or 0
        if not EARLIEST_MS <= time_ms < 3 * EARLIEST_MS:
            raise ValueError("its time is implausible, or it has none and the clock is not yet set")
        names = node.task.channels.lower().split("\n")
        labels = [self._label(i, fields.get(name, "")) for i, name in enumerate(names)]
        if self._head:
            if self._points != node.task.raw_points:
                raise ValueError("it has %d points, not %d" % (self._points, node.task.raw_points))
            node.take(subject, time_ms, self._raw, labels, fields.get("keep", "0") != "0")
        elif min(labels) == UNKNOWN:
            raise ValueError("it has no spectrum and no laboratory value")
        else:
            for i, label in enumerate(labels):
                if label != UNKNOWN and not node.label(subject, time_ms, i, label):
                    raise ValueError("no spectrum of that animal and time was kept")

    def _label(self, target: int, text: str) -> int:
        if not text:
            return UNKNOWN
        low, high = self._node.task.ranges[2 * target : 2 * target + 2]
        value = float(text.replace(",", "."))
        if not low <= value <= high:
            raise ValueError("a laboratory value is out of range")
        return int((value - low) / (high - low) * TOP_VALUE + 0.5)
