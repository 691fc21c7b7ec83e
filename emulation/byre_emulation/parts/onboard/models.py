"""Each part at the level of its registers or frames. A model enforces the part's delays and set-up.

`value` is what the part is exposed to; None unplugs it. `fault` makes it misbehave in a named way.
"""

import math
from struct import pack

from byre_emulation.parts.onboard.timeline import timeline

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NO_ANSWER = 19  # ENODEV, as the ESP32's I2C gives


def dallas_crc(data: "Any") -> int:
    crc = 0
    for byte in data:
        for bit in range(8):
            crc = crc >> 1 ^ (0x8C if (crc ^ byte >> bit) & 1 else 0)
    return crc


class Part:
    def __init__(self, value: "Any" = None) -> None:
        self.value = value
        self.fault = ""
        self.ready_ms = 0
        self.reply = b""

    def spoiled(self, data: bytes) -> bytes:
        if self.fault == "zeros":
            return bytes(len(data))
        return data[:-1] + bytes((data[-1] ^ 1,)) if self.fault == "checksum" else data


class Ds18b20(Part):
    def __init__(self, value: "Any", rom: bytes) -> None:
        super().__init__(value)
        self.rom = rom
        self._raw: int | None = None
        self._converting: int | None = None

    def command(self, code: int) -> bytes:
        if self._converting is not None and timeline.now_ms >= self.ready_ms:
            self._raw, self._converting = self._converting, None
        if code == 0x44:
            self._converting, self.ready_ms = round(self.value * 16), timeline.now_ms + 750
        if code != 0xBE:
            return b""
        fresh = self._raw is None or self.fault == "power"
        raw = 0x0550 if fresh else self._raw or 0
        scratch = pack("<hBBBBBB", raw, 0x4B, 0x46, 0x7F, 0xFF, 0x0C if fresh else 16 - (raw & 15), 0x10)
        return self.spoiled(scratch + bytes((dallas_crc(scratch),)))


class Sht3x(Part):
    celsius = 21.5

    def write(self, data: bytes) -> None:
        if data != b"\x24\x00":
            raise OSError(_NO_ANSWER)
        words = (round((self.celsius + 45) / 175 * 65535), round(self.value / 100 * 65535))
        self.reply = b"".join(pack(">HB", word, self._crc(word)) for word in words)
        self.ready_ms = timeline.now_ms + 15

    def read(self, size: int) -> bytes:
        if not self.reply or timeline.now_ms < self.ready_ms:
            raise OSError(_NO_ANSWER)
        reply, self.reply = self.reply, b""
        return self.spoiled(reply)[:size]

    @staticmethod
    def _crc(word: int) -> int:
        crc = 0xFF
        for bit in range(15, -1, -1):
            crc = (crc << 1 & 255) ^ (0x31 if (crc >> 7 ^ word >> bit) & 1 else 0)
        return crc


class EzoPh(Part):
    def __init__(self, value: "Any") -> None:
        super().__init__(value)
        self.points: list[str] = []
        self.celsius = 25.0

    def write(self, data: bytes) -> None:
        words, self.reply = data.decode().lower().split(","), b"\1"
        self.ready_ms = timeline.now_ms + (900 if words[0] in ("r", "cal") else 300)
        if words == ["r"]:
            self.reply += f"{self.value:.3f}".encode()
        elif words[0] == "t":
            self.celsius = float(words[1])
        elif words[0] == "cal" and len(words) == 3:
            self.points = ["mid"] if words[1] == "mid" else self.points + [words[1]]  # noqa: RUF005
        elif words == ["slope", "?"]:
            self.reply += b"?Slope,99.7,100.3,-0.89"
        else:
            self.reply = b"\2"

    def read(self, size: int) -> bytes:
        if timeline.now_ms < self.ready_ms:
            return b"\xfe" + bytes(size - 1)
        reply, self.reply = self.reply or b"\xff", b""
        return self.spoiled(reply + bytes(size - len(reply)))


class Ze03(Part):
    """It streams readings until it is told to wait for questions."""

    streams = True

    def hear(self, frame: bytes) -> bytes:
        if self.value is None or len(frame) != 9 or frame[:2] != b"\xff\1" or sum(frame[1:]) & 255:
            return b""
        stale = self._frame(0x86, 999) if self.streams else b""
        if frame[2] == 0x78:
            self.streams = frame[3] != 4
            return stale + self._frame(0x78, 256)
        return stale or self.spoiled(self._frame(0x86, round(self.value)))

    @staticmethod
    def _frame(command: int, word: int) -> bytes:
        body = pack(">BHI", command, word, 0)
        return b"\xff" + body + bytes((-sum(body) & 255,))


class Registers(Part):
    """A part whose writes are a register's number and then its values."""

    def __init__(self, value: "Any") -> None:
        super().__init__(value)
        self.registers = bytearray(128)
        self.pointer = 0

    def write(self, data: bytes) -> None:
        self.pointer = data[0]
        for i, byte in enumerate(data[1:]):
            self.store((self.pointer & 127) + i, byte)

    def store(self, register: int, byte: int) -> None:
        self.registers[register] = byte

    def read(self, size: int) -> bytes:
        return bytes(self.registers[self.pointer : self.pointer + size])


class _Accelerometer(Registers):
    """It swings along x and y at 3.125 Hz, with a root mean square of `value` g, and gravity is on z."""

    def __init__(self, value: "Any") -> None:
        super().__init__(value)
        self.emptied_ms = self.taken = 0

    def empty(self) -> None:
        self.emptied_ms, self.taken = timeline.now_ms, 0

    def held(self, rate_hz: float) -> int:
        return int((timeline.now_ms - self.emptied_ms) * rate_hz / 1000) - self.taken

    def sample(self, rate_hz: float, counts_a_g: int) -> "list[int]":
        self.taken += 1
        angle = 0 if self.fault == "stuck" else 2 * math.pi * 3.125 * self.taken / rate_hz
        axes = self.value * math.cos(angle), self.value * math.sin(angle), 1
        return [max(-32768, min(32767, round(g * counts_a_g))) for g in axes]


class Lis3dh(_Accelerometer):
    def store(self, register: int, byte: int) -> None:
        super().store(register, byte)
        if register == 0x2E and not byte >> 6:
            self.empty()

    def read(self, size: int) -> bytes:
        registers = self.registers
        rate_hz = (0, 1, 10, 25, 50, 100, 200, 400)[registers[0x20] >> 4]
        held = self.held(rate_hz) if registers[0x24] & 0x40 and registers[0x2E] >> 6 == 2 else 0
        registers[0x0F], registers[0x2F] = 0x33, 0x5F if held >= 32 else held or 0x20
        if self.pointer & 127 == 0x28:
            counts_a_g = (16000, 8000, 4000, 1333)[registers[0x23] >> 4 & 3]
            data = pack("<hhh", *(raw & ~15 for raw in self.sample(rate_hz, counts_a_g)))
            return data if self.pointer & 128 else data[:1] * size
        return super().read(size)


class Mpu6050(_Accelerometer):
    identity = 0x68

    def __init__(self, value: "Any") -> None:
        super().__init__(value)
        self.registers[0x6B] = 0x40  # asleep

    def store(self, register: int, byte: int) -> None:
        if register == 0x6A and byte & 4 and not self.registers[0x6A] & 0x40:
            self.empty()
        super().store(register, byte)

    def read(self, size: int) -> bytes:
        registers = self.registers
        rate_hz = (1000 if 0 < registers[0x1A] & 7 < 7 else 8000) / (1 + registers[0x19])
        fills = not registers[0x6B] & 0x40 and registers[0x23] == 8 and registers[0x6A] & 0x40
        registers[0x72:0x74] = pack(">H", min(1024, 6 * self.held(rate_hz)) if fills else 0)
        registers[0x75] = self.identity
        if self.pointer == 0x74:
            return pack(">hhh", *self.sample(rate_hz, 16384 >> (registers[0x1C] >> 3 & 3)))
        return super().read(size)


class Ds3231(Registers):
    """It leaves the factory stopped. Its registers hold what was set, and do not count on."""

    def __init__(self, value: "Any") -> None:
        super().__init__(value)
        self.registers[0x0F] = 0x88
