"""Readings that arrive as lines on a UART: `cow=214,time=2026-03-01T05:40:00Z,body_temp_c=38.6`."""

import asyncio

from byre_node.compat import const
from byre_node.kernels.readings import BAD
from byre_node.station.clock import EARLIEST_MS
from byre_node.station.uart import parse_time
from byre_node.windowed.sensing.herd import NAME_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.station.station import Station

_BUFFER_BYTES = const(4096)  # outside the heap; four seconds at 9600 baud
_LINE_BYTES = const(512)
_PIECE_BYTES = const(128)


def _checked(line: bytes) -> bytes:
    """A line may end in `*` and two hex digits: the XOR of the bytes before, as in NMEA."""
    if line[-3:-2] != b"*":
        return line
    total = int(line[-2:].decode(), 16)
    for byte in line[:-3]:
        total ^= byte
    if total:
        raise ValueError("its checksum is wrong")
    return line[:-3]


class Lines:
    def __init__(self, station: "Station") -> None:
        self._station = station
        self._settings = station.wiring["lines"]
        self._names = station.node.task.channels.lower().split("\n")
        self._partial: bytes | None = b""  # None while the line in hand is known to be damaged
        self.taken = self.refused = 0

    async def poll(self) -> None:
        station = self._station
        try:
            uart = station.uart(self._settings, _BUFFER_BYTES)
        except Exception as error:
            station.note("lines", error)
            return
        waiting = uart.any()
        overran = waiting > _BUFFER_BYTES - _PIECE_BYTES  # then bytes were lost after these
        while waiting > 0 and (piece := uart.read(min(waiting, _PIECE_BYTES))):
            waiting -= len(piece)
            parts = piece.replace(b"\r", b"\n").split(b"\n")
            for i, part in enumerate(parts):
                if self._partial is not None:
                    self._partial = self._partial + part if len(self._partial) < _LINE_BYTES else None
                if i < len(parts) - 1:
                    self._end_line()
            await asyncio.sleep(0)
        if overran:
            self._partial = None

    def _end_line(self) -> None:
        line, self._partial = self._partial, b""
        try:
            if line is None:
                raise ValueError("it is too long, or some of it was lost")
            if line.strip():
                self._take(_checked(line.strip()).decode())
                self.taken += 1
        except ValueError as error:
            self.refused += 1
            print("byre: refused a line (%s): %r" % (error, line and line[:80]))

    def _take(self, line: str) -> None:
        settings, station = self._settings, self._station
        values, time_ms, last_channel = station.intake.blank(), 0, -1
        subject, needs_subject = b"" if settings["subject"] else b"herd", False
        for field in line.split(";" if ";" in line else ","):
            name, equals, text = (part.strip() for part in field.partition("="))
            name = settings["aliases"].get(name.lower(), name.lower())
            if name and not equals:
                raise ValueError("a field is not name=value")
            if not text:
                continue
            if name == settings["subject"]:
                subject = text.encode()
            elif name == settings["time"]:
                time_ms = parse_time(text)
                if not EARLIEST_MS <= time_ms < 3 * EARLIEST_MS:
                    raise ValueError("its time is implausible")
            elif name in self._names:
                last_channel = self._names.index(name)
                needs_subject |= last_channel < station.node.task.animal_channels
                values[last_channel] = self._level(last_channel, settings["words"].get(name), text)
        if last_channel < 0:
            raise ValueError("it has none of the task's channels")
        if needs_subject and not 0 < len(subject) <= NAME_BYTES:
            raise ValueError("it needs an animal's name of up to 16 bytes")
        if station.intake.add(subject if needs_subject else b"", values, time_ms):
            station.warn()

    def _level(self, channel: int, words: "dict[str, float] | None", text: str) -> int:
        try:
            value = words[text.lower()] if words else float(text.replace(",", "."))
        except (KeyError, ValueError):
            return BAD
        return self._station.intake.level(channel, value)
