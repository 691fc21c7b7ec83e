"""TCP and TLS on MicroPython's sockets, for every port that has them.

`asyncio.open_connection` will not do: it leaks its socket when cancelled, reports no refusal, and over
TLS its `readinto` can return None.
"""

import asyncio
import errno
import select
import socket

from byre_node.compat import const, seldom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The unix port has no names for these. Linux, macOS and lwIP agree on them.
_IPPROTO_TCP = const(6)
_TCP_NODELAY = const(1)


def _ready(sock: "Any", writing: bool) -> "Any":
    """Await this to sleep until the socket can be read or written, as asyncio's own streams do."""
    queue = asyncio.core._io_queue  # type: ignore[attr-defined]
    yield queue.queue_write(sock) if writing else queue.queue_read(sock)


class SocketStream:
    def __init__(self, sock: "Any") -> None:
        self._sock = sock
        self._unsent = b""

    async def readinto(self, buffer: memoryview) -> int:
        while True:
            # Wait first, even if bytes are ready: a flood must not starve other tasks.
            await _ready(self._sock, False)
            count: int | None = self._sock.readinto(buffer)
            if count is not None:
                return count

    def write(self, data: "bytes | bytearray | memoryview") -> None:
        self._unsent += data

    async def drain(self) -> None:
        while self._unsent:
            try:
                count = self._sock.write(self._unsent)
            except ValueError as error:  # how mbedTLS refuses a certificate
                raise OSError(str(error).strip())
            if count:
                self._unsent = self._unsent[count:]
            else:
                await _ready(self._sock, True)

    async def wait_closed(self) -> None:
        self._sock.close()


@seldom
def look_up(host: str, port: int) -> "Any":
    return socket.getaddrinfo(host, port, 0, socket.SOCK_STREAM)


@seldom
async def open_stream(
    host: str, port: int, tls: "dict[str, Any] | None" = None, addresses: "Any" = None
) -> SocketStream:
    """Connect, or raise OSError. The TLS handshake runs in the first `drain`, before any data leaves."""
    failure = OSError("no address for " + host)
    for family, kind, protocol, _, address in addresses or look_up(host, port):
        sock = None
        try:
            sock = socket.socket(family, kind, protocol)
            await _connect(sock, address)
            stream = SocketStream(sock if tls is None else _secure(sock, tls, host))
            sock = None  # the stream owns it now
            return stream
        except OSError as error:
            failure = error
        finally:
            if sock:
                sock.close()
    raise failure


@seldom
async def _connect(sock: "Any", address: "Any") -> None:
    sock.setblocking(False)
    sock.setsockopt(_IPPROTO_TCP, _TCP_NODELAY, 1)
    try:
        sock.connect(address)
    except OSError as error:
        if error.errno != errno.EINPROGRESS:
            raise
    await _ready(sock, True)
    poller = select.poll()
    poller.register(sock, select.POLLOUT)
    for _, events in poller.poll(0):
        if events & (select.POLLERR | select.POLLHUP):
            raise OSError(errno.ECONNREFUSED)


@seldom
def _secure(sock: "Any", wanted: "dict[str, Any]", host: str) -> "Any":
    """The context takes the CA's place in `wanted`. It is large, and later the heap may have no such gap."""
    import binascii

    import tls

    if "ca" in wanted:
        context = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
        context.verify_mode = tls.CERT_REQUIRED  # MicroPython's default is to verify nothing
        try:
            # Not every build of mbedTLS reads PEM.
            for block in wanted["ca"].split("-----BEGIN CERTIFICATE-----")[1:]:
                context.load_verify_locations(binascii.a2b_base64(block.split("-")[0]))
        except ValueError:
            raise OSError("the CA certificate is damaged")
        wanted["context"] = context
        del wanted["ca"]
    name = wanted["name"] or host
    return wanted["context"].wrap_socket(sock, server_hostname=name, do_handshake_on_connect=False)
