"""What every [[sensor]] section of a wiring file has. A part's own file subclasses one of these."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from byre.task.channel import Channel
from byre.task.fields import Section

Pin = Annotated[int, Field(strict=True, ge=0)]
Use = Literal["input", "output", "analogue"]


class BaseSensor(Section):
    """Its fields are the section's keys."""

    uses: ClassVar[dict[str, Use]] = {}  # the keys that are pins, and what the board does with each
    needs_uart: ClassVar[bool] = False
    rates_hz: ClassVar[tuple[int, ...]] = ()  # at which it can sample a burst, if it takes bursts

    part: str
    channel: str  # a part gives this a default, if it has a usual one
    animal: str | int | None = None

    @property
    def channels(self) -> list[str]:
        """In the order of its driver's values."""
        return [self.channel]

    @property
    def bus_address(self) -> int | None:
        return None

    @property
    def shares_pins(self) -> bool:
        """Whether others that say the same may be on its pins."""
        return False

    def driver_settings(self, channels: Mapping[str, Channel]) -> dict[str, Any]:
        """What its driver finds in `sensor`. `channels` are the task's."""
        return self.model_dump(exclude={"channel", "animal"}, exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _has_its_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        needed = {key for key, field in cls.model_fields.items() if field.is_required()}
        if extra := set(given) - set(cls.model_fields):
            keys = ", ".join(key for key in cls.model_fields if key != "part")
            raise ValueError(f"{given.get('part')} takes no `{min(extra)}`; remove it, or use {keys}")
        if lacking := needed - set(given):
            raise ValueError(f"{given.get('part')} needs `{min(lacking)}`; add it")
        return given


class I2cSensor(BaseSensor):
    addresses: ClassVar[tuple[int, ...]]  # the first is the usual one

    address: int | None = None

    @property
    def bus_address(self) -> int:
        return self.address or self.addresses[0]

    def driver_settings(self, channels: Mapping[str, Channel]) -> dict[str, Any]:
        return super().driver_settings(channels) | {"address": self.bus_address}

    @model_validator(mode="after")
    def _at_its_address(self) -> Self:
        if self.address is not None and self.address not in self.addresses:
            raise ValueError(
                f"{self.part} can't be at {self.address:#x}; it is usually at {self.addresses[0]:#x}"
            )
        return self
