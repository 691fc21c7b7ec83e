"""A running node's serial console: its log, its commands and its self-test."""

import json
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import serial

from byre.errors import ByreError
from byre.flashing.ports import NativeUsb, native_usb, open_port
from byre_node.memory import MARGIN_BYTES, TLS_BUFFER_BYTES, TLS_BYTES

Say = Callable[[str], object]
_MAX_LINE_BYTES = 16384
_ASK_AGAIN_S = 1
# System RAM is what MicroPython's heap leaves for Wi-Fi and TLS.
_LEAST_SYSTEM_BYTES = 20 * 1024  # free with the link up
_HANDSHAKE_S = 5
_RAM_FOUND = 0.9  # of --ram-kb, since the system keeps some for itself


def printable(text: str) -> str:
    """What a board sends must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


class Console:
    """It opens the port again whenever that goes, as a chip's own USB port does at each restart.

    Give `usb` if the board may have restarted since `port` was its name.
    """

    def __init__(self, port: str, usb: NativeUsb | None = None) -> None:
        self.port, self._usb = port, usb or native_usb(port)
        self._serial: serial.Serial | None = None
        self._partial = b""
        self._heard: deque[str] = deque(maxlen=20)

    def open(self) -> None:
        if self._serial:
            return
        if self._usb:
            port = self._usb.port()
            if port is None and self._usb.socket:  # its old name may be another board's by now
                raise ByreError(f"The board that was on {self.port} has gone; plug it in again.")
            self.port = port or self.port
        self._serial = open_port(self.port)

    def close(self) -> None:
        if self._serial:
            self._serial.close()
            self._serial = None

    def lines(self, timeout_s: float, command: str = "") -> Iterator[str]:
        """Send any command, and give each line that comes in that time."""
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            try:
                self.open()
                assert self._serial
                if command:
                    self._serial.write(f"\r{command}\r".encode())
                    command = ""
                self._partial += self._serial.read(self._serial.in_waiting or 1)
            except (ByreError, OSError):
                self.close()
                time.sleep(0.2)
            while b"\n" in self._partial or len(self._partial) > _MAX_LINE_BYTES:
                line, _, self._partial = self._partial.partition(b"\n")
                yield printable(line.decode(errors="replace").rstrip())

    def ask(self, command: str, timeout_s: float = 15) -> dict[str, Any]:
        if (answer := self._answer(command, timeout_s)) is None:
            raise self._silence(timeout_s)
        if "error" in answer:
            raise ByreError(f"The node on {self.port} could not do `{command}`: {answer['error']}.")
        return answer

    def await_node(self, timeout_s: float) -> dict[str, Any]:
        """Its state. A board that is still starting loses what it is sent, so this asks until it answers."""
        deadline = time.monotonic() + timeout_s
        while (state := self._answer("state", _ASK_AGAIN_S)) is None:
            if time.monotonic() > deadline or any(line.startswith("byre: safe mode") for line in self._heard):
                raise self._silence(timeout_s)
        return state

    def _answer(self, command: str, timeout_s: float) -> dict[str, Any] | None:
        mark = f"byre: {command.split()[0]} {{"
        for line in self.lines(timeout_s, command):
            if mark in line:
                try:
                    return json.loads(line[line.index(mark) + len(mark) - 1 :])
                except ValueError:
                    continue  # the line was garbled
            self._heard.append(line)
        return None

    def _silence(self, timeout_s: float) -> ByreError:
        telling = [
            line for line in self._heard if "Error" in line or "safe mode" in line or "corrupt" in line
        ]
        if telling:
            return ByreError(f"The node on {self.port} is not running ({telling[-1]}); see `byre logs`.")
        return ByreError(
            f"No node answered on {self.port} in {timeout_s:g} s; press the board's reset button, and run "
            "`byre logs --test`."
        )


def self_test(
    console: Console, say: Say, link_wait_s: float, boot_wait_s: float = 60, ram_bytes: int | None = None
) -> bool:
    """Print each sensor's reading, the link's state and the memory. False if a part or the memory fails.

    `ram_bytes` is the RAM that the board was said to have.
    A link that is down is no failure: the farm's Wi-Fi is seldom within reach of the bench.
    """
    state = console.await_node(boot_wait_s)
    sensors = console.ask("test", 180)["sensors"]
    for name, values, fault in sensors:
        shown = ", ".join(f"{channel} = {value:.4g}" for channel, value in values.items())
        say(f"  {name}: " + (f"FAILED, {fault} {shown}".rstrip() if fault else shown))
    deadline = time.monotonic() + link_wait_s
    while not (state["linked"] and state["time_ms"]) and time.monotonic() < deadline:
        time.sleep(0.2)
        state = console.ask("state")
    others = {name: fault for name, fault in state["faults"].items() if not name.startswith("sensor ")}
    for name, fault in others.items():
        say(f"  {name}: {fault}")
    if state["lines"] and "lines" not in others:
        say("  lines: {} taken, {} refused so far".format(*state["lines"]))
    if state["wifi"]:
        say(f"  Wi-Fi: {state['wifi']}")
    say("  link: up" if state["linked"] else f"  link: down ({state['link_error'] or 'still trying'})")
    now = state["time_ms"] and datetime.fromtimestamp(state["time_ms"] // 1000, UTC)
    say(f"  time: {now:%Y-%m-%d %H:%M:%S} UTC" if now else "  time: not known until the link is up")
    has_room = _test_memory(console, state, say, ram_bytes)
    return has_room and not any(fault for _, _, fault in sensors) and others.get("clock") != "no answer"


def _test_memory(console: Console, state: dict[str, Any], say: Say, ram_bytes: int | None) -> bool:
    # In the middle of a handshake the link is down and yet TLS holds its RAM, so look more than once.
    deadline = time.monotonic() + _HANDSHAKE_S
    while (shortage := _shortage(state)) and not state["linked"] and time.monotonic() < deadline:
        time.sleep(0.2)
        state = console.ask("state")
    heap, system = state.get("heap_bytes"), state.get("system_free")  # older firmware gives neither
    say(f"  Python's heap: {_kib(state['heap_free'])} free" + (f" of {_kib(heap)}" if heap else ""))
    if system is None:
        say("  system RAM: not reported by this board")
    else:
        line = f"  system RAM: {_kib(system)} free, {_kib(state['system_largest'])} in one piece"
        say(f"{line}; FAILED, {shortage}; use fewer trees, animals or sensors" if shortage else line)
    if not ram_bytes:
        return not shortage
    found = (heap or state["heap_free"]) + (system or 0)
    if found < _RAM_FOUND * ram_bytes:
        say(
            f"  PSRAM: FAILED, the board has {_kib(found)} of RAM, not {_kib(ram_bytes)}; correct --ram-kb, "
            "or give the image for its kind of PSRAM with --firmware"
        )
        return False
    say(f"  PSRAM: on, with {_kib(found)} of RAM in all")
    return not shortage


def _shortage(state: dict[str, Any]) -> str | None:
    """What the system RAM lacks, if anything."""
    if state.get("system_free") is None:
        return None
    least = _LEAST_SYSTEM_BYTES if state["linked"] else MARGIN_BYTES + TLS_BYTES
    link = "up" if state["linked"] else "down"
    if state["system_free"] < least:
        return f"Wi-Fi and TLS need {math.ceil(least / 1024)} KiB free with the link {link}"
    if not state["linked"] and state["system_largest"] < TLS_BUFFER_BYTES:
        return f"TLS needs {math.ceil(TLS_BUFFER_BYTES / 1024)} KiB in one piece"
    return None


def _kib(size_bytes: int) -> str:
    return f"{size_bytes // 1024:,} KiB"
