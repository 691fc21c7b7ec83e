"""Boot the firmware with a model behind each sensor of its wiring, and let a scenario act on it."""

import json
import os
import sys
from binascii import unhexlify

from byre_emulation.parts.onboard import frozen, machine, models
from byre_emulation.parts.onboard.timeline import timeline
from byre_node import start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ON_I2C = {"sht3x": models.Sht3x, "ezo_ph": models.EzoPh, "lis3dh": models.Lis3dh, "mpu6050": models.Mpu6050}
_SLEEPERS = ("station.station", "drivers.motion")  # linked files


class _Finished(BaseException):
    pass


class _Offline:
    """The board layer "rig", which has no network."""

    def entropy(self) -> bytes:
        return os.urandom(32)

    async def open_stream(self, *_: object) -> None:
        raise OSError("offline")


def _module(name: str) -> "Any":
    return __import__("byre_node." + name, None, None, ("_",))


class Rig:
    """`parts` are the sensors' models, in the wiring's order; they start unplugged. `taken` holds each
    reading that entered the pipeline, and `alerts` each alert.
    """

    machine, frozen, timeline = machine, frozen, timeline

    def __init__(self) -> None:
        self._wiring = start.read_settings()["station"]
        self.parts = [self._model(sensor) for sensor in self._wiring["sensors"]]
        self.battery_clock = models.Ds3231(True)
        if self._wiring["clock"]:
            machine.wired["i2c", 0x68] = self.battery_clock
        self.station: Any = None
        self.taken: list[Any] = []
        self.alerts: list[Any] = []
        modules: Any = sys.modules
        modules.update(dict.fromkeys(frozen.MODULES, frozen))
        modules.update({"machine": machine, "byre_node.boards.rig": _Offline()})

    def run(self, scenario: "Any") -> None:
        sys.path.insert(0, "a")
        node, settings = start.load("a")
        start.drop_plug_ins = int  # type: ignore[attr-defined,assignment]  # or a plug-in would leave the timeline
        drivers = ["drivers." + sensor["part"] for sensor in self._wiring["sensors"]]
        for name in drivers + list(_SLEEPERS):
            _module(name).asyncio = timeline
        if hasattr(node.board, "keep_online"):
            node.board.asyncio = _module("_joining").asyncio = timeline
        guard = _module("station.guard")
        guard.ticks_ms, guard.ticks_diff = timeline.ticks_ms, timeline.ticks_diff
        guard.board_clock.__init__()
        self._listen(node)
        program = start.program_for(settings)
        make = program.station

        async def act() -> None:
            await scenario(self)
            raise _Finished

        def rigged(*arguments: "Any") -> "Any":
            self.station = make(*arguments)
            timeline.awake = len(self.station.jobs) - 1  # the summaries' job keeps real time
            self.station.jobs.insert(0, act())  # first, so that it can set the scene
            return self.station

        program.station = rigged
        try:  # noqa: SIM105
            start.run(node, settings)
        except _Finished:
            pass

    def report(self, value: object) -> None:
        print("report:", json.dumps(value))

    async def wait(self, seconds: float) -> None:
        await timeline.advance(round(seconds * 1000))

    async def send(self, text: "str | bytes") -> None:
        """On the UART for lines, at about 9600 baud."""
        data = text.encode() if isinstance(text, str) else text
        await self.wait(0.25)
        for at in range(0, len(data), 240):
            machine.uarts[self._wiring["lines"]["rx"]].arrive(data[at : at + 240])
            await self.wait(0.25)

    async def play(self) -> None:
        """Act out the file "farm", which `farm_script` makes."""
        with open("farm") as file:
            for line in file:
                time_s, values, lines = json.loads(line)
                if self.station.clock.now_ms() is None:
                    self.station.set_time(time_s * 1000)
                else:
                    await timeline.advance(time_s * 1000 - 1 - self.station.clock.now_ms())
                for part, value in zip(self.parts, values):  # noqa: B905
                    part.value = value
                await self.send("\n".join(lines) + "\n")
        await self.wait(60)

    def _listen(self, node: "Any") -> None:
        take, add = node.pipeline.take, node.alerts.add
        names, ranges = node.task.channels.split("\n"), node.task.ranges

        def on_reading(subject: bytes, time_ms: int, levels: "Any") -> bool:
            values = {
                name: ranges[2 * i] + levels[i] * (ranges[2 * i + 1] - ranges[2 * i]) / 32767
                if levels[i] < 32768
                else None
                for i, name in enumerate(names)
                if levels[i] != 65535
            }
            self.taken.append([subject.rstrip(b"\0").decode(), time_ms, values])
            return take(subject, time_ms, levels)

        def on_alert(time_ms: int, subject: bytes, kind: int, channel: int, value: int) -> None:
            self.alerts.append([subject.rstrip(b"\0").decode(), time_ms, kind, names[channel]])
            add(time_ms, subject, kind, channel, value)

        node.pipeline.take, node.alerts.add = on_reading, on_alert

    def _model(self, sensor: "dict[str, Any]") -> models.Part:
        kind = sensor["part"]
        if kind == "ds18b20":
            thermometer = models.Ds18b20(None, unhexlify(sensor.get("rom", "28" + "00" * 7)))
            machine.wired.setdefault(("wire", sensor["pin"]), []).append(thermometer)
            return thermometer
        part: models.Part
        if kind in _ON_I2C:
            part = machine.wired["i2c", sensor["address"]] = _ON_I2C[kind](None)
        elif kind == "ze03":
            part = machine.wired["uart", sensor["rx"]] = models.Ze03()
        elif kind == "analogue":
            part = machine.wired["adc", sensor["pin"]] = models.Part()
        else:  # it has no model here, so a scenario wires its own
            part = models.Part()
        return part
