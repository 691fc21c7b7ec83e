"""The host's end of an emulated board's network: it makes the guest's TCP and TLS connections.

`port/modem.c` is the other end of the serial line. Each frame is a `HEADER`, and for OPEN and DATA a
payload whose length is the header's value. The guest chooses the connections' ids and counts them up, so
both sides can ignore late frames for one that has ended.

OPEN    The guest asks to connect. The payload, of at most 8,192 bytes, is a 16-bit port and the host, and
        for TLS the name and the authority's PEM. Each text ends with a zero byte.
DATA    Bytes of the stream, in either direction.
CREDIT  The other side may send that many more bytes. The host's first credit means "connected". The host
        starts with credit for the guest's whole buffer, and the guest's headers count against its own.
        So a connection that nobody reads holds up no other, and TCP slows its sender.
CLOSE   From the guest: send what is queued, and then close. From the host: the peer has closed.
FAILED  From the host, with an `Errno`. EACCES means that TLS failed.
"""

import asyncio
import logging
import ssl
import struct
from collections.abc import Callable
from enum import IntEnum

from byre_emulation.boards.wiring import Line, Port

HEADER = struct.Struct("<HHI")  # kind, connection id, value
GUEST_WINDOW_BYTES = 16384  # the guest's buffer for each connection
HOST_WINDOW_BYTES = 6144  # about lwIP's send buffer on an ESP32
_UART_ID = 0xFFFF  # of a connection that is always open, and carries the UART's input
_CONNECT_TIMEOUT_S = 30

_log = logging.getLogger(__name__)


class Kind(IntEnum):
    OPEN = 1
    DATA = 2
    CREDIT = 3
    CLOSE = 4
    FAILED = 5


class Errno(IntEnum):
    """The guest's numbers, which are newlib's and need not be the host's."""

    EACCES = 13
    ECONNRESET = 104
    ECONNREFUSED = 111
    ETIMEDOUT = 116
    EHOSTUNREACH = 118


class Modem:
    """Lives on one event loop for one power-on. `send` takes bytes for the guest, and must not block."""

    def __init__(self, send: Callable[[bytes], None], *, link_up: bool = True) -> None:
        self._send = send
        self._unparsed = bytearray()
        self.connections: dict[int, _Connection] = {}
        self._uart_unsent, self._uart_credit = bytearray(), GUEST_WINDOW_BYTES
        self.link_up = asyncio.Event()
        self.set_link(link_up)

    def set_link(self, up: bool) -> None:
        if up:
            self.link_up.set()
        else:
            self.link_up.clear()

    def drop_connections(self) -> None:
        for connection in list(self.connections.values()):
            connection.fail(Errno.ECONNRESET)

    def send_uart(self, data: bytes) -> None:
        self._uart_unsent += data
        if piece := bytes(self._uart_unsent[: self._uart_credit]):
            del self._uart_unsent[: len(piece)]
            self._uart_credit -= len(piece)
            self.send(Kind.DATA, _UART_ID, len(piece), piece)

    def send(self, kind: Kind, connection_id: int, value: int = 0, payload: bytes = b"") -> None:
        self._send(HEADER.pack(kind, connection_id, value) + payload)

    def receive(self, data: bytes) -> None:
        """Take bytes from the guest, cut anywhere."""
        self._unparsed += data
        while len(self._unparsed) >= HEADER.size:
            kind, connection_id, value = HEADER.unpack_from(self._unparsed)
            end = HEADER.size + (value if kind in (Kind.OPEN, Kind.DATA) else 0)
            if len(self._unparsed) < end:
                return
            payload = bytes(self._unparsed[HEADER.size : end])
            del self._unparsed[:end]
            if kind == Kind.OPEN:
                self.connections[connection_id] = _Connection(self, connection_id, payload)
            elif connection_id == _UART_ID:
                self._uart_credit += value
                self.send_uart(b"")
            elif connection := self.connections.get(connection_id):
                connection.handle(kind, value, payload)


class SerialModem(Modem):
    """A modem on a board's serial line."""

    def __init__(self, line: Line, *, link_up: bool) -> None:
        self._port = Port(line, self.receive)
        super().__init__(self._port.write, link_up=link_up)

    async def serve(self) -> None:
        try:
            await self._port.serve()
        finally:
            self.drop_connections()


class _Connection:
    def __init__(self, modem: Modem, connection_id: int, request: bytes) -> None:
        self._modem = modem
        self._id = connection_id
        self._writer: asyncio.StreamWriter | None = None
        self._outgoing: asyncio.Queue[bytes | None] = asyncio.Queue()  # bounded by the guest's credit
        self._credit = GUEST_WINDOW_BYTES
        self._has_credit = asyncio.Event()
        self._has_credit.set()
        self._tasks = [asyncio.create_task(self._run(request))]

    def handle(self, kind: int, value: int, payload: bytes) -> None:
        if kind == Kind.DATA:
            self._outgoing.put_nowait(payload)
        elif kind == Kind.CREDIT:
            self._credit += value
            self._has_credit.set()
        elif kind == Kind.CLOSE and self._writer:
            self._outgoing.put_nowait(None)  # what the guest wrote goes first
        elif kind == Kind.CLOSE:
            self._end()

    def fail(self, errno: Errno) -> None:
        self._modem.send(Kind.FAILED, self._id, errno)
        if self._writer:
            self._writer.transport.abort()
        self._end()

    def _end(self) -> None:
        self._modem.connections.pop(self._id, None)
        for task in self._tasks:
            task.cancel()

    async def _run(self, request: bytes) -> None:
        if not self._modem.link_up.is_set():
            self.fail(Errno.EHOSTUNREACH)
            return
        try:
            reader, self._writer = await _connect(request)
        except (OSError, ValueError) as error:
            _log.info("An emulated board could not connect: %r", error)
            self.fail(_guest_errno(error))
            return
        self._modem.send(Kind.CREDIT, self._id, HOST_WINDOW_BYTES)
        self._tasks.append(asyncio.create_task(self._carry_down(reader)))
        await self._carry_up(self._writer)

    async def _carry_up(self, writer: asyncio.StreamWriter) -> None:
        owed = 0
        try:
            while True:
                data = await self._outgoing.get()
                await self._modem.link_up.wait()
                if data is None:
                    break
                writer.write(data)
                await writer.drain()
                owed += HEADER.size + len(data)
                if owed >= HOST_WINDOW_BYTES // 4:
                    self._modem.send(Kind.CREDIT, self._id, owed)
                    owed = 0
            writer.close()
            await writer.wait_closed()
            self._end()
        except OSError:
            self.fail(Errno.ECONNRESET)

    async def _carry_down(self, reader: asyncio.StreamReader) -> None:
        while True:
            await self._has_credit.wait()
            try:
                data = await reader.read(self._credit)
            except OSError:
                data = None
            await self._modem.link_up.wait()
            if not data:
                break
            self._modem.send(Kind.DATA, self._id, len(data), data)
            self._credit -= len(data)
            if not self._credit:
                self._has_credit.clear()
        if data is None:
            self.fail(Errno.ECONNRESET)
        else:
            self._modem.send(Kind.CLOSE, self._id)


async def _connect(request: bytes) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    port = int.from_bytes(request[:2], "little")
    host, *tls = request[2:-1].decode().split("\0")
    name = context = None
    if tls:
        name, authority = tls
        if not (name and authority and authority.isascii()):
            raise ssl.SSLError("TLS needs a name to verify, and an authority in ASCII")
        # This context checks the chain and the name, and trusts none of the host's authorities.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=authority)
    async with asyncio.timeout(_CONNECT_TIMEOUT_S):
        return await asyncio.open_connection(host, port, ssl=context, server_hostname=name)


def _guest_errno(error: Exception) -> Errno:
    for kind, errno in (
        (ssl.SSLError, Errno.EACCES),
        (ConnectionRefusedError, Errno.ECONNREFUSED),
        (ConnectionError, Errno.ECONNRESET),
        (TimeoutError, Errno.ETIMEDOUT),
    ):
        if isinstance(error, kind):
            return errno
    return Errno.EHOSTUNREACH
