"""A node with things wired to it. Each kind of node extends `Station` with what takes its readings in."""

import asyncio
import select
import sys
from struct import unpack

from byre_node import alerts, frames
from byre_node.compat import const, plug_in, seldom
from byre_node.station import journal
from byre_node.station.clock import EARLIEST_MS
from byre_node.station.remote import Remote
from byre_node.station.signals import Signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

    from byre_node.net.link import Link
    from byre_node.node import Node
    from byre_node.station.uart import Lines

ON_TIME_MS = const(5000)
_PROVEN_MS = const(600000)  # of running, after which a boot was good
_STALE_MS = const(86400000)  # since the time was last given
_SPARE_SLOT_BYTES = const(160000)
_COMMAND_LETTERS = const(64)
# The LED, a quarter of a second to a bit: one, two or three flashes in each four seconds.
_WELL = const(0b1)
_OFFLINE = const(0b101)
_FAULTY = const(0b10101)


class Station:
    lines: "Lines | None" = None
    sensors: "Any" = None  # it has `sample(time_ms)`, and `read(sensor)` for the self-test

    @seldom
    def __init__(self, node: "Node", link: "Link", settings: "dict[str, Any]") -> None:
        self.wiring = settings["station"]
        self.node = node
        self.link = link
        self.clock = journal.board_clock
        self.on_trial = journal.on_trial()
        self.answered = False  # by the coordinator
        self.remote = Remote(link, settings, self)
        self.signals = Signals(self.wiring)
        self.faults: dict[str, str] = {}  # by the part's name
        self._buses: dict[int, Any] = {}
        self._alarm_until_ms = 0
        self._set_at_ms = -_STALE_MS
        node.alerts.keeper = self
        link.on(frames.CLOCK, self._on_clock)
        self._use_battery_clock(None)
        self.jobs: list[Coroutine[Any, Any, None]] = [self._beat(), self._work()]
        if self.on_trial:
            from byre_node.updates.trial import judge

            self.jobs.append(judge(self))
        if hasattr(node.board, "keep_online"):
            self.jobs.append(node.board.keep_online(self))

    def save(self) -> None:
        """Before a restart."""
        self.node.save()

    def expects_reading(self, within_ms: int) -> bool:
        """Whether readings are coming, and so often that another is due in this time."""
        return False

    def mend_times(self, time_ms: int) -> None:
        """Take back what was dated by a clock that ran ahead."""

    def losses(self) -> "dict[str, int]":
        """Counts of the readings that were dropped, for the status."""
        return {}

    def health(self) -> "dict[str, Any]":
        from byre_node.station.health import describe

        return describe(self)

    @seldom
    def i2c(self) -> "Any":
        if -1 not in self._buses:
            from machine import I2C, Pin

            pins = self.wiring["i2c"]
            self._buses[-1] = I2C(0, sda=Pin(pins["sda"]), scl=Pin(pins["scl"]), freq=100000)
        return self._buses[-1]

    def uart(self, port: "dict[str, Any]") -> "Any":
        return self._buses.get(port["uart"]) or self._open_uart(port)

    @seldom
    def _open_uart(self, port: "dict[str, Any]") -> "Any":
        from machine import UART

        baud, size = port.get("baud", 9600), port.get("buffer_bytes", 256)
        self._buses[port["uart"]] = uart = UART(port["uart"], baud, rx=port["rx"], tx=port["tx"], rxbuf=size)
        return uart

    @seldom
    def note(self, name: str, error: "Exception | None") -> None:
        """Keep, and print once, why a part fails. Running out of memory is no fault of the part."""
        if isinstance(error, MemoryError):
            raise error
        if error is None:
            self.faults.pop(name, None)
            return
        cause = str(error)
        if isinstance(error, ImportError):
            cause = "this board has no such bus"
        elif not error.args or isinstance(error.args[0], int):  # an error number from the bus
            cause = "no answer"
        if self.faults.get(name) != cause:
            journal.log("%s: %s" % (name, cause))
        self.faults[name] = cause

    def warn(self) -> None:
        self._alarm_until_ms = self.clock.uptime_ms() + self.wiring["alarm_ms"]

    def on_alert(self, kind: int) -> None:
        if kind in (alerts.BREACHED, alerts.AT_RISK):
            self.warn()

    @seldom
    def find_room(self) -> int:
        """For more alerts. In a long outage they matter more than firmware that no longer runs."""
        if not self.on_trial:
            from byre_node.updates.files import erase_spare_slot

            if erase_spare_slot():
                journal.log("erased the spare slot, to hold more alerts")
        return alerts.MAX_BYTES + _SPARE_SLOT_BYTES

    @property
    def needs_time(self) -> bool:
        return self.clock.uptime_ms() - self._set_at_ms >= _STALE_MS

    @seldom
    def set_time(self, time_ms: int) -> None:
        """From the coordinator or from NTP."""
        if time_ms < EARLIEST_MS:
            return
        self._set_at_ms = self.clock.uptime_ms()
        self.clock.boot_ms = time_ms - self._set_at_ms
        self._use_battery_clock(time_ms)
        self.mend_times(time_ms)

    @seldom
    def _on_clock(self, payload: bytes) -> None:
        self.answered = True
        self.set_time(unpack("<q", frames.Frame(payload).body)[0])

    @seldom
    def _use_battery_clock(self, time_ms: "int | None") -> None:
        """Set it, or with None take the time from it."""
        if self.wiring["clock"]:
            driver = plug_in("drivers", self.wiring["clock"])
            try:
                if time_ms:
                    driver.write_time(self.i2c(), time_ms // 1000)
                else:
                    self.clock.boot_ms = driver.read_time(self.i2c()) * 1000 - self.clock.uptime_ms()
                self.note("clock", None)
            except Exception as error:
                self.note("clock", error)

    async def _beat(self) -> None:
        """What must never wait for a sensor."""
        watchdog, proven, beat, was_linked = journal.watchdog(), False, 0, False
        client = self.link.client
        while True:
            await asyncio.sleep(0.25)
            watchdog.feed()
            if self.lines:
                await self.lines.poll()
            uptime_ms, beat = self.clock.uptime_ms(), (beat + 1) & 15
            if client.connected != was_linked:
                was_linked = client.connected
                journal.log("link up" if was_linked else "link lost: %r" % client.error)
            alarmed = uptime_ms < self._alarm_until_ms
            pattern = _FAULTY if self.faults else _WELL if was_linked else _OFFLINE
            self.signals.sound(alarmed)
            self.signals.light(alarmed or pattern >> beat & 1)
            if not proven and uptime_ms > _PROVEN_MS:
                proven = True
                bad_boots, crash = journal.recall()
                if bad_boots:
                    journal.remember(0, crash)

    async def _work(self) -> None:
        """Sample each period and obey the console, in turn, as both use the sensors."""
        period_ms, last_slot, command = self.node.task.period_ms, -2, ""
        console = select.poll()
        console.register(sys.stdin, select.POLLIN)
        while True:
            now_ms = self.clock.now_ms()
            slot, past_ms = divmod(now_ms or self.clock.uptime_ms(), period_ms)
            if self.sensors and not 0 <= last_slot - slot <= 1:  # a clock set back a little repeats nothing
                last_slot = slot
                await self.sensors.sample(now_ms - past_ms if now_ms and past_ms < ON_TIME_MS else 0)
            if console.poll(0):
                command = await self._read_console(console, command)
            await asyncio.sleep(0.25)

    @seldom
    async def _read_console(self, console: "Any", command: str) -> str:
        """Obey the next whole line. Returns what there is of one that is not yet whole."""
        while console.poll(0):
            letter = sys.stdin.buffer.read(1)
            if not letter:
                console.unregister(sys.stdin)
            elif letter in b"\r\n":
                if command:
                    node = self.node
                    node.long_jobs += node.is_cramped
                    while node.is_full:
                        await asyncio.sleep(0.1)
                    from byre_node.station.console import obey

                    await obey(self, command.split())
                    node.long_jobs -= node.is_cramped
                    return ""  # or a run of commands would keep the UART waiting
                command = ""
            elif letter[0] < 128:
                command = command[-_COMMAND_LETTERS:] + chr(letter[0])
        return command
