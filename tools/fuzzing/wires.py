"""What comes over a stream or a bus. Nothing here opens a connection."""

import asyncio
import io
import math
from pathlib import Path
from typing import Any
from unittest import mock

from byre.site.wiring import Wiring, station_settings
from byre.task import compile_task, load_task
from byre_emulation.boards.modem import HEADER, Kind, Modem
from byre_node.drivers import ds3231, ezo_ph, lis3dh, mpu6050, sht3x, ze03
from byre_node.net import mqtt
from byre_node.spectra.station import SpectrumLines
from byre_node.windowed.sensing.intake import Intake
from byre_node.windowed.sensing.lines import ReadingLines
from fuzzing import Target, stand_in, target
from fuzzing.frames import Spectrometer, spectra_task
from support.rig import START_MS, Farm


class Wire:
    """A UART, an I2C bus and an asyncio stream, which all give the input's bytes."""

    def __init__(self, data: bytes = b"") -> None:
        self._data, self._size = io.BytesIO(data), len(data)
        self.read = self._data.read

    def any(self) -> int:
        return self._size - self._data.tell()

    def readfrom(self, _address: int, count: int) -> bytes:
        return self.read(count).ljust(count, b"\xff")

    def readfrom_mem(self, address: int, _register: int, count: int) -> bytes:
        return self.readfrom(address, count)

    async def readinto(self, buffer: Any) -> int:
        await asyncio.sleep(0)
        return self._data.readinto(buffer)

    async def drain(self) -> None:
        pass

    def write(self, *_: object) -> None:
        pass

    wait_closed, writeto, writeto_mem = drain, write, write


def _finish(job: Any) -> Any:
    """Run a coroutine whose only waits are sleeps."""
    with mock.patch("asyncio.sleep", lambda _: Wire().drain()):
        try:
            job.send(None)
        except StopIteration as end:
            return end.value
    raise AssertionError("it waits for something")


@target
def fuzz_mqtt(scratch: Path) -> Target:
    loop = asyncio.new_event_loop()

    def on_message(topic: bytes, payload: bytes) -> None:
        sizes.append(len(payload))

    def parse(data: bytes) -> None:
        async def connect() -> Any:
            return Wire(data)

        sizes.clear()
        client = mqtt.Client(connect, "id", ["down"], on_message, max_message_bytes=16)
        loop.run_until_complete(client._session())
        assert max(sizes, default=0) <= 16
        assert client.error
        raise client.error

    sizes: list[int] = []
    greeting = b"\x20\x02\0\0\x90\x03\0\x01\x01"
    packets = [b"\x32\x0a\0\x04down\0\x07hi", b"\x40\x02\0\x01\xd0\0", b"\x30\x86\x01\0\x04down" + bytes(128)]
    return Target(parse, [greeting + packet for packet in packets], (OSError,))


def _station(scratch: Path) -> Any:
    compiled = compile_task(load_task("dairy-risk"))
    node, wiring = Farm(compiled, scratch).node, Wiring.model_validate({"lines": {"rx": 4, "tx": 5}})
    station = stand_in(node=node, wiring=station_settings(wiring, compiled), warn=int, lines=None)
    station.clock, station.intake = stand_in(now_ms=lambda: START_MS), Intake(station)
    return station


@target
def fuzz_uart_lines(scratch: Path) -> Target:
    station = _station(scratch)

    def parse(data: bytes) -> None:
        station.uart = lambda *_: Wire(data + b"\n")
        _finish(ReadingLines(station).poll())

    seeds = [
        b"cow=1,body_temp_c=38.6,time=2026-03-02T05:39:07Z\r\nnh3_ppm=7*0D",
        b"COW = 2 ; Milk_pH = 6,7 ; time=2026-03-02 06:39+01:00;\rcow=3,treatment=Penicillin,time=1772429941",
    ]
    return Target(parse, seeds, ())


@target
def fuzz_spectrum_lines(scratch: Path) -> Target:
    node, settings = (
        Spectrometer(spectra_task(), scratch).node,
        {"aliases": {}, "subject": "cow", "time": "time", "buffer_bytes": 8192},
    )
    owner = stand_in(node=node, wiring={"lines": settings}, clock=stand_in(now_ms=lambda: START_MS))

    def parse(data: bytes) -> None:
        owner.uart = lambda *_: Wire(data + b"\n")
        _finish(SpectrumLines(owner).poll())

    seeds = [b"cow=2,keep=1,spectrum=1 1 1 1 1 1 1e0 0.5\ncow=2,fat=3.9", b"cow=2;time=1772429941;fat=3,9*00"]
    return Target(parse, [*seeds, b"cow=2,spectrum=1 1 1 1 1 1 1e38 nan"], ())


@target
def fuzz_sensors(scratch: Path) -> Target:
    """The first byte chooses the part."""
    station, drivers = _station(scratch), [ze03, ezo_ph, sht3x, lis3dh, mpu6050, ds3231]

    def parse(data: bytes) -> None:
        driver, wire = drivers[data[0] % len(drivers) if data else 0], Wire(data[1:])
        replies = iter((b"", b"", data[1:]))
        station.i2c, station.uart = (
            lambda: wire,
            lambda _: stand_in(read=lambda: next(replies), write=len),
        )
        if driver is ds3231:
            assert 0 < ds3231.read_time(wire) < 4_102_444_800
            return
        for value in _finish(driver.read(station, {"address": 1}, station.intake.blank())):
            level = station.intake.level(0, value)
            assert 0 <= level <= 65534 and (math.isfinite(value) or level == 65534)

    moving = bytes(range(1, 187))
    seeds = [
        b"\0\xff\x86\0\x07\0\0\0\0\x73",
        b"\1" + b"\1".ljust(32, b"\0") + b"\0016.71".ljust(32, b"\0"),
        b"\2\xbe\xef\x92\xbe\xef\x92",
        b"\3\x33" + (b"\x1f" + moving) * 3,
        b"\4\x68" + (b"\0\xba" + moving) * 3,
        b"\5\x30\x15\x12\x01\x02\x03\x26" + bytes(9),
    ]
    return Target(parse, seeds, (OSError, ValueError))


@target
def fuzz_modem(scratch: Path) -> Target:
    """Every connection is refused before it is tried."""
    loop = asyncio.new_event_loop()

    async def serve(data: bytes) -> None:
        modem = Modem(Wire().write)
        modem.receive(data[: len(data) // 2])
        modem.receive(data[len(data) // 2 :])
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result

    def parse(data: bytes) -> None:
        with mock.patch("asyncio.open_connection", side_effect=ConnectionRefusedError):
            loop.run_until_complete(serve(data))

    requests = [b"\x5b\x07broker.invalid\0", b"\xb3\x22broker.invalid\0name\0-----BEGIN CERTIFICATE-----\0"]
    rest = HEADER.pack(Kind.DATA, 1, 2) + b"hi" + HEADER.pack(Kind.CREDIT, 1, 9)
    return Target(parse, [HEADER.pack(Kind.OPEN, 1, len(each)) + each + rest for each in requests], ())
