"""Stands in for the ESP32's `machine`: the buses lead to the models in `wired`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PWRON_RESET, HARD_RESET, WDT_RESET = 1, 2, 3

wired: "dict[Any, Any]" = {}  # by ("i2c", address), ("uart", rx pin), ("adc", pin) or ("wire", pin)
levels: "dict[int, int]" = {}  # of the output pins
uarts: "dict[int, UART]" = {}  # by rx pin


class Pin:
    OUT = 3

    def __init__(self, number: int, mode: int = 1, value: int = 0) -> None:
        self.number = number
        if mode == self.OUT:
            self.value(value)

    def value(self, level: int) -> None:
        levels[self.number] = int(bool(level))


class I2C:
    def __init__(self, _number: int, sda: Pin, scl: Pin, freq: int) -> None:
        pass

    def _part(self, address: int) -> "Any":
        part = wired.get(("i2c", address))
        if part is None or part.value is None:
            raise OSError(19)
        return part

    def writeto(self, address: int, data: bytes) -> None:
        self._part(address).write(data)

    def readfrom(self, address: int, size: int) -> bytes:
        return self._part(address).read(size)

    def writeto_mem(self, address: int, register: int, data: bytes) -> None:
        self.writeto(address, bytes((register,)) + data)

    def readfrom_mem(self, address: int, register: int, size: int) -> bytes:
        self.writeto(address, bytes((register,)))
        return self.readfrom(address, size)


class UART:
    def __init__(self, _number: int, _baud: int, rx: int, tx: int, rxbuf: int) -> None:
        self._part, self._room, self._held = wired.get(("uart", rx)), rxbuf, b""
        uarts[rx] = self

    def arrive(self, data: bytes) -> None:
        """What does not fit the buffer is lost."""
        self._held = (self._held + data)[: self._room]

    def any(self) -> int:
        return len(self._held)

    def read(self, size: int = 1 << 20) -> "bytes | None":
        data, self._held = self._held[:size], self._held[size:]
        return data or None

    def write(self, data: bytes) -> None:
        if self._part:
            self.arrive(self._part.hear(data))


class ADC:
    ATTN_11DB = 3

    def __init__(self, pin: Pin, atten: int) -> None:
        self._part, self._reads = wired["adc", pin.number], 0

    def read_uv(self) -> int:
        """The part's value is in millivolts. One read in five catches the radio's spike."""
        self._reads += 1
        return round(1000 * (self._part.value or 0)) + 400000 * (self._reads % 5 == 0)


class WDT:
    fed = 0

    def __init__(self, timeout: int) -> None:
        pass

    def feed(self) -> None:
        WDT.fed += 1


class RTC:
    shown: "tuple[int, ...]" = ()

    def datetime(self, fields: "tuple[int, ...]") -> None:
        RTC.shown = fields
