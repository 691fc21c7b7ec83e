"""Atlas Scientific EZO-pH circuit."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from byre.site.parts.base import I2cSensor
from byre.task.channel import Channel

_MILK_C = 37  # as it leaves the cow
_OTHER_C = 25  # the circuit's own default


class Sensor(I2cSensor):
    addresses = (0x63, *range(8, 0x78))

    channel: str = "milk_ph"
    temperature_c: float | None = Field(default=None, ge=0, le=100)  # of the liquid that it is in

    def driver_settings(self, channels: Mapping[str, Channel]) -> dict[str, Any]:
        channel = channels[self.channel]
        is_milk = "milk" in f"{self.channel} {channel.title} {channel.column}".casefold()
        return {"temperature_c": _MILK_C if is_milk else _OTHER_C} | super().driver_settings(channels)
