"""A node with things wired to it."""

import asyncio
import os
import select
import sys
from struct import unpack, unpack_from

from byre_node import alerts, frames
from byre_node.compat import const, plug_in
from byre_node.kernels.readings import BREACHED
from byre_node.net.link import Link
from byre_node.station import guard
from byre_node.station.clock import EARLIEST_MS, Clock
from byre_node.station.remote import Remote
from byre_node.station.signals import Signals
from byre_node.windowed.node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

    from byre_node.windowed.sensing.intake import Intake

_PROVEN_MS = const(600000)  # of running, after which a boot was good
_STALE_MS = const(86400000)  # since the time was last given
_ON_TIME_MS = const(5000)
_SPARE_SLOT_BYTES = const(196000)
_COMMAND_LETTERS = const(64)
# The LED, a quarter of a second to a bit: one, two or three flashes in each four seconds.
_WELL = const(0b1)
_OFFLINE = const(0b101)
_FAULTY = const(0b10101)


class Station:
    def __init__(self, node: Node, link: Link, settings: "dict[str, Any]") -> None:
        wiring = self.wiring = settings["station"]
        self.node = node
        self.link = link
        self.clock = guard.journal["clock"] = Clock()
        self.remote = Remote(link.client, settings, self)
        self.signals = Signals(wiring)
        self.faults: dict[str, str] = {}  # by the part's name
        self._buses: dict[int, Any] = {}
        self._alarm_until_ms = 0
        self._set_at_ms = -_STALE_MS
        node.alerts.listener = self._on_alert
        node.alerts.find_room = self._lend_spare_slot
        link.handlers[frames.CLOCK] = lambda frame: self.set_time(unpack("<q", frame.body)[0])
        link.health = self._health
        self._use_battery_clock(None)
        self.jobs: list[Coroutine[Any, Any, None]] = [self._beat(), self._work()] + self.equip()
        if self.remote.on_trial:
            self.jobs.append(plug_in("updates", "trial").judge(self))
        if hasattr(node.board, "keep_online"):
            self.jobs.append(node.board.keep_online(settings, self))

    def equip(self) -> "list[Coroutine[Any, Any, None]]":
        """Set up what takes readings in, and return its jobs."""
        self.intake: Intake = plug_in("windowed.sensing", "intake").Intake(self.node, self.clock)
        self.sensors = (
            plug_in("windowed.sensing", "sensors").Sensors(self) if self.wiring["sensors"] else None
        )
        self.lines = plug_in("windowed.sensing", "lines").Lines(self) if self.wiring["lines"] else None
        settings = self.remote.settings
        self.digest = plug_in("windowed.reporting", "summaries").Digest(
            self.node, self.link.client, settings["node"]
        )
        units = self.node.pipeline.units  # an earlier board may have spent the readings up to the floor
        units.floor_ms = max(units.floor_ms, 1000 * settings.get("floor_s", 0))
        return [self.intake.run(), self.digest.run()]

    def save(self) -> None:
        """Before a restart."""
        self.intake.close()
        self.digest.save()
        self.node.pipeline.save()

    def expects_reading(self, within_ms: int) -> bool:
        """Whether readings are coming, and so often that another is due in this time."""
        pipeline, recent_ms = self.node.pipeline, 2 * self.node.task.period_ms
        age_ms = (self.clock.now_ms() or 0) - unpack_from("<q", pipeline.herd.barn)[0]
        return bool(pipeline.readings) and abs(age_ms) < recent_ms <= within_ms

    def i2c(self) -> "Any":
        if -1 not in self._buses:
            from machine import I2C, Pin

            pins = self.wiring["i2c"]
            self._buses[-1] = I2C(0, sda=Pin(pins["sda"]), scl=Pin(pins["scl"]), freq=100000)
        return self._buses[-1]

    def uart(self, port: "dict[str, Any]", buffer_bytes: int = 256) -> "Any":
        number = port["uart"]
        if number not in self._buses:
            from machine import UART

            baud = port.get("baud", 9600)
            self._buses[number] = UART(number, baud, rx=port["rx"], tx=port["tx"], rxbuf=buffer_bytes)
        return self._buses[number]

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
            guard.log("%s: %s" % (name, cause))
        self.faults[name] = cause

    def warn(self) -> None:
        self._alarm_until_ms = self.clock.uptime_ms() + self.wiring["alarm_ms"]

    @property
    def needs_time(self) -> bool:
        return self.clock.uptime_ms() - self._set_at_ms >= _STALE_MS

    def set_time(self, time_ms: int) -> None:
        """From the coordinator or from NTP."""
        if time_ms < EARLIEST_MS:
            return
        self._set_at_ms = self.clock.uptime_ms()
        self.clock.boot_ms = time_ms - self._set_at_ms
        self._use_battery_clock(time_ms)
        self.mend_times(time_ms)

    def mend_times(self, time_ms: int) -> None:
        """Take back what was dated by a clock that ran ahead."""
        from byre_node.windowed.sensing.herd import time_of

        node = self.node
        if time_of(node.pipeline.herd.barn) > time_ms + 2 * node.task.period_ms + _ON_TIME_MS:
            plug_in("windowed.sensing", "rewind").rewind(node, time_ms)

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

    def _on_alert(self, kind: int) -> None:
        if kind in (BREACHED, alerts.AT_RISK):
            self.warn()

    def _lend_spare_slot(self) -> int:
        """In a long outage, alerts matter more than firmware that no longer runs."""
        spare = "b" if sys.path[0] == "a" else "a"
        if spare in os.listdir() and not self.remote.on_trial:
            guard.log("erased the spare slot, to hold more alerts")
            plug_in("updates", "files").erase(spare)
        return alerts.MAX_BYTES + _SPARE_SLOT_BYTES

    def _health(self) -> "dict[str, Any]":
        board = self.node.board
        health = {
            "rssi": board.signal_dbm() if hasattr(board, "signal_dbm") else None,
            "safe_mode": False,
            "crash": guard.recall()[1],
            "uptime_s": self.clock.uptime_ms() // 1000,
            "faults": "; ".join("%s: %s" % fault for fault in self.faults.items())[:300],
            "readings_lost": self.intake.lost,
            "readings_future": self.intake.future,
            "lines_refused": self.lines.refused if self.lines else 0,
        }
        health.update(self.remote.status())
        return health

    async def _beat(self) -> None:
        """What must never wait for a sensor."""
        watchdog, proven, beat, was_linked = guard.watchdog(), False, 0, False
        client = self.link.client
        while True:
            await asyncio.sleep(0.25)
            watchdog.feed()
            if self.lines:
                await self.lines.poll()
            uptime_ms, beat = self.clock.uptime_ms(), (beat + 1) & 15
            if client.connected != was_linked:
                was_linked = client.connected
                guard.log("link up" if was_linked else "link lost: %r" % client.error)
            alarmed = uptime_ms < self._alarm_until_ms
            pattern = _FAULTY if self.faults else _WELL if was_linked else _OFFLINE
            self.signals.sound(alarmed)
            self.signals.light(alarmed or pattern >> beat & 1)
            if not proven and uptime_ms > _PROVEN_MS:
                proven = True
                bad_boots, crash = guard.recall()
                if bad_boots:
                    guard.remember(0, crash)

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
                await self.sensors.sample(now_ms - past_ms if now_ms and past_ms < _ON_TIME_MS else 0)
            while console.poll(0):
                letter = sys.stdin.buffer.read(1)
                if not letter:
                    console.unregister(sys.stdin)
                elif letter in b"\r\n":
                    await plug_in("station", "console").obey(self, command.split())
                    command = ""
                elif letter[0] < 128:
                    command = command[-_COMMAND_LETTERS:] + chr(letter[0])
            await asyncio.sleep(0.25)
