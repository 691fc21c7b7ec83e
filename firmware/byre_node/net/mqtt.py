"""A small MQTT 3.1.1 client for any asyncio stream.

A session is three tasks: one connects and reads, one writes, and one watches the deadlines. Callers never
touch the stream, so a dead peer can't trap them. Deadlines count the watcher's beats, not a clock: ticks
may wrap, and a long computation elsewhere does not make a healthy link look late.
"""

import asyncio
import sys
from struct import pack

from byre_node.compat import const, seldom, ticks_ms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Sequence
    from typing import TypeAlias

    from byre_node.board import Stream

    Data: TypeAlias = str | bytes | bytearray | memoryview

_CONNECT = const(0x10)
_CONNACK = const(0x20)
_PIECE_BYTES = const(1024)
_PUBLISH = const(0x30)
_PUBACK = const(0x40)
_SUBSCRIBE = const(0x82)
_SUBACK = const(0x90)
_PINGREQ = const(0xC0)
_PINGRESP = const(0xD0)

_MIN_BACKOFF_MS = const(250)
_MAX_BACKOFF_MS = const(60000)
_SETTLED_BEATS = const(8)  # two timeouts at most
_MAX_TOPIC_BYTES = const(256)
_SKIP_BYTES = const(128)
_MOST_STARVED = const(3)
_ENOMEM = const(12)  # errno.ENOMEM; importing that module would cost heap
_TLS_ENOMEM = const(-0x7F00)  # MBEDTLS_ERR_SSL_ALLOC_FAILED


def _bytes(data: "Data") -> "bytes | bytearray | memoryview":
    return data.encode() if isinstance(data, str) else data


def _field(data: "Data") -> bytes:
    data = _bytes(data)
    return pack(">H", len(data)) + data


class Client:
    """Run `run()` as a task. `up` is set while subscribed, and `error` is why the last session ended.

    `on_message(topic, payload)` must not block. A payload over `max_message_bytes` only adds to `skipped`.
    `will` is a topic and a payload, which the broker retains when the link dies.
    """

    @seldom
    def __init__(
        self,
        connect: "Callable[[], Awaitable[Stream]]",
        client_id: "Data",
        topics: "Sequence[Data]",
        on_message: "Callable[[bytes, bytes], object]",
        *,
        user: "Data | None" = None,
        password: "Data | None" = None,
        will: "tuple[Data, Data] | None" = None,
        keepalive_s: int = 60,
        timeout_ms: int = 20000,
        max_message_bytes: int = 1024,
    ) -> None:
        flags, fields = 0x02, _field(client_id)  # a clean session
        if will:
            flags |= 0x2C  # retained, QoS 1
            fields += _field(will[0]) + _field(will[1])
        if user is not None:
            flags |= 0xC0
            fields += _field(user) + _field(password or b"")
        self._hello = b"\0\4MQTT\4" + pack(">BH", flags, keepalive_s) + fields
        self._connect = connect
        self._topics = topics
        self._on_message = on_message
        self._ping_ms = keepalive_s * 500
        self._wait_ms = timeout_ms
        self.most_bytes = max_message_bytes
        self._changed = asyncio.Event()
        self._down = asyncio.Event()
        self.up = asyncio.Event()
        self.error: Exception | None = None
        self.sessions = self.skipped = self._packet_id = self._beat = 0
        self._stream: Stream = None  # type: ignore[assignment]
        self._outbox: list[tuple[bytes, object, bytes | bytearray | memoryview]] = []
        # The beat at which each wait began. A key is a packet id, a reply's type negated, or the ticket
        # of a write. Each session has its own dict, so a waiter can tell that its session is over.
        self._pending: dict[object, int] = {}

    @property
    def connected(self) -> bool:
        return self.up.is_set()

    async def run(self) -> None:
        """Keep the link up, for ever. Raises MemoryError if session after session ends for want of RAM."""
        backoff_ms, jitter, starved = _MIN_BACKOFF_MS, 0, 0
        while True:
            sessions = self.sessions
            await self._session()
            error = self.error
            print("mqtt: link down:", repr(error))
            lacks_ram = isinstance(error, MemoryError) or getattr(error, "errno", 0) in (_ENOMEM, _TLS_ENOMEM)
            starved = starved + 1 if lacks_ram else 0
            if starved == _MOST_STARVED:
                raise MemoryError("out of RAM: %r" % error)
            for byte in self._hello:  # boards that lost power together share their ticks, but not their ids
                jitter = (jitter * 75 + byte + ticks_ms() % 256) % 65537
            # A session that dies young is no success, or two nodes with one id would fight at full speed.
            if self.sessions > sessions and self._beat > _SETTLED_BEATS:
                backoff_ms = _MIN_BACKOFF_MS
            await asyncio.sleep((backoff_ms - jitter % (backoff_ms // 2)) / 1000)
            backoff_ms = min(backoff_ms * 2, _MAX_BACKOFF_MS)

    async def publish(self, topic: "Data", payload: "Data", qos: int = 0, retain: bool = False) -> bool:
        """Whether the message was written (QoS 0) or acknowledged (QoS 1). False at once when offline."""
        if not self.connected:
            return False
        body, reply = _field(topic), 0
        if qos:
            reply = self._packet_id = self._packet_id % 65535 + 1
            body += pack(">H", reply)
        kind = _PUBLISH | (2 if qos else 0) | retain
        return await self._done(self._send(kind, body, reply, _bytes(payload)))

    async def _session(self) -> None:
        self._beat = 0
        self._pending[-_CONNACK] = 0
        self._down.clear()
        tasks = []
        try:
            for job in (self._listen, self._write, self._watch):
                tasks.append(asyncio.create_task(self._guard(job)))
            await self._down.wait()
        finally:
            self.end()
            for task in tasks:
                task.cancel()
            stream, self._stream = self._stream, None  # type: ignore[assignment]
            if stream:
                await self._guard(stream.wait_closed)

    async def _guard(self, job: "Callable[[], Awaitable[None]]") -> None:
        try:
            await job()
        except Exception as error:
            self.error = error
            self.end()

    def end(self) -> None:
        """Drop this session. `run` starts another."""
        self.up.clear()
        self._down.set()
        self._pending = {}
        self._outbox.clear()
        self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _send(
        self, kind: int, body: bytes, reply: int = 0, payload: "bytes | bytearray | memoryview" = b""
    ) -> object:
        """Queue a packet, and return a key that is pending until `reply` comes, or else until written."""
        header, size = bytes((kind,)), len(body) + len(payload)
        while size > 127:
            header += bytes((size & 127 | 128,))
            size >>= 7
        ticket = object()
        self._outbox.append((header + bytes((size,)) + body, ticket, payload))
        key = reply or ticket
        self._pending[key] = self._beat
        self._wake()
        return key

    async def _done(self, key: object) -> bool:
        pending = self._pending
        while key in pending and pending is self._pending:
            await self._changed.wait()
        return key not in pending

    def _finish(self, key: object) -> None:
        self._pending.pop(key, None)
        self._wake()

    async def _watch(self) -> None:
        beat_ms = min(self._wait_ms, self._ping_ms or self._wait_ms) // 4 + 1
        while True:
            await asyncio.sleep(beat_ms / 1000)
            for began in self._pending.values():
                if (self._beat - began) * beat_ms >= self._wait_ms:
                    raise OSError("timed out")
            self._beat += 1
            due = self._ping_ms and self._beat * beat_ms % self._ping_ms < beat_ms
            if due and self.connected and -_PINGRESP not in self._pending:
                self._send(_PINGREQ, b"", -_PINGRESP)

    async def _write(self) -> None:
        while True:
            while not self._outbox:
                await self._changed.wait()
            head, ticket, payload = self._outbox.pop(0)
            for at in range(0, len(payload) or 1, _PIECE_BYTES):  # the heap has no room to copy a long one
                self._stream.write(head + payload[at : at + _PIECE_BYTES])
                head = b""
                await self._stream.drain()
            payload = b""
            self._finish(ticket)

    async def _listen(self) -> None:
        self._stream = await self._connect()
        self._pending[-_CONNACK] = self._beat
        await self._done(self._send(_CONNECT, self._hello))  # a TLS handshake needs the stream to itself
        while True:
            kind, byte = await self._read(2)
            size, shift = byte & 127, 7
            while byte > 127 and shift < 28:
                byte = (await self._read(1))[0]
                size |= (byte & 127) << shift
                shift += 7
            if kind & 0xF4 == _PUBLISH and byte < 128 and size > 2:
                await self._receive(size - 2, kind & 2)
            elif size <= 2 + len(self._topics) and byte < 128:
                self._on_reply(kind, await self._read(size))
            else:
                raise OSError("bad packet")

    @seldom
    def _on_reply(self, kind: int, body: memoryview) -> None:
        if kind == _PUBACK and len(body) == 2:
            self._finish(body[0] << 8 | body[1])
            return
        if -kind not in self._pending or len(body) < (0 if kind == _PINGRESP else 2):
            raise OSError("bad packet")
        self._finish(-kind)
        if kind == _PINGRESP:
            return
        if kind == _CONNACK and body[1]:
            raise OSError("login refused, code %d" % body[1])
        if kind == _CONNACK and self._topics:
            filters = b"\0\1"  # the packet's id comes first
            for topic in self._topics:
                filters += _field(topic) + b"\1"
            self._send(_SUBSCRIBE, filters, -_SUBACK)
        # A SUBACK is the packet id, 1, and then a QoS for each topic. With no topics a CONNACK fits too.
        elif len(body) != 2 + len(self._topics) or max(body[1:]) > 1:
            raise OSError("subscription refused")
        else:
            self.sessions += 1
            self.up.set()

    @seldom
    async def _receive(self, size: int, id_bytes: int) -> None:
        high, low = await self._read(2)
        topic_bytes = high << 8 | low
        start = topic_bytes + id_bytes
        if start > size:
            raise OSError("bad packet")
        if size - start > self.most_bytes or topic_bytes > _MAX_TOPIC_BYTES:
            await self._skip(topic_bytes)
            packet_id = bytes(await self._read(id_bytes))
            await self._skip(size - start)
            self.skipped += 1
        else:
            body = await self._read(size)
            packet_id = bytes(body[topic_bytes:start])
            try:
                self._on_message(bytes(body[:topic_bytes]), bytes(body[start:]))
            except Exception as error:
                print("mqtt: handler failed:", repr(error))
                getattr(sys, "print_exception", id)(error)  # only MicroPython has it
        if id_bytes:
            await self._done(self._send(_PUBACK, packet_id))

    @seldom
    async def _skip(self, size: int) -> None:
        while size:
            size -= len(await self._read(min(size, _SKIP_BYTES)))
            for key in self._pending:  # replies are stuck behind this message, and are not late
                self._pending[key] = self._beat

    async def _read(self, size: int) -> memoryview:
        buffer = rest = memoryview(bytearray(size))
        while rest:
            count = await self._stream.readinto(rest)
            if not count:
                raise OSError("closed by the peer")
            rest = rest[count:]
        return buffer
