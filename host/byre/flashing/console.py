"""A running node's serial console: its log, its commands and its self-test."""

import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

import serial

from byre.errors import ByreError
from byre.flashing.ports import open_port

Say = Callable[[str], object]
_MAX_LINE_BYTES = 16384
_ASK_AGAIN_S = 1


def printable(text: str) -> str:
    """What a board sends must not steer the terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


class Console:
    """It opens the port again whenever that goes, as a chip's own USB port does at each restart."""

    def __init__(self, port: str) -> None:
        self.port = port
        self._serial: serial.Serial | None = None
        self._partial = b""
        self._heard: deque[str] = deque(maxlen=20)

    def open(self) -> None:
        self._serial = self._serial or open_port(self.port)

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


def self_test(console: Console, say: Say, link_wait_s: float, boot_wait_s: float = 60) -> bool:
    """Print each sensor's reading and the link's state. False if a part has failed.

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
    say(f"  free heap: {state['heap_free'] // 1024} KiB")
    return not any(fault for _, _, fault in sensors) and others.get("clock") != "no answer"
