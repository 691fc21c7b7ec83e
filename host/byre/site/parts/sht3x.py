"""Sensirion SHT30, SHT31 or SHT35: the air's humidity, and if wanted its temperature."""

from pydantic import Field

from byre.site.parts.base import I2cSensor


class Sensor(I2cSensor):
    addresses = (0x44, 0x45)

    channel: str = "humidity_pct"
    temperature_channel: str | None = Field(default=None, exclude=True)

    @property
    def channels(self) -> list[str]:
        return [self.channel, self.temperature_channel] if self.temperature_channel else [self.channel]
