"""Stands in for the modules that an ESP32's image has built in: onewire, ds18x20, network and ntptime."""

from byre_emulation.parts.onboard import machine
from byre_emulation.parts.onboard.models import dallas_crc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MODULES = ("onewire", "ds18x20", "network", "ntptime")
STA_IF, STAT_IDLE, STAT_CONNECTING, STAT_NO_AP_FOUND, _HANDSHAKE_TIMEOUT = 0, 1000, 1001, 201, 15

AP_IF, AUTH_WPA2_PSK = 1, 3

own_point: "dict[str, Any]" = {}  # how the node's own access point is set, while it is on
access_points: "dict[str, str]" = {}  # each one's password
ntp: "dict[str, int]" = {}  # "seconds" from the port's epoch, while a server can be reached


class OneWireError(Exception):
    pass


class OneWire:
    def __init__(self, pin: machine.Pin) -> None:
        self._pin = pin.number

    def present(self) -> "list[Any]":
        return [part for part in machine.wired["wire", self._pin] if part.value is not None]


class DS18X20:
    def __init__(self, wire: OneWire) -> None:
        self._wire = wire

    def scan(self) -> "list[bytes]":
        return [part.rom for part in self._wire.present()]

    def convert_temp(self) -> None:
        if not self._wire.present():
            raise OneWireError
        for part in self._wire.present():
            part.command(0x44)

    def read_scratch(self, rom: bytes) -> bytes:
        replies: list[bytes] = [part.command(0xBE) for part in self._wire.present() if part.rom == rom]
        scratch = replies[0] if replies else b"\xff" * 9
        if dallas_crc(scratch):
            raise Exception("CRC error")
        return scratch


class WLAN:
    """One radio, however often it is asked for. Once `wedged`, it joins nothing until it is restarted."""

    PM_NONE = 0
    on = wedged = False
    reconnects = -1
    wanted: "Any" = None

    def __init__(self, interface: int) -> None:
        self._is_point = interface == AP_IF

    def active(self, on: bool) -> None:
        if self._is_point:
            own_point.clear()
        else:
            WLAN.on, WLAN.wedged = on, WLAN.wedged and on

    def config(self, **settings: "Any") -> None:
        if self._is_point:
            own_point.update(settings)
        else:
            WLAN.reconnects = settings.get("reconnects", self.reconnects)

    def ifconfig(self) -> "tuple[str]":
        return ("127.0.0.1",)

    def connect(self, name: str, password: str) -> None:
        if not self.on or self.wanted:
            raise OSError("Wifi Internal State Error")
        WLAN.wanted = name, password

    def disconnect(self) -> None:
        WLAN.wanted = None

    def isconnected(self) -> bool:
        return bool(self.wanted and not self.wedged and access_points.get(self.wanted[0]) == self.wanted[1])

    def status(self, what: str = "") -> int:
        if what == "stations":
            return 0
        if what == "rssi":
            return -60
        if not self.wanted:
            return STAT_IDLE
        if self.wanted[0] not in access_points:
            return STAT_NO_AP_FOUND
        return STAT_CONNECTING if self.reconnects < 0 else _HANDSHAKE_TIMEOUT  # as network_wlan.c does


def time() -> int:
    if "seconds" not in ntp:
        raise OSError(116)
    return ntp["seconds"]
