"""A board in its bootloader, through esptool."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress

import esptool.cmds
from esptool.util import FatalError, flash_size_bytes

from byre.errors import ByreError
from byre.flashing.chips import chip_named
from byre.flashing.ports import CONSOLE_BAUD, native_usb, open_port

if sys.platform == "win32":
    _TerminalError = OSError
else:
    from termios import error as _TerminalError

_HINT = "hold its BOOT button while you plug it in, or try another cable or a lower --baud"
_RETURN_S = 2  # for a USB device that has restarted to be listed again
_PSRAM_MB = {1: 8, 2: 2, 3: 16, 4: 4}  # by the code in an ESP32-S3's fuses


@contextmanager
def _quietly(port: str, doing: str) -> Iterator[None]:
    """esptool prints as it goes, and its errors run to several lines."""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    except (FatalError, OSError, _TerminalError, StopIteration) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".") or "it stopped answering"
        raise ByreError(f"Cannot {doing} the board on {port} ({cause}); {_HINT}.") from error


class Loader:
    """Closing it restarts the board."""

    def __init__(self, port: str, baud: int) -> None:
        self.port, self.usb = port, native_usb(port)
        self._serial = open_port(port)
        try:
            self._connect(baud)
        except ByreError:
            if not self.usb:
                raise
            # On an ESP32-S3 MicroPython and the loader are different USB devices, so the first attempt
            # starts the loader and loses the port.
            time.sleep(_RETURN_S)
            if not (found := self.usb.port()):
                raise
            self.port, self._serial = found, open_port(found)
            self._connect(baud)

    def _connect(self, baud: int) -> None:
        port = self.port
        try:
            with _quietly(port, "reach"):
                self._esp = esptool.cmds.detect_chip(self._serial, CONSOLE_BAUD)
                self.chip = chip_named(self._esp.CHIP_NAME)
                if self._esp.secure_download_mode or self._esp.get_flash_encryption_enabled():
                    raise ByreError(f"The board on {port} has its flash locked or encrypted; use another.")
                self._esp = esptool.cmds.run_stub(self._esp)
                if baud != CONSOLE_BAUD:
                    self._esp.change_baud(baud)
                esptool.cmds.attach_flash(self._esp)
                size = esptool.cmds.detect_flash_size(self._esp)
                if size is None:
                    raise ByreError(f"The flash of the board on {port} does not answer; unplug its wiring.")
                self.flash_bytes: int = flash_size_bytes(size)
                self._esp.flash_set_parameters(self.flash_bytes)
        except BaseException:
            self._serial.close()
            raise

    def built_in_psram_bytes(self) -> int:
        """Only an ESP32-S3 says, and only of PSRAM inside its own package. Otherwise this is 0."""
        if not hasattr(self._esp, "get_psram_cap"):
            return 0
        with _quietly(self.port, "read"):
            return _PSRAM_MB.get(self._esp.get_psram_cap(), 0) << 20

    def read(self, offset: int, size: int) -> bytes:
        with _quietly(self.port, "read"):
            return self._esp.read_flash(offset, size)

    def write(self, offset: int, data: bytes) -> None:
        """esptool compares the flash's MD5 afterwards, and raises if it differs."""
        size = f"{self.flash_bytes >> 20}MB"  # which goes into a bootloader's header
        with _quietly(self.port, "write to"):
            esptool.cmds.write_flash(self._esp, [(offset, data)], flash_size=size, no_progress=True)

    def close(self) -> None:
        with closing(self._serial), suppress(ByreError), _quietly(self.port, "restart"):
            if not self.usb:
                esptool.cmds.reset_chip(self._esp)
                return
            # A reset over the chip's own USB does not read the BOOT pin again, so a board that was plugged
            # in with BOOT held would stay in its loader. The watchdog resets the whole chip.
            esp = self._esp
            if hasattr(esp, "RTC_CNTL_FORCE_DOWNLOAD_BOOT_MASK"):  # which `machine.bootloader()` sets
                esp.write_reg(esp.RTC_CNTL_OPTION1_REG, 0, esp.RTC_CNTL_FORCE_DOWNLOAD_BOOT_MASK)
            esptool.cmds.reset_chip(esp, "watchdog-reset")
