"""A Wi-Fi access point for one emulated board: open, or protected by WPA2 with a password.

It speaks IEEE 802.11 with the board's own driver, and hands what the frames carry to a `Router`.
"""

import asyncio
import contextlib
import socket
import struct
from enum import IntEnum

from byre_emulation.boards.esp32c3.router import ROUTER_MAC, Router
from byre_emulation.boards.esp32c3.wpa2 import SECURITY_ELEMENT, Handshake

_HEADER = struct.Struct("<BBH6s6s6sH")  # kind, flags, duration, receiver, sender, third address, sequence
_FROM_ACCESS_POINT, _PROTECTED = 0x02, 0x40
_EVERYONE = b"\xff" * 6
_SNAP = b"\xaa\xaa\x03\0\0\0"  # begins a data frame's body; the EtherType follows
_EAPOL = 0x888E
_CIPHER_HEADER_BYTES = _CIPHER_TRAILER_BYTES = 8

_INFRASTRUCTURE, _PRIVACY, _SHORT_PREAMBLE = 0x01, 0x10, 0x20
_BEACON_INTERVAL = 100  # in units of 1,024 microseconds, as chip/radio.c repeats it
_RATES = bytes([1, 8, 0x82, 0x84, 0x8B, 0x96, 12, 18, 24, 36])
_CHANNEL_1 = bytes([3, 1, 1])
_NO_TRAFFIC_WAITING = bytes([5, 4, 0, 1, 0, 0])
_ASSOCIATION_ID = 0xC001
_NOT_ASSOCIATED, _HANDSHAKE_TIMED_OUT = 7, 15  # reasons for sending a station away


class Kind(IntEnum):
    """A frame's first byte."""

    ASSOCIATION_REQUEST = 0x00
    ASSOCIATION_RESPONSE = 0x10
    PROBE_REQUEST = 0x40
    PROBE_RESPONSE = 0x50
    BEACON = 0x80
    DISASSOCIATION = 0xA0
    AUTHENTICATION = 0xB0
    DEAUTHENTICATION = 0xC0
    DATA = 0x08
    QOS_DATA = 0x88


class AccessPoint:
    """`air` carries one frame in each message. An empty `password` makes the network open."""

    def __init__(self, air: socket.socket, name: str, password: str, *, link_up: bool = True) -> None:
        self._air = air
        self._name, self._password = name.encode(), password
        self._up = link_up
        self._router = Router(self._send_packet)
        self._station: bytes | None = None  # its address, while it is associated
        self._handshake: Handshake | None = None
        self._frames_sent = 0

    async def serve(self) -> None:
        self._air.setblocking(False)
        self.set_link(self._up)
        try:
            with contextlib.suppress(ConnectionError):  # the chip has lost its power
                while frame := await asyncio.get_running_loop().sock_recv(self._air, 4096):
                    if self._up and len(frame) >= _HEADER.size:
                        self._receive(frame)
        finally:
            self._router.drop_connections()

    def set_link(self, up: bool) -> None:
        """Down is as if the board were out of range."""
        self._up = up
        if up:
            self._send(Kind.BEACON, _EVERYONE, self._description())
        else:
            self._transmit(bytes([Kind.BEACON]))  # the chip stops repeating it

    def drop_connections(self) -> None:
        self._router.drop_connections()

    def _receive(self, frame: bytes) -> None:
        kind, flags, _, receiver, sender, _, _ = _HEADER.unpack_from(frame)
        body = frame[_HEADER.size :]
        if receiver not in (ROUTER_MAC, _EVERYONE):
            return
        if kind == Kind.PROBE_REQUEST:
            self._send(Kind.PROBE_RESPONSE, sender, self._description())
        elif kind == Kind.AUTHENTICATION:  # "open system", which WPA2 begins with too
            self._send(Kind.AUTHENTICATION, sender, struct.pack("<3H", 0, 2, 0))
        elif kind == Kind.ASSOCIATION_REQUEST:
            self._associate(sender)
        elif kind in (Kind.DISASSOCIATION, Kind.DEAUTHENTICATION):
            self._station = None
        elif kind in (Kind.DATA, Kind.QOS_DATA) and sender != self._station:
            self._send_away(sender, _NOT_ASSOCIATED)
        elif kind in (Kind.DATA, Kind.QOS_DATA):
            start = (2 if kind == Kind.QOS_DATA else 0) + (_CIPHER_HEADER_BYTES if flags & _PROTECTED else 0)
            packet = body[start + len(_SNAP) :]
            self._receive_packet(int.from_bytes(packet[:2]), packet[2:])

    def _associate(self, station: bytes) -> None:
        self._station = station
        accepted = struct.pack("<3H", self._capabilities(), 0, _ASSOCIATION_ID)
        self._send(Kind.ASSOCIATION_RESPONSE, station, accepted + _RATES)
        if self._password:
            self._handshake = Handshake(self._name, self._password, ROUTER_MAC, station)
            self._send_packet(_EAPOL, self._handshake.challenge())

    def _receive_packet(self, ether_type: int, packet: bytes) -> None:
        handshake = self._handshake
        if not handshake or handshake.done:
            self._router.receive(ether_type, packet)
        elif ether_type == _EAPOL and self._station:
            if answer := handshake.answer(packet):
                self._send_packet(_EAPOL, answer)
            elif not handshake.done:
                self._send_away(self._station, _HANDSHAKE_TIMED_OUT)

    def _send_packet(self, ether_type: int, packet: bytes) -> None:
        protected = self._handshake is not None and self._handshake.done
        if not self._station or (self._password and not protected and ether_type != _EAPOL):
            return
        body, flags = _SNAP + ether_type.to_bytes(2) + packet, _FROM_ACCESS_POINT
        if protected:
            # The driver checks that the packet number in CCMP's header rises. The cipher is the chip's job.
            number = (self._frames_sent + 1).to_bytes(6, "little")
            body = number[:2] + b"\0\x20" + number[2:] + body + bytes(_CIPHER_TRAILER_BYTES)
            flags |= _PROTECTED
        self._send(Kind.DATA, self._station, body, flags)

    def _send_away(self, station: bytes, reason: int) -> None:
        self._send(Kind.DEAUTHENTICATION, station, reason.to_bytes(2, "little"))
        self._station = None

    def _capabilities(self) -> int:
        return _INFRASTRUCTURE | _SHORT_PREAMBLE | (_PRIVACY if self._password else 0)

    def _description(self) -> bytes:
        fixed = struct.pack("<QHH", 0, _BEACON_INTERVAL, self._capabilities())
        name = bytes([0, len(self._name)]) + self._name
        security = SECURITY_ELEMENT if self._password else b""
        return fixed + name + _RATES + _CHANNEL_1 + _NO_TRAFFIC_WAITING + security

    def _send(self, kind: Kind, receiver: bytes, body: bytes, flags: int = 0) -> None:
        if self._up:
            self._frames_sent += 1
            sequence = self._frames_sent % 4096 << 4
            self._transmit(_HEADER.pack(kind, flags, 0, receiver, ROUTER_MAC, ROUTER_MAC, sequence) + body)

    def _transmit(self, frame: bytes) -> None:
        with contextlib.suppress(BlockingIOError, ConnectionError):  # the air loses frames too
            self._air.send(frame)
