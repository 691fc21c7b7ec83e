"""The emulated ESP32-C3 as a `Board`: its flash, its UART, and the network that it finds."""

import json
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from byre.build import filesystem
from byre.errors import ByreError
from byre.flashing import firmware
from byre.system.files import whole
from byre.system.processes import spawn
from byre_emulation.boards.emulated import EmulatedBoard
from byre_emulation.boards.esp32c3 import files
from byre_emulation.boards.esp32c3.access_point import AccessPoint
from byre_emulation.boards.esp32c3.panel import Panel, Stats
from byre_emulation.boards.wiring import Port, Wiring

FLASH_SIZES = tuple(megabytes << 20 for megabytes in (4, 8, 16))
DEFAULT_WIFI = ("barn", "")
_ERASED = b"\xff"


class Esp32c3Board(EmulatedBoard):
    """A new board has MicroPython and no files; `write_image` gives it what `byre flash --out` wrote.

    `wifi` is the name and password of the network in range; an empty password makes it an open one.
    Left out, it is the first network in the node's settings, or else the open network "barn".
    What `send_uart` queues arrives at the baud rate that the board has set, by its own clock.
    With `idle_speed` 20, the time in which the chip only waits passes twenty times as fast.
    """

    arch = "rv32imc"

    def __init__(
        self,
        folder: Path,
        *,
        seed: bytes | None = None,
        flash_bytes: int = FLASH_SIZES[0],
        wifi: tuple[str, str] | None = None,
        idle_speed: float = 1,
    ) -> None:
        super().__init__(folder, seed=seed)
        if flash_bytes not in FLASH_SIZES:
            raise ByreError(f"The emulated ESP32-C3 has 4, 8 or 16 MB of flash, not {flash_bytes:,} bytes.")
        self.flash_bytes = flash_bytes
        self.wifi = wifi
        self.uart_output = bytearray()  # all that the board has sent on UART1
        self._panel = Panel()
        self.idle_speed = idle_speed

    @classmethod
    def missing_tools(cls) -> str | None:
        return files.missing_tools()

    @property
    def idle_speed(self) -> float:
        """It can be changed while the board runs."""
        return self._panel.idle_speed

    @idle_speed.setter
    def idle_speed(self, speed: float) -> None:
        if not 0.01 <= speed <= 1e6:
            raise ByreError(f"Idle time can pass from 0.01 to a million times as fast, not {speed:g} times.")
        self._panel.idle_speed = speed

    def write_image(self, image: bytes) -> None:
        """Replace the whole flash. It grows to the smallest size that holds the image, if it must."""
        self._check_stopped()
        size = next((size for size in FLASH_SIZES if size >= max(len(image), self.flash_bytes)), None)
        if size is None or not _is_for_this_chip(image):
            raise ByreError(
                "That is not a whole image for an ESP32-C3; make one with `byre flash --chip esp32c3 --out`."
            )
        self._write_flash(image.ljust(size, _ERASED))

    def write_files(self, files: Mapping[str, bytes]) -> None:
        self._check_stopped()
        flash = bytearray(self._read_flash())
        place = _filesystem_in(flash)
        if flash[place].strip(_ERASED):
            flash[place] = filesystem.add_files(bytes(flash[place]), files)
        else:
            flash[place] = filesystem.build_image(files, place.stop - place.start)
        self._write_flash(flash)

    def read_files(self) -> dict[str, bytes]:
        flash = self._read_flash()
        image = flash[_filesystem_in(flash)]
        return filesystem.read_image(image) if image.strip(_ERASED) else {}

    def stats(self) -> Stats:
        """They can still be read after `stop`."""
        return self._panel.stats()

    def _power_on(self, power: ExitStack) -> tuple[subprocess.Popen[bytes], Wiring]:
        emulator, rom = files.emulator(), files.rom()
        name, password = self.wifi or self._wifi_in_settings()
        panel_path = Path(power.enter_context(tempfile.TemporaryDirectory(prefix="byre-board-"))) / "panel"
        speed, self._panel = self.idle_speed, Panel.create(panel_path)
        self._panel.idle_speed = speed
        if self.seed is not None:
            self._panel.seeded, self._panel.seed[:] = True, self.seed
        if not self.flash.exists():
            self._write_flash(self._read_flash())

        pairs = [
            socket.socketpair(type=kind) for kind in (socket.SOCK_STREAM,) * 2 + (socket.SOCK_SEQPACKET,)
        ]
        console, uart, air = (power.enter_context(ours) for ours, _ in pairs)
        uart_port = Port(uart, self.uart_output.extend)
        self._feed_uart = uart_port.write
        access_point = AccessPoint(air, name, password, link_up=self._link_up)
        wiring = Wiring(console, access_point, self.console_log, uart_port)
        power.callback(wiring.close)
        with ExitStack() as handed_over, self.emulator_log.open("wb") as log:
            ends = [handed_over.enter_context(theirs).fileno() for _, theirs in pairs]
            command = [emulator, rom, self.flash, panel_path, *map(str, ends)]
            return spawn(list(map(str, command)), pass_fds=ends, stdout=log, stderr=log), wiring

    def _wifi_in_settings(self) -> tuple[str, str]:
        try:
            name, password = json.loads(self.read_files()["settings.json"])["wifi"][0]
        except (ByreError, LookupError, ValueError):  # the board itself will say what is wrong with its files
            return DEFAULT_WIFI
        return name, password or ""

    def _read_flash(self) -> bytes:
        if not self.flash.exists():
            return files.micropython().data.ljust(self.flash_bytes, _ERASED)
        if self.flash.stat().st_size not in FLASH_SIZES:
            raise ByreError(f"{self.flash} is not a flash image of 4, 8 or 16 MB. Replace or delete it.")
        return self.flash.read_bytes()

    def _write_flash(self, content: bytes | bytearray) -> None:
        with whole(self.flash) as partial:
            partial.touch(mode=0o600)  # it may hold a farm's passwords
            partial.write_bytes(content)


def _filesystem_in(flash: bytes | bytearray) -> slice:
    table = firmware.partitions(bytes(flash[firmware.TABLE_AT :]))
    if not table:
        raise ByreError("The board's flash has no partition table. Write an image to it again.")
    partition = firmware.filesystem_partition(table, len(flash))
    return slice(partition.offset, partition.offset + partition.size)


def _is_for_this_chip(image: bytes) -> bool:
    if not (app := firmware.app_partition(firmware.partitions(image[firmware.TABLE_AT :]))):
        return False
    return firmware.Firmware(image[: app.offset + app.size], "The image").chip == files.CHIP
