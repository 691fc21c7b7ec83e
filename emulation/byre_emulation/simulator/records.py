"""The slow records: what the parlour, the laboratory, the herdsman and the vet write down."""

import numpy as np
from numpy.typing import NDArray

from byre_emulation.simulator.barn import Barn
from byre_emulation.simulator.cows import Herd
from byre_emulation.simulator.farms import Farm
from byre_emulation.simulator.illness import Case, Health
from byre_emulation.simulator.timeline import DAY, HOUR, Signal

Ticks = NDArray[np.intp]

_DOSES = 3


class Records:
    """Each method gives columns of shape (cows, ticks) that are NaN except where a record is made."""

    def __init__(
        self, rng: np.random.Generator, farm: Farm, hour: Signal, barn: Barn, health: Health
    ) -> None:
        self._rng, self._farm, self._hour, self._barn, self._health = rng, farm, hour, barn, health
        self._cows = len(farm.tags)

    def daily_totals(self, herd: Herd) -> dict[str, Signal]:
        """Totals for the past 24 hours, written after the evening milking."""
        at = self._at(20)
        profile, size = self._farm.profile, self._varied(0.06)
        off_feed, udder = _day_mean(self._health.off_feed, at), _day_mean(self._health.udder, at)
        heat, oestrus = _day_mean(self._barn.heat, at), _day_mean(herd.oestrus, at)
        rumination = 505 * self._varied(0.03) * (1 - 0.2 * off_feed - 0.04 * heat - 0.25 * oestrus)
        water = profile.water_l * size * (1 - 0.15 * off_feed + 0.15 * heat)
        milk = profile.milk_yield_l * size * self._varied(0.1) * (1 - 0.12 * (off_feed + udder) - 0.06 * heat)
        feed = profile.feed_kg * size * (1 - 0.16 * off_feed - 0.04 * heat - 0.08 * oestrus)
        return {
            "rumination_min": self._column(at, rumination * self._varied(0.035, at), 0),
            "water_l": self._column(at, water * self._varied(0.06, at), 0),
            "milk_yield_l": self._column(at, milk * self._varied(0.045, at), 1),
            "feed_kg": self._column(at, feed * self._varied(0.03, at), 1),
        }

    def milkings(self) -> dict[str, Signal]:
        morning, evening = self._farm.milking_hours
        at = np.sort(np.concatenate([self._at(morning), self._at(evening)]))
        conductivity = (
            5.2 * self._varied(0.06) * (1 + 0.25 * self._health.udder[:, at]) * self._varied(0.04, at)
        )
        planned_h = np.where(self._hour[at] < 12, 24 - (evening - morning), evening - morning)
        # Now and then the whole parlour starts hours late.
        late_h = (self._rng.random(len(at)) < 0.01) * self._rng.uniform(2, 5, len(at))
        late_h = late_h + self._rng.normal(0, 0.25, (self._cows, len(at)))
        return {
            "conductivity_ms": self._column(at, conductivity, 2),
            "milking_interval_h": self._column(at, planned_h + np.diff(late_h, prepend=0), 1),
        }

    def weekly_checks(self) -> dict[str, Signal]:
        at = self._at(10)[self._rng.integers(min(7, len(self._hour) // DAY)) :: 7]
        udder = np.minimum(self._health.udder[:, at], 1.5)
        cells = 80 * self._varied(0.45) * np.exp(2.6 * udder) * self._varied(0.3, at)
        condition = np.rint(4 * 3 * self._varied(0.055) * self._varied(0.02, at)) / 4
        vaccination_days = (self._rng.integers(20, 340) + at // DAY) % self._rng.integers(350, 380)
        hygiene = (
            self._rng.uniform(3.4, 4.4) - 0.04 * self._barn.nh3_ppm[at] + self._rng.normal(0, 0.2, len(at))
        )
        return {
            "somatic_cells": self._column(at, cells, 0),
            "body_condition": self._column(at, condition, 2),
            "vaccination_days": self._column(at, vaccination_days.astype(float), 0),
            "hygiene_score": self._column(at, np.clip(hygiene, 1, 5), 1),
        }

    def humidity(self) -> dict[str, Signal]:
        at = np.arange(0, len(self._hour), 6 * HOUR)
        return {"humidity_pct": self._column(at, self._barn.humidity_pct[at], 0)}

    def _at(self, hour: float) -> Ticks:
        return np.flatnonzero(np.isclose(self._hour, hour))

    def _varied(self, spread: float, at: Ticks | None = None) -> Signal:
        """A factor near 1: for each cow, or for each of her records `at`."""
        normal = self._rng.standard_normal((self._cows, 1 if at is None else len(at)))
        return np.exp(spread * np.clip(normal, -2.5, 2.5))

    def _column(self, at: Ticks, values: Signal, decimals: int) -> Signal:
        column = np.full((self._cows, len(self._hour)), np.nan)
        column[:, at] = np.round(values, decimals)
        return column


def _day_mean(signal: Signal, at: Ticks) -> Signal:
    total = np.cumsum(signal, axis=-1)
    before = np.maximum(at - DAY, 0)
    return np.asarray((total[..., at] - total[..., before]) / np.maximum(at - before, 1))


def diagnoses(cases: list[Case], cows: int, ticks: int) -> Signal:
    column = np.full((cows, ticks), np.nan)
    for case in cases:
        if case.diagnosed < ticks:
            column[case.cow, case.diagnosed] = 1
    return column


def treatments(cases: list[Case], cows: int, ticks: int) -> NDArray[np.object_]:
    """A dose at the diagnosis and on each of the next two days."""
    column = np.full((cows, ticks), np.nan, object)
    for case in cases:
        if case.drug:
            column[case.cow, case.diagnosed : case.diagnosed + _DOSES * DAY : DAY] = case.drug
    return column
