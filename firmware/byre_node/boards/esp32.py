"""An ESP32 of any kind, on Wi-Fi. `network` and `machine` are imported late, so CPython can load this."""

import asyncio
import os
import time

from byre_node import start
from byre_node.boards import sockets
from byre_node.compat import const, seldom, tidy
from byre_node.station import journal
from byre_node.station.clock import epoch_s

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

_CHECK_S = const(5)
_CHECKS_AN_NTP = const(180)
_TRIES_A_LOOK_UP = const(10)
_TRIES_A_REJOIN = const(15)  # an access point can hold on to a station that it no longer serves
_state: "dict[str, Any]" = {"address": None, "failures": 0, "trouble": "not joined"}


def _radio() -> "Any":
    import network

    return network.WLAN(network.STA_IF)


def wake_radio() -> None:
    _radio().active(True)


def entropy() -> bytes:
    wake_radio()  # the generator is truly random only while the radio is on
    return os.urandom(32)


@seldom
def signal_dbm() -> "int | None":
    return _radio().status("rssi") if _radio().isconnected() else None


@seldom
def wifi_state() -> str:
    return "joined, at %d dBm" % _radio().status("rssi") if _radio().isconnected() else _state["trouble"]


@seldom
async def open_stream(host: str, port: int, tls: "dict[str, Any] | None" = None) -> sockets.SocketStream:
    """A look-up blocks everything, for long when the internet is down, so its answer is kept for a while."""
    if not _radio().isconnected():
        raise OSError("Wi-Fi: " + wifi_state())
    failures = _state["failures"]
    _state["failures"] = failures + 1
    if failures % _TRIES_A_REJOIN == _TRIES_A_REJOIN - 1:
        _radio().disconnect()
        raise OSError("Wi-Fi: joining afresh")
    if not _state["address"] or _state["address"][0] != (host, port) or failures % _TRIES_A_LOOK_UP == 1:
        _state["address"] = (host, port), sockets.look_up(host, port)
    _prepare_for_tls()
    tidy(True)  # a session's objects last
    try:
        stream = await sockets.open_stream(host, port, tls, _state["address"][1])
    finally:
        tidy(False)
    _state["failures"] = 0
    return stream


async def keep_online(station: "Station | None") -> None:
    """Join a network whenever there is none, and ask NTP when the coordinator gives no time."""
    checks = 0
    while True:
        if not _radio().isconnected():
            await _join()
            continue
        await asyncio.sleep(_CHECK_S)
        if checks % _CHECKS_AN_NTP == 1 and (not station or station.needs_time):
            _ask_ntp(station)
        checks += 1


def _join() -> "Any":
    from byre_node.boards.joining import join

    settings = start.read_settings()
    return join(_radio(), settings["wifi"], "setup" in settings, _state)


@seldom
def _prepare_for_tls() -> None:
    """Only TLS reads the system's clock, for a certificate's dates. No reading takes its time from there."""
    import machine

    from byre_node.memory import check_room_for_tls

    check_room_for_tls()
    unix_s = (journal.board_clock.now_ms() or 0) // 1000 or start.read_settings()["flashed_s"]
    year, month, day, hour, minute, second, weekday = time.gmtime(unix_s - epoch_s())[:7]
    machine.RTC().datetime((year, month, day, weekday, hour, minute, second, 0))


@seldom
def _ask_ntp(station: "Station | None") -> None:
    import ntptime

    try:
        time_ms = 1000 * (ntptime.time() + epoch_s())
    except (OSError, ValueError, OverflowError):
        return
    if station:
        station.set_time(time_ms)
    else:
        journal.board_clock.boot_ms = time_ms - journal.board_clock.uptime_ms()
