"""One measured or recorded quantity."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from byre.task.fields import DAY_MS, Interval, Milliseconds, Section
from byre_node.kernels.readings import BAD, MISSING, TOP
from byre_node.windowed.sensing.features import MAX_BANDS

Statistic = Literal[
    "mean", "std", "range", "iqr", "p10", "p90", "median", "latest", "recent", "change", "deviation"
]
Measure = Literal["mean_x", "mean_y", "mean_z", "std_x", "std_y", "std_z", "peak_hz", "activity"]


class Limits(Section):
    min: float | None = None
    max: float | None = None
    within_percent: int | None = Field(default=None, ge=1, le=1000)  # of the animal's own baseline
    source: str = ""


class Channel(Section):
    title: str = ""
    column: str | None = None  # where the table's header differs from the channel's name
    unit: str = ""
    range: Interval
    limits: Limits = Limits()
    scope: Literal["animal", "barn"] = "animal"
    required: bool = True

    features: tuple[Statistic, ...] = ()
    bands_hz: tuple[Interval, ...] = Field(default=(), max_length=MAX_BANDS)
    modality: str = "all"
    measures: str | None = None  # the name under which conditions know it, if not its own

    # For a sensor.
    tolerance: float | None = Field(default=None, gt=0)
    stuck_after: Milliseconds | None = None
    silent_after: Milliseconds | None = None
    from_burst: Measure | Interval | None = None

    # For a record, which is any channel with `valid_for`.
    valid_for: Milliseconds | None = None
    usual: Interval | None = None
    counts: Literal["up", "down"] | None = None
    counts_every: Milliseconds | None = None
    lookup: dict[str, float] | None = None

    @property
    def is_record(self) -> bool:
        return self.valid_for is not None

    @property
    def is_withdrawal(self) -> bool:
        """Whether its records are treatments, after which milk is withheld until it has counted down."""
        return self.counts == "down" and self.limits.max is not None

    def lapse_ms(self, longest_gap_ms: int) -> int | None:
        """How long a breach stays open if no newer value comes. That of a count stays until one does."""
        return None if self.counts else max(self.valid_for or 0, 2 * DAY_MS, longest_gap_ms)

    @property
    def has_baseline(self) -> bool:
        return not self.is_record and ("deviation" in self.features or bool(self.limits.within_percent))

    def quantise(self, values: ArrayLike) -> NDArray[np.uint16]:
        """Values as the node holds them."""
        low, high = self.range
        numbers = np.asarray(values, dtype=np.float64)
        levels = np.where(
            (numbers < low) | (numbers > high), BAD, np.rint((numbers - low) / (high - low) * TOP)
        )
        return np.nan_to_num(levels, nan=MISSING).astype(np.uint16)

    def level_limits(self) -> list[int]:
        """The lowest and highest levels that are within the fixed limits."""
        ends = zip((self.limits.min, self.limits.max), self.range, strict=True)
        return self.quantise([end if limit is None else limit for limit, end in ends]).tolist()

    def value(self, level: float) -> float:
        return self.range[0] + level * (self.range[1] - self.range[0]) / TOP

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        limits, (low, high) = self.limits, self.range
        inside = [limits.min, limits.max, *(self.usual or ()), *(self.lookup or {}).values()]
        for_sensors = self.bands_hz or self.tolerance or self.stuck_after or self.from_burst
        faults = {
            f"a limit, `usual` or `lookup` lies outside the range {[low, high]}; widen the range": any(
                value is not None and not low <= value <= high for value in inside
            ),
            "limits.min is above limits.max; swap them": None not in (limits.min, limits.max)
            and (limits.min or 0) > (limits.max or 0),
            "limits.within_percent needs a range that starts at 0": limits.within_percent and low != 0,
            "a feature is listed twice; remove one": len(set(self.features)) < len(self.features),
            "its baseline needs `tolerance`, the usual distance of a healthy reading from it": (
                self.has_baseline and not self.tolerance
            ),
            "a barn's sensor has no baseline; remove `deviation` and limits.within_percent": (
                self.has_baseline and self.scope == "barn"
            ),
            'a record has no window; its only feature is "latest"': self.is_record
            and (for_sensors or set(self.features) - {"latest"}),
            "a record that is a feature needs `usual = [low, high]`": (
                self.is_record and self.features and not self.usual
            ),
            "`counts` is for records, and goes with `counts_every`": (self.counts or self.counts_every)
            and not (self.is_record and self.counts and self.counts_every),
            "a burst's channel needs a range within -32 to 32": self.from_burst and max(-low, high) > 32,
        }
        for message, is_fault in faults.items():
            if is_fault:
                raise ValueError(message)
        return self
