"""What the boards whose processor is emulated have in common: power, a flash image, a console and a link."""

import subprocess
from abc import abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from byre.errors import ByreError
from byre.system.processes import end
from byre_emulation.boards.base import Board
from byre_emulation.boards.wiring import Wiring


class EmulatedBoard(Board):
    """Its folder holds `flash.img`, `console.log` and the emulator's own `emulator.log`."""

    _feed_uart: Callable[[bytes], None]  # set at power-on, and called on the wiring's thread

    def __init__(self, folder: Path, *, seed: bytes | None = None, heap_bytes: int | None = None) -> None:
        super().__init__(folder, seed=seed, heap_bytes=heap_bytes)
        self.flash = folder.absolute() / "flash.img"
        self.emulator_log = folder / "emulator.log"
        self._link_up = True
        self._process: subprocess.Popen[bytes] | None = None
        self._wiring: Wiring | None = None
        self._power = ExitStack()

    def start(self) -> None:
        if self.running:
            return
        self.stop()
        if self.seed is not None and len(self.seed) != 32:
            raise ValueError(f"a board's seed has 32 bytes, not {len(self.seed)}")
        if reason := self.missing_tools():
            raise ByreError(reason)
        with ExitStack() as power:
            self._process, self._wiring = self._power_on(power)
            power.enter_context(self._process)
            power.callback(end, self._process)
            self._power = power.pop_all()

    def stop(self) -> None:
        self._process = self._wiring = None
        self._power.close()

    @property
    def running(self) -> bool:
        process = self._process
        return process is not None and process.poll() is None

    def console_url(self) -> str:
        """The running board's REPL, for `mpremote connect` or pyserial. It lasts until `stop`."""
        return f"socket://127.0.0.1:{self._plugged_in().console_port()}"

    def type(self, keys: bytes) -> None:
        """Send those keys to the running board's console."""
        self._plugged_in().type(keys)

    def send_uart(self, data: bytes) -> None:
        """Queue bytes for the running board's UART1."""
        self._plugged_in().call(lambda: self._feed_uart(data))

    def drop_connections(self) -> None:
        """Break every connection. The guest gets ECONNRESET, and its peers see it close."""
        if self._wiring:
            self._wiring.call(self._wiring.network.drop_connections)

    def set_link(self, up: bool) -> None:
        """While the link is down nothing is carried, new connections fail, and peers are not told."""
        self._link_up = up
        if wiring := self._wiring:
            wiring.call(lambda: wiring.network.set_link(up))

    @abstractmethod
    def _power_on(self, power: ExitStack) -> tuple[subprocess.Popen[bytes], Wiring]:
        """Start the emulator and its wiring. `power` is closed once the emulator has ended."""

    def _plugged_in(self) -> Wiring:
        if self._wiring is None:
            raise RuntimeError("start the board before connecting to it")
        return self._wiring

    def _check_stopped(self) -> None:
        if self.running:
            raise RuntimeError("stop the board before writing to its flash")
