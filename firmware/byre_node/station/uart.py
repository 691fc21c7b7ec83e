"""Lines of `name=value` fields on a UART: their framing and checksum, and whose and when each is."""

import asyncio

from byre_node import tags
from byre_node.compat import const, seldom
from byre_node.station.clock import EARLIEST_MS, unix_seconds
from byre_node.tags import NAME_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.station.station import Station

_TAG_LETTERS = const(100)
_LINE_BYTES = const(512)
_PIECE_BYTES = const(128)
_IDLE = const(b"\0\xff \t")  # a sender that wakes, or lets go of an RS-485 line, makes the first two
_NOT_MEASURED = const(" na n/a #n/a null - -- . ? ")


def parse_time(text: str) -> int:
    """Unix seconds or milliseconds, or ISO 8601 with its zone. No float is used: a board's has 24 bits."""
    if "-" not in text:
        whole = int(text.split(".")[0])
        return whole if whole > EARLIEST_MS else whole * 1000
    return _parse_iso(text)


@seldom
def _parse_iso(text: str) -> int:
    zone = text[16:].lstrip("0123456789:.")
    digits = zone[1:].replace(":", "")
    if zone in ("Z", "z"):
        offset_s = 0
    elif len(digits) in (2, 4) and zone[0] in "+-":
        offset_s = (int(digits[:2]) * 60 + int(digits[2:] or "0")) * (60 if zone[0] == "+" else -60)
    else:
        raise ValueError("the time has no zone, such as Z or +01:00")
    month, day, hour, minute = (int(text[at : at + 2]) for at in (5, 8, 11, 14))
    second = int(text[17:19]) if text[16] == ":" else 0
    return (unix_seconds(int(text[:4]), month, day, hour, minute, second) - offset_s) * 1000


class Lines:
    """A subclass has `take`, which gets each line's fields and raises ValueError to refuse it."""

    @seldom
    def __init__(self, station: "Station") -> None:
        self.station = station
        self.settings = station.wiring["lines"]
        self.taken = self.refused = 0
        self.behind = False  # lines come faster than they are taken
        self.begin()

    async def poll(self) -> None:
        try:
            uart = self.station.uart(self.settings)
        except Exception as error:
            self.station.note("lines", error)
            return
        left, room, overran = uart.any(), self.settings["buffer_bytes"], False
        self.behind = left > room >> 2
        while left > 0:
            waiting = uart.any()
            self.behind |= waiting > room >> 2
            if waiting > room - _PIECE_BYTES and not overran:
                left, overran = waiting, True  # bytes were lost after these
            if not (piece := uart.read(min(left, _PIECE_BYTES))):
                break
            left -= len(piece)
            self.hear(piece)
            if not self.behind:  # or each other job would get a turn for every two lines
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
                    print("byre: refused a line (%s): %r" % (self._fault, self._text[:80]))
                self.begin()

    def begin(self) -> None:
        self._text, self._fault, self._parity = b"", "", 0

    def shorten(self, text: bytes, ends: bool) -> bytes:
        """A subclass whose lines are too long to hold uses up their tails here, as they come."""
        return text

    def take(self, fields: "dict[str, str]") -> None:
        raise NotImplementedError

    def subject(self, fields: "dict[str, str]") -> bytes:
        key = self.settings["subject"]
        tag = fields.get(key, "") if key else "herd"
        name = tag.encode()
        if 0 < len(name) <= NAME_BYTES:
            return name + bytes(NAME_BYTES - len(name))
        return self.shorten_tag(tag)

    @seldom
    def shorten_tag(self, tag: str) -> bytes:
        if not 0 < len(tag) <= _TAG_LETTERS:
            raise ValueError("it needs an animal's tag of up to 100 letters")
        return tags.pack(tag)

    def time_ms(self, fields: "dict[str, str]") -> int:
        """0 if it has none."""
        if self.settings["time"] not in fields:
            return 0
        time_ms = parse_time(fields[self.settings["time"]])
        if not EARLIEST_MS <= time_ms < 3 * EARLIEST_MS:
            raise ValueError("its time is implausible")
        return time_ms

    def is_measured(self, text: str) -> bool:
        return " %s " % text.lower() not in _NOT_MEASURED

    def _add(self, part: bytes, ends: bool) -> None:
        if not self._text:
            part = part.lstrip(_IDLE)
        for byte in part:
            self._parity ^= byte
        text = self._text = self._text + part
        if ends:
            text = text.rstrip(_IDLE)
            if text[-3:-2] == b"*":  # and two hex digits: the XOR of the bytes before, as in NMEA
                for byte in self._text[len(text) - 3 :]:
                    self._parity ^= byte
                if self._parity != int(text[-2:].decode(), 16):
                    raise ValueError("its checksum is wrong")
                text = text[:-3]
        text = self._text = self.shorten(text, ends)
        if len(text) > _LINE_BYTES:
            raise ValueError("it is too long")
        if ends and text:
            self.take(self._fields(text.decode()))
            self.taken += 1

    def _fields(self, line: str) -> "dict[str, str]":
        """By the task's names, in lower case. An empty one is left out."""
        fields = {}
        for field in line.split(";" if ";" in line else ","):
            name, equals, text = (part.strip() for part in field.partition("="))
            if name and not equals:
                raise ValueError("a field is not name=value")
            if text:
                fields[self.settings["aliases"].get(name.lower(), name.lower())] = text
        return fields
