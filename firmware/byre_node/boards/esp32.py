"""An ESP32 of any kind, on Wi-Fi. `network` and `machine` are imported late, so CPython can load this."""

import asyncio
import json
import os
import time

from byre_node.boards import sockets
from byre_node.compat import const
from byre_node.station import guard
from byre_node.station.clock import epoch_s
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

_JOIN_S = const(30)
_JOINS_A_RESTART = const(4)  # of the radio, whose driver can wedge
_CHECK_S = const(5)
_CHECKS_AN_NTP = const(180)
_JOINS_A_SETUP = const(6)  # or twice round the networks: a router's restart must not open the page
_CHECKS_A_JOIN = const(60)  # while a phone is on the page, as each search interrupts it
_OWN_NETWORK = const("wifi")  # the file with the one that the farmer gave
_TRIES_A_LOOK_UP = const(10)
_TRIES_A_REJOIN = const(15)  # an access point can hold on to a station that it no longer serves

_broker: "dict[str, Any]" = {"address": None, "failures": 0}


def _radio() -> "Any":
    import network

    return network.WLAN(network.STA_IF)


def wake_radio() -> None:
    _radio().active(True)


def entropy() -> bytes:
    wake_radio()  # the generator is truly random only while the radio is on
    return os.urandom(32)


def signal_dbm() -> "int | None":
    return _radio().status("rssi") if _radio().isconnected() else None


def wifi_state() -> str:
    import network

    radio = _radio()
    if radio.isconnected():
        return "joined, at %d dBm" % radio.status("rssi")
    causes = {network.STAT_WRONG_PASSWORD: "wrong password", network.STAT_NO_AP_FOUND: "network not found"}
    return causes.get(radio.status(), "not joined")


async def open_stream(host: str, port: int, tls: "dict[str, Any] | None" = None) -> sockets.SocketStream:
    """A look-up blocks everything, for long when the internet is down, so its answer is kept for a while."""
    radio = _radio()
    if not radio.isconnected():
        raise OSError("Wi-Fi: " + wifi_state())
    failures = _broker["failures"]
    _broker["failures"] = failures + 1
    if failures % _TRIES_A_REJOIN == _TRIES_A_REJOIN - 1:
        radio.disconnect()
        raise OSError("Wi-Fi: joining afresh")
    if not _broker["address"] or failures % _TRIES_A_LOOK_UP == 1:
        _broker["address"] = sockets.look_up(host, port)
    stream = await sockets.open_stream(host, port, tls, _broker["address"])
    _broker["failures"] = 0
    return stream


def _set_system_clock(unix_s: int) -> None:
    """Only TLS reads it, to check a certificate's dates. No reading takes its time from here."""
    import machine

    year, month, day, hour, minute, second, weekday = time.gmtime(unix_s - epoch_s())[:7]
    machine.RTC().datetime((year, month, day, weekday, hour, minute, second, 0))


async def keep_online(settings: "dict[str, Any]", station: "Station | None") -> None:
    """Join each known network in turn until one answers, and ask NTP when the coordinator gives no time."""
    radio, joins, checks, failures, waited = _radio(), 0, 0, 0, 0
    networks = _own_networks() + settings["wifi"]
    setup: Any = None
    _set_system_clock(settings["flashed_s"])
    while True:
        if setup and setup.offered:
            offered, setup.offered = setup.offered, None
            await _join(radio, offered, False)
            setup.news = "That did not work: %s." % wifi_state()
            if radio.isconnected():
                Storage(".").write(_OWN_NETWORK, json.dumps([offered]).encode())
                networks = [offered] + settings["wifi"]
        elif not radio.isconnected():
            waited += 1
            if not (setup and setup.in_use and waited % _CHECKS_A_JOIN):
                joins, failures = joins + 1, failures + 1
                if networks:
                    await _join(radio, networks[(joins - 1) % len(networks)], joins % _JOINS_A_RESTART == 0)
        if radio.isconnected():
            failures = 0
            if setup:
                setup = await setup.close()
        elif not setup and "setup" in settings and failures >= max(_JOINS_A_SETUP, 2 * len(networks)):
            setup = await _open_setup(settings)
        await asyncio.sleep(_CHECK_S)
        if radio.isconnected():
            if checks % _CHECKS_AN_NTP == 1 and (not station or station.needs_time):
                _ask_ntp(station)
            checks += 1
        if station and (now_ms := station.clock.now_ms()):
            _set_system_clock(now_ms // 1000)


def _own_networks() -> "list[list[str]]":
    try:
        with open(_OWN_NETWORK) as file:
            return json.load(file)
    except (OSError, ValueError):
        return []


async def _open_setup(settings: "dict[str, Any]") -> "Any":
    try:
        from byre_node.boards.setup import Setup

        setup = Setup(settings)
        await setup.open()
    except (OSError, MemoryError) as error:
        guard.log("no set-up page: %r" % error)
        return None
    guard.log("opened the set-up page")
    return setup


async def _join(radio: "Any", network: "list[str]", restart: bool) -> None:
    try:
        radio.disconnect()
        if restart:
            radio.active(False)
        radio.active(True)
        radio.config(pm=radio.PM_NONE)  # a dozing radio loses packets on many routers
        radio.connect(network[0], network[1])
    except (OSError, RuntimeError) as error:
        print("byre: Wi-Fi:", error)
    for _ in range(_JOIN_S):
        await asyncio.sleep(1)
        if radio.isconnected():
            break
    guard.log("Wi-Fi: " + wifi_state())


def _ask_ntp(station: "Station | None") -> None:
    import ntptime

    try:
        unix_s = ntptime.time() + epoch_s()
    except (OSError, ValueError, OverflowError):
        return
    if station:
        station.set_time(unix_s * 1000)
    else:
        _set_system_clock(unix_s)
