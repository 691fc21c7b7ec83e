"""What is plugged into a running board: a console, and a network."""

import asyncio
import contextlib
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

_CHUNK_BYTES = 65536


@dataclass(frozen=True)
class Line:
    """A serial line as FIFOs or terminals. `from_guest` may appear only once the emulator is up."""

    from_guest: Path
    to_guest: Path


class Network(Protocol):
    """What a board reaches the host's network through. All of it runs on the wiring's thread."""

    async def serve(self) -> None:
        """Work until cancelled, and then close every connection."""

    def set_link(self, up: bool) -> None: ...

    def drop_connections(self) -> None: ...


class Wiring:
    """Serves a board's console, its network and any other ports from a thread of its own, until `close`."""

    def __init__(
        self, console: Line | socket.socket, network: Network, console_log: Path, *ports: "Port"
    ) -> None:
        self._log = console_log.open("ab", buffering=0)
        self._console = Port(console, self._show)
        self.network = network
        self._ports = ports
        self._server: socket.socket | None = None
        self._client: socket.socket | None = None
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="board wiring", daemon=True)
        self._thread.start()

    def type(self, keys: bytes) -> None:
        self.call(lambda: self._console.write(keys))

    def console_port(self) -> int:
        """The REPL gives full control of the board, so nothing listens until someone asks."""
        if self._server is None:
            server = self._server = socket.create_server(("127.0.0.1", 0))
            self.call(lambda: self._loop.add_reader(server, self._accept, server))
        return int(self._server.getsockname()[1])

    def close(self) -> None:
        """Call this once the emulator has ended, so that the log gets its last words."""
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def call(self, action: Callable[[], None]) -> None:
        """Do that on the wiring's thread, and wait for it."""

        async def act() -> None:
            action()

        done: Future[None] = asyncio.run_coroutine_threadsafe(act(), self._loop)
        done.result()

    def _run(self) -> None:
        with self._log, asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        tasks = [asyncio.create_task(port.serve()) for port in (self._console, *self._ports)]
        tasks.append(asyncio.create_task(self.network.serve()))
        await self._closing.wait()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self._hang_up()
        if self._server:
            self._loop.remove_reader(self._server)
            self._server.close()

    def _show(self, data: bytes) -> None:
        self._log.write(data.replace(b"\r", b""))
        if self._client:
            try:
                self._client.sendall(data)
            except OSError:  # gone, or no longer reading
                self._hang_up()

    def _accept(self, server: socket.socket) -> None:
        self._hang_up()  # one terminal at a time, as on a serial port
        client = self._client = server.accept()[0]
        client.settimeout(5)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._loop.add_reader(client, self._type, client)

    def _type(self, client: socket.socket) -> None:
        try:
            keys = client.recv(_CHUNK_BYTES)
        except OSError:
            keys = b""
        if keys:
            self._console.write(keys)
        else:
            self._hang_up()

    def _hang_up(self) -> None:
        if self._client:
            self._loop.remove_reader(self._client)
            self._client.close()
            self._client = None


class Port:
    """The host's end of a serial line. Writes never block: they wait here until the emulator takes them."""

    def __init__(self, line: Line | socket.socket, on_data: Callable[[bytes], None]) -> None:
        self._line = line
        self._on_data = on_data
        self._files: tuple[int, int] | None = None
        self._unsent = bytearray()

    async def serve(self) -> None:
        """Carry bytes both ways until cancelled."""
        self._files = await _open(self._line)
        try:
            asyncio.get_running_loop().add_reader(self._files[0], self._read)
            self._flush()
            await asyncio.Future()
        finally:
            while self._read():
                pass
            self._release()

    def write(self, data: bytes) -> None:
        self._unsent += data
        self._flush()

    def _read(self) -> bool:
        if self._files is None:
            return False
        try:
            data = os.read(self._files[0], _CHUNK_BYTES)
        except BlockingIOError:
            return False
        except OSError:  # a terminal whose emulator has ended
            data = b""
        if data:
            self._on_data(data)
        else:
            self._release()
        return bool(data)

    def _flush(self) -> None:
        if self._files is None:
            return
        try:
            del self._unsent[: os.write(self._files[1], self._unsent)]
        except BlockingIOError:
            pass
        except OSError:  # likewise
            self._unsent.clear()
        if self._unsent:
            asyncio.get_running_loop().add_writer(self._files[1], self._flush)
        else:
            asyncio.get_running_loop().remove_writer(self._files[1])

    def _release(self) -> None:
        if self._files is not None:
            asyncio.get_running_loop().remove_reader(self._files[0])
            asyncio.get_running_loop().remove_writer(self._files[1])
            for file in self._files:
                os.close(file)
            self._files = None


async def _open(line: Line | socket.socket) -> tuple[int, int]:
    """A file to read from and one to write to. Neither blocks."""
    if isinstance(line, socket.socket):
        line.setblocking(False)
        return os.dup(line.fileno()), os.dup(line.fileno())
    while not line.from_guest.exists():
        await asyncio.sleep(0.02)
    # A FIFO opened for both directions needs nobody at its other end yet.
    import fcntl  # Windows has none, and `byre score` imports this file there

    flags = os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY
    files = os.open(line.from_guest, flags), os.open(line.to_guest, flags)
    # QEMU drops what a FIFO won't take. The modem's credit keeps it well within this size.
    with contextlib.suppress(OSError, AttributeError):  # only Linux's FIFOs have one to set
        fcntl.fcntl(files[0], fcntl.F_SETPIPE_SZ, 256 * 1024)
    return files
