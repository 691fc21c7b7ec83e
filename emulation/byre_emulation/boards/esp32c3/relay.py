"""One TCP connection from the board, carried on to the same port of the host's loopback address.

This is the little of TCP that a link which seldom loses a frame, and never reorders one, needs.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from dpkt import tcp

_SEGMENT_BYTES = 1440
_WINDOW_BYTES = 16384
_MAX_UNSENT_BYTES = 65536  # then the host's own TCP holds the sender back
_RESEND_S = 0.5
_SEGMENT_SIZE_OPTION = bytes([tcp.TCP_OPT_MSS, 4]) + _SEGMENT_BYTES.to_bytes(2)
_WRAP = 1 << 32


def refusal(segment: Any) -> Any:
    """The answer to a segment that belongs to no connection."""
    return tcp.TCP(flags=tcp.TH_RST | tcp.TH_ACK, seq=segment.ack, ack=(segment.seq + 1) % _WRAP)


class Relay(asyncio.Protocol):
    """`opening` is the board's first segment, and `send` takes segments for the board."""

    def __init__(self, opening: Any, send: Callable[[Any], None], on_end: Callable[[], object]) -> None:
        self._send, self._on_end = send, on_end
        self._host: asyncio.Transport | None = None
        self._expected = (opening.seq + 1) % _WRAP  # the number of the board's next byte
        self._board_window = opening.win
        self._board_closed = self._host_is_full = self._ended = False
        self._host_closed = self._host_done = False  # before and after the board has acknowledged that
        # What the board has not acknowledged, the number of its first byte, and how much of it has been sent.
        self._unsent, self._first, self._in_flight = bytearray(), 1, 0
        self._resend: asyncio.TimerHandle | None = None
        self._connecting = asyncio.create_task(self._connect(opening))

    def receive(self, segment: Any) -> None:
        if segment.flags & tcp.TH_RST:
            self._end()
        elif self._host and segment.flags & tcp.TH_SYN:
            self._accept()
        elif self._host:
            self._take_data(self._host, segment)
            self._take_acknowledgement(self._host, segment)

    def abort(self) -> None:
        self._segment(tcp.TH_RST, self._in_flight)
        self._end()

    # What asyncio calls as the host's end of the connection changes.

    def connection_made(self, transport: Any) -> None:
        self._host = transport
        self._accept()

    def data_received(self, data: bytes) -> None:
        self._unsent += data
        if self._host and len(self._unsent) > _MAX_UNSENT_BYTES:
            self._host.pause_reading()
        self._send_more()

    def eof_received(self) -> bool:
        self._host_closed = True
        self._send_more()
        return True  # the board may still send

    def connection_lost(self, error: Exception | None) -> None:
        if not self._ended:
            self.abort()

    def pause_writing(self) -> None:
        self._host_is_full = True

    def resume_writing(self) -> None:
        self._host_is_full = False
        self._segment(0, self._in_flight)

    async def _connect(self, opening: Any) -> None:
        try:
            await asyncio.get_running_loop().create_connection(lambda: self, "127.0.0.1", opening.dport)
        except OSError:
            self._send(refusal(opening))
            self._end()

    def _accept(self) -> None:
        self._segment(tcp.TH_SYN, -1, opts=_SEGMENT_SIZE_OPTION, off=6)

    def _take_data(self, host: asyncio.Transport, segment: Any) -> None:
        closes = bool(segment.flags & tcp.TH_FIN)
        if segment.seq == self._expected and not self._board_closed:
            host.write(segment.data)
            self._expected = (self._expected + len(segment.data) + closes) % _WRAP
            if closes:
                self._board_closed = True
                host.write_eof()
        if segment.data or closes or segment.seq != self._expected:
            self._segment(0, self._in_flight)

    def _take_acknowledgement(self, host: asyncio.Transport, segment: Any) -> None:
        self._board_window = segment.win
        count = (segment.ack - self._first) % _WRAP
        if 0 < count <= len(self._unsent) + self._host_closed:  # a close counts as one byte
            if count > len(self._unsent):
                self._host_closed, self._host_done = False, True
            del self._unsent[:count]
            self._first, self._in_flight = segment.ack, max(0, self._in_flight - count)
            self._stop_timer()
            if len(self._unsent) <= _MAX_UNSENT_BYTES:
                host.resume_reading()
        if self._board_closed and self._host_done:
            self._end(gently=True)
        else:
            self._send_more()

    def _send_more(self) -> None:
        while (
            end := min(len(self._unsent), self._board_window, self._in_flight + _SEGMENT_BYTES)
        ) > self._in_flight:
            self._segment(tcp.TH_PUSH, self._in_flight, data=bytes(self._unsent[self._in_flight : end]))
            self._in_flight = end
        if self._host_closed and self._in_flight == len(self._unsent):
            self._segment(tcp.TH_FIN, self._in_flight)
            self._in_flight += 1
        if (self._unsent or self._host_closed) and not self._resend:
            self._resend = asyncio.get_running_loop().call_later(_RESEND_S, self._send_again)

    def _send_again(self) -> None:
        self._resend, self._in_flight = None, 0
        self._board_window = max(1, self._board_window)  # in case the news that it has opened was lost
        self._send_more()

    def _segment(self, flags: int, offset: int, **content: Any) -> None:
        number, window = (self._first + offset) % _WRAP, 0 if self._host_is_full else _WINDOW_BYTES
        self._send(tcp.TCP(flags=flags | tcp.TH_ACK, seq=number, ack=self._expected, win=window, **content))

    def _stop_timer(self) -> None:
        if self._resend:
            self._resend.cancel()
            self._resend = None

    def _end(self, gently: bool = False) -> None:
        self._ended = True
        self._stop_timer()
        self._connecting.cancel()
        if self._host:
            (self._host.close if gently else self._host.abort)()
        self._on_end()
