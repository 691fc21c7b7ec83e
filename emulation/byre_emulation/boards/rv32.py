"""The emulated RV32IMC board, apart from the emulator that runs it."""

import os
import struct
import subprocess
import tempfile
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import ClassVar

from byre.build import filesystem
from byre.errors import ByreError
from byre.system.files import whole
from byre_emulation.boards import image
from byre_emulation.boards.emulated import EmulatedBoard
from byre_emulation.boards.modem import SerialModem
from byre_emulation.boards.wiring import Line, Wiring

FLASH_BYTES = 2 * 1024 * 1024
DEFAULT_HEAP_BYTES = 128 * 1024
FIRST_AREA_BYTES = 65536  # of a growing heap: 64,000 once its tables are taken off
MIN_HEAP_BYTES = 4 * 1024
MAX_HEAP_BYTES = 1024 * 1024
TICKS_PERIOD = 1 << 30

# These follow port/board.h.
SETTINGS_ADDRESS = 0x8030_0000
_SETTINGS = struct.Struct("<6I32s32s")


class Rv32Board(EmulatedBoard):
    """Its flash is the littlefs image `flash.img`. The options are attributes too, read at each `start`.

    With `growing_heap` it has the RAM of an ESP32-C3 in place of a fixed heap of `heap_bytes`.
    `ticks_start_ms` is what `time.ticks_ms()` gives at boot; a negative value is that long before the wrap.
    With `cut_at_flash_operation` N, the power fails partway through the Nth erase or write since `start`.
    """

    arch = "rv32imc"
    _on_renode: ClassVar[bool]
    _programs: ClassVar[dict[str, str]] = {}  # needed on PATH, with their apt packages

    def __init__(
        self,
        folder: Path,
        *,
        seed: bytes | None = None,
        heap_bytes: int | None = None,
        growing_heap: bool = False,
        ticks_start_ms: int = 0,
        cut_at_flash_operation: int | None = None,
    ) -> None:
        super().__init__(folder, seed=seed, heap_bytes=heap_bytes or DEFAULT_HEAP_BYTES)
        self.growing_heap = growing_heap
        self.ticks_start_ms = ticks_start_ms
        self.cut_at_flash_operation = cut_at_flash_operation

    @classmethod
    def missing_tools(cls) -> str | None:
        return image.missing_tools(cls._programs)

    def write_files(self, files: Mapping[str, bytes]) -> None:
        self._check_stopped()
        if self.flash.exists():
            content = filesystem.add_files(self.flash.read_bytes(), files)
        else:
            content = filesystem.build_image(files, FLASH_BYTES)
        with whole(self.flash) as partial:
            partial.write_bytes(content)

    def read_files(self) -> dict[str, bytes]:
        return filesystem.read_image(self.flash.read_bytes()) if self.flash.exists() else {}

    def _power_on(self, power: ExitStack) -> tuple[subprocess.Popen[bytes], Wiring]:
        settings = self._settings()
        firmware = image.firmware_image()
        if not self.flash.exists():
            self.write_files({})
        if self.flash.stat().st_size != FLASH_BYTES:
            raise ByreError(
                f"{self.flash} is not a flash image of {FLASH_BYTES} bytes. Replace or delete it."
            )
        # The emulator sees plain names in a private folder, so no path of the user's needs quoting.
        scratch = Path(power.enter_context(tempfile.TemporaryDirectory(prefix="byre-board-")))
        (scratch / "settings.bin").write_bytes(settings)
        (scratch / "firmware.elf").symlink_to(firmware)
        (scratch / "flash.img").symlink_to(self.flash)
        console, link = self._make_lines(scratch)
        modem = SerialModem(link, link_up=self._link_up)
        self._feed_uart = modem.send_uart
        wiring = Wiring(console, modem, self.console_log)
        power.callback(wiring.close)
        return self._launch(scratch), wiring

    @abstractmethod
    def _make_lines(self, scratch: Path) -> tuple[Line, Line]:
        """The console's line and the modem's."""

    @abstractmethod
    def _launch(self, scratch: Path) -> subprocess.Popen[bytes]:
        """Start the emulator on `firmware.elf`, `settings.bin` and `flash.img` in `scratch`."""

    def _settings(self) -> bytes:
        heap_bytes = FIRST_AREA_BYTES if self.growing_heap else self.heap_bytes or DEFAULT_HEAP_BYTES
        if not MIN_HEAP_BYTES <= heap_bytes <= MAX_HEAP_BYTES:
            raise ByreError(
                f"The emulated board has no heap of {heap_bytes} bytes. "
                f"Choose from {MIN_HEAP_BYTES} to {MAX_HEAP_BYTES}."
            )
        return _SETTINGS.pack(
            self._on_renode,
            heap_bytes,
            self.growing_heap,
            self.ticks_start_ms % TICKS_PERIOD,
            self.cut_at_flash_operation or 0,
            self.seed is not None,
            self.seed or b"",
            os.urandom(32),
        )
