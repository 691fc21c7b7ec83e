"""Any sensor with a voltage output, calibrated by points of millivolts and value."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from byre.site.parts.base import BaseSensor, Pin, Use
from byre.task.channel import Channel


class Sensor(BaseSensor):
    uses: ClassVar[dict[str, Use]] = {"pin": "analogue"}

    pin: Pin
    points: tuple[tuple[float, float], ...] = Field(min_length=2, max_length=16)
    valid_mv: tuple[int, int] | None = None

    def driver_settings(self, channels: Mapping[str, Channel]) -> dict[str, Any]:
        return super().driver_settings(channels) | {"points": sorted(self.points)}

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({millivolts for millivolts, _ in self.points}) < len(self.points):
            raise ValueError("two `points` have the same millivolts; each is [millivolts, value]")
        return self
