"""Find serial ports, and open one or say why it won't."""

import contextlib
import errno
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import serial
from serial.tools import list_ports

from byre.errors import ByreError

_ESPRESSIF = 0x303A
# The other makers are those of the USB bridges on ESP32 boards: Silicon Labs, WCH, FTDI and Prolific.
_VENDORS = {_ESPRESSIF, 0x10C4, 0x1A86, 0x0403, 0x067B}
CONSOLE_BAUD = 115200


@dataclass(frozen=True)
class NativeUsb:
    """A chip that is its own USB device. At a restart it leaves, and may come back under another name.

    Its product id and serial number can change too, so it is known by the socket that it is plugged into.
    """

    socket: str  # empty where the system does not say

    def port(self) -> str | None:
        """Its name now, or None while it is away."""
        found = [port for port, usb in _native_ports().items() if usb == self]
        return found[0] if len(found) == 1 else None


def _native_ports() -> dict[str, NativeUsb]:
    return {
        port.device: NativeUsb((port.location or "").partition(":")[0])  # what follows is the interface
        for port in list_ports.comports()
        if port.vid == _ESPRESSIF
    }


def native_usb(port: str) -> NativeUsb | None:
    """None for a port that goes through a USB bridge, whose name outlasts a restart."""
    ports = _native_ports()
    return ports.get(port) or ports.get(os.path.realpath(port))


def board_ports() -> list[str]:
    return sorted(port.device for port in list_ports.comports() if port.vid in _VENDORS)


def only_port(chosen: str | None = None) -> str:
    ports = [chosen] if chosen else board_ports()
    if not ports:
        raise ByreError("No board is plugged in; try a USB cable that carries data, or name it with --port.")
    if len(ports) > 1:
        raise ByreError(f"Several boards are plugged in ({', '.join(ports)}); choose one with --port.")
    return ports[0]


def obstacle(port: str) -> str | None:
    """Why this local port can't be used, and how to mend that."""
    if sys.platform == "win32":  # where a port is no file, and only opening it tells
        return None
    import grp

    if not os.path.exists(port):
        return f"There is no port {port}; plug the board in, or check the name"
    if not os.access(port, os.R_OK | os.W_OK):
        group = "dialout"
        with contextlib.suppress(KeyError):
            group = grp.getgrgid(os.stat(port).st_gid).gr_name
        return f"You may not use {port}; run `sudo usermod -aG {group} $USER`, and log in again"
    if holder := _holder(os.path.realpath(port)):
        return f"{port} is busy: {holder} has it open; close that"
    return None


def _holder(device: str) -> str | None:
    """Most terminals take no lock, so look for one that has the port open. Only Linux says."""
    if device.startswith("/dev/pts/"):  # whoever made a pseudo-terminal commonly keeps it open
        return None
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if any(os.path.realpath(link) == device for link in (process / "fd").iterdir()):
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return None


def open_port(port: str) -> serial.Serial:
    """DTR and RTS are left as they are, since changing one before the other resets the board."""
    if "://" not in port and (problem := obstacle(port)):
        raise ByreError(problem + ".")
    try:
        return serial.serial_for_url(port, CONSOLE_BAUD, timeout=0.1, exclusive=True)
    except (OSError, ValueError) as error:
        # On Windows a port that is in use is denied, and pyserial passes on only the words.
        if getattr(error, "errno", None) in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in str(error):
            raise ByreError(f"{port} is busy; close the program that has it, such as `byre logs`.") from error
        raise ByreError(f"Cannot open {port} ({error}); check that it is the board's serial port.") from error
