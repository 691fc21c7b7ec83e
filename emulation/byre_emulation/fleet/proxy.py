"""A bad network between the nodes and the broker."""

import asyncio
import contextlib
import random
import socket
import threading
from collections import Counter
from typing import Self

from byre.errors import ByreError

_CONNECT, _PUBLISH = 1, 3
_MOST_DELAY_S = 1
_RECEIPTS = {1: b"\x40\x02", 2: b"\x50\x02"}  # by QoS: PUBACK and PUBREC, less the packet id


class FaultyProxy:
    """A loopback port that leads to an MQTT 3.1.1 broker, and mistreats the messages that pass.

    Each PUBLISH, either way, is lost with probability `loss`, or else sent twice with probability
    `duplicate`. With probability `delay` it is held for up to a second, while later ones pass it. The proxy
    acknowledges what it loses, so nobody notices, as on a lossy bridge. Each client id and direction
    has its own seeded draws, so one node's luck does not depend on the others' timing.
    Nothing at all passes to or from the client ids in `partitioned`, which may be changed at any time.
    """

    host = "127.0.0.1"

    def __init__(
        self,
        broker_host: str,
        broker_port: int,
        *,
        loss: float = 0,
        duplicate: float = 0,
        delay: float = 0,
        seed: int = 0,
    ) -> None:
        for name, probability in (("loss", loss), ("duplicate", duplicate), ("delay", delay)):
            if not 0 <= probability <= 1:
                raise ByreError(f"The fault {name}={probability} is not a probability; give one from 0 to 1.")
        self.loss, self.duplicate, self.delay = loss, duplicate, delay
        self.partitioned: set[str] = set()
        self.dropped: Counter[str] = Counter()  # by direction: "up" or "down"
        self.port = 0
        self._broker = (broker_host, broker_port)
        self._seed = seed
        self._draws: dict[tuple[str, str], random.Random] = {}  # these outlast a connection
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        listener = socket.create_server((self.host, self.port), backlog=socket.SOMAXCONN)
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), name="faults", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        if self._thread is not None:
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()
            self._thread = None

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # its exit cancels the relays
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._relay, sock=listener, backlog=socket.SOMAXCONN)
        await self._stopping.wait()
        server.close()

    async def _relay(self, from_node: asyncio.StreamReader, to_node: asyncio.StreamWriter) -> None:
        # asyncio turns Nagle's delay off only on sockets of its own making.
        to_node.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.closing(to_node), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            header, body = await _read_packet(from_node)
            if header[0] >> 4 != _CONNECT:
                return
            client_id = _client_id(body)
            if client_id in self.partitioned:
                return
            from_broker, to_broker = await asyncio.open_connection(*self._broker)
            to_broker.write(header + body)
            await asyncio.gather(
                self._pump(client_id, "up", from_node, to_node, to_broker),
                self._pump(client_id, "down", from_broker, to_broker, to_node),
            )

    async def _pump(
        self,
        client_id: str,
        direction: str,
        source: asyncio.StreamReader,
        back: asyncio.StreamWriter,
        onward: asyncio.StreamWriter,
    ) -> None:
        """Carry packets one way. Closing `onward` ends the other way too."""
        key = (client_id, direction)
        draws = self._draws.setdefault(key, random.Random(repr((self._seed, *key))))
        with contextlib.closing(onward), contextlib.suppress(OSError, EOFError):
            while True:
                header, body = await _read_packet(source)
                copies, delay_s = self._fate(draws) if header[0] >> 4 == _PUBLISH else (1, 0)
                if client_id in self.partitioned:
                    continue
                if copies and delay_s:
                    self._loop.call_later(delay_s, _write_if_open, onward, (header + body) * copies)
                    continue
                if copies:
                    onward.write((header + body) * copies)
                    await onward.drain()
                    continue
                self.dropped[direction] += 1
                if receipt := _RECEIPTS.get(header[0] >> 1 & 3):
                    after_topic = _field_end(body, 0)
                    back.write(receipt + body[after_topic : after_topic + 2])

    def _fate(self, draws: random.Random) -> tuple[int, float]:
        """How many times a message arrives, and how late. All draws are made, so faults are independent."""
        lost, doubled = draws.random() < self.loss, draws.random() < self.duplicate
        late, delay_s = draws.random() < self.delay, draws.uniform(0, _MOST_DELAY_S)
        return 0 if lost else 1 + doubled, late * delay_s


def _write_if_open(stream: asyncio.StreamWriter, data: bytes) -> None:
    if not stream.is_closing():
        stream.write(data)


async def _read_packet(source: asyncio.StreamReader) -> tuple[bytes, bytes]:
    """The fixed header, and the rest."""
    header = await source.readexactly(2)
    while header[-1] & 128:
        if len(header) == 5:
            raise EOFError("not MQTT")
        header += await source.readexactly(1)
    size = sum((byte & 127) << 7 * index for index, byte in enumerate(header[1:]))
    return header, await source.readexactly(size)


def _field_end(body: bytes, start: int) -> int:
    return start + 2 + int.from_bytes(body[start : start + 2])


def _client_id(connect_body: bytes) -> str:
    start = _field_end(connect_body, 0) + 4  # past the protocol's name, level, flags and keep-alive
    return connect_body[start + 2 : _field_end(connect_body, start)].decode(errors="replace")
