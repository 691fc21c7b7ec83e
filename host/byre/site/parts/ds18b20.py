"""DS18B20 thermometer, on 1-Wire."""

from typing import ClassVar

from pydantic import Field

from byre.site.parts.base import BaseSensor, Pin, Use


class Sensor(BaseSensor):
    uses: ClassVar[dict[str, Use]] = {"pin": "output"}

    channel: str = "body_temp_c"
    pin: Pin
    rom: str | None = Field(default=None, pattern="^28[0-9a-fA-F]{14}$")  # tells it from others on the wire

    @property
    def shares_pins(self) -> bool:
        return bool(self.rom)
