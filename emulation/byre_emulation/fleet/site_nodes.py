"""A site's nodes on emulated boards, as `byre flash` would leave them, and the network between."""

import contextlib
import random
import socket
import threading
from pathlib import Path
from typing import Self

from byre.flashing.chips import chip_named
from byre.flashing.plan import NodeImage
from byre.site.folder import Site
from byre_emulation.boards.qemu import QemuBoard

# The loader runs this once it has found the slot. It adds the scenario to the node's jobs.
_HOOK = """\
def add_scenario():
    from byre_node import start
    program = start.program_for(start.read_settings())
    make = program.station
    async def act(station):
        import asyncio
        await scenario(station)
        await asyncio.Event().wait()
    def station(*arguments):
        made = make(*arguments)
        made.jobs.insert(0, act(made))
        return made
    program.station = station
"""
# For a scenario that makes time leap. The node then takes no time from the coordinator.
LEAPING = """\
import asyncio, sys, time
leapt_ms = 0
def take_over_time(station, now_ms):
    station.link.on(15, id)  # frames.CLOCK
    for name in ("byre_node.station.guard", "byre_node.core"):
        sys.modules[name].ticks_ms = lambda: time.ticks_ms() + leapt_ms & 0x3FFFFFFF
    station.clock.boot_ms = now_ms - station.clock.uptime_ms()
def leap(station, milliseconds):
    global leapt_ms
    leapt_ms = leapt_ms + milliseconds & 0x3FFFFFFF
    return station.clock.now_ms()
async def until(condition):
    while not condition():
        await asyncio.sleep_ms(1)
"""
_MOST_BYTES_BEFORE_A_DROP = 20_000


def flashed_board(site: Site, node: str, folder: Path, scenario: str = "") -> QemuBoard:
    """`scenario` defines `async def scenario(station)`, which then runs on the board at each boot."""
    files = NodeImage(site, node).files(chip_named("esp32c3"))
    if scenario:
        loader = files["main.py"].replace(b"    main(slot)", b"    add_scenario()\n    main(slot)")
        files["main.py"] = f"{scenario}\n{_HOOK}".encode() + loader
    board = QemuBoard(folder)
    board.write_files(files)
    return board


class Relay:
    """A loopback port that leads to another. It counts what passes, and drops a share of its connections.

    It knows nothing of TLS or MQTT. A doomed connection breaks after a seeded number of bytes.
    """

    def __init__(self, port: int, drop: float = 0, seed: int = 0) -> None:
        self._target, self._drop, self._draws = ("127.0.0.1", port), drop, random.Random(seed)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.bytes = self.pieces = self.connections = self.dropped = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                self.connections += 1
                is_doomed = self._draws.random() < self._drop
                life = [self._draws.randrange(_MOST_BYTES_BEFORE_A_DROP) if is_doomed else 1 << 62]
                threading.Thread(target=self._join, args=(near, life), daemon=True).start()

    def _join(self, near: socket.socket, life: list[int]) -> None:
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            down = threading.Thread(target=self._carry, args=(far, near, life), daemon=True)
            down.start()
            self._carry(near, far, life)
            down.join()
            with self._lock:
                self.dropped += life[0] < 0

    def _carry(self, source: socket.socket, sink: socket.socket, life: list[int]) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1400):
                with self._lock:
                    life[0] -= len(data)
                    self.bytes += len(data)
                    self.pieces += 1
                if life[0] < 0:
                    break
                sink.sendall(data)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
