"""CPython, for a gateway and for tests. Its entropy is always real."""

import asyncio
import os
import ssl

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class AsyncioStream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def readinto(self, buffer: memoryview) -> int:
        await asyncio.sleep(0)  # `read` does not yield while it has bytes, so a flood would starve others
        data = await self._reader.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._writer.write(bytes(data))

    async def drain(self) -> None:
        await self._writer.drain()

    async def wait_closed(self) -> None:
        self._writer.transport.abort()  # a polite close would wait for a peer that may be gone
        try:
            await self._writer.wait_closed()
        except OSError:
            pass


def entropy() -> bytes:
    return os.urandom(32)


async def open_stream(host: str, port: int, tls: "dict[str, Any] | None" = None) -> AsyncioStream:
    context = name = None
    if tls is not None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # verifies, and trusts only what it is given
        context.load_verify_locations(cadata=tls["ca"])
        name = tls["name"] or host
    reader, writer = await asyncio.open_connection(host, port, ssl=context, server_hostname=name)
    return AsyncioStream(reader, writer)
