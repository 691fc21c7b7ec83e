"""Illness to order, for tests and live demonstrations. `at` is a UTC time, or days since the run's start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from byre.errors import ByreError
from byre_emulation.simulator.farms import Farm
from byre_emulation.simulator.illness import KINDS, Case, Signs, draw_case
from byre_emulation.simulator.timeline import DAY, HOUR, TICK

Moment = str | datetime | np.datetime64


@dataclass(frozen=True)
class Outbreak:
    """A `share` of the herd falls ill with a feverish infection, within `spread_hours` of `at`."""

    farm: str
    at: Moment | float
    share: float = 0.8
    spread_hours: float = 12

    def cases(self, rng: np.random.Generator, farm: Farm, onset: int) -> list[Case]:
        if not 0 < self.share <= 1 or self.spread_hours < 0:
            raise ByreError("an outbreak needs a share above 0 and at most 1, and spread_hours of 0 or more")
        cows = rng.permutation(len(farm.tags))[: max(1, round(self.share * len(farm.tags)))]
        onsets = onset + np.linspace(0, self.spread_hours * HOUR, len(cows)).astype(int)
        return [
            replace(draw_case(rng, int(cow), "metritis", int(start)), kind="outbreak")
            for cow, start in zip(cows, onsets, strict=True)
        ]


@dataclass(frozen=True)
class SlowIllness:
    """One cow's mastitis grows evenly for `days`, slowly enough to fool a baseline, and is then diagnosed."""

    farm: str
    cow: str
    at: Moment | float
    days: float = 10

    def cases(self, rng: np.random.Generator, farm: Farm, onset: int) -> list[Case]:
        if self.days <= 0:
            raise ByreError(f"a slow illness cannot last {self.days} days; give a number above 0")
        peak = onset + round(self.days * DAY)
        signs = KINDS["mastitis"].signs
        return [
            Case(_cow(farm, self.cow), "mastitis", onset, peak, peak, peak + 4 * DAY, signs, "cephapirin")
        ]


@dataclass(frozen=True)
class Fever:
    """One cow's temperature climbs by `rise_c` within an hour, and stays up until a diagnosis a day later."""

    farm: str
    cow: str
    at: Moment | float
    rise_c: float = 2.0

    def cases(self, rng: np.random.Generator, farm: Farm, onset: int) -> list[Case]:
        signs = Signs(self.rise_c, lethargy=1, udder=0, off_feed=1)
        ticks = onset, onset + HOUR, onset + DAY, onset + 3 * DAY
        return [Case(_cow(farm, self.cow), "fever", *ticks, signs, "ceftiofur")]


Script = Outbreak | SlowIllness | Fever


def to_utc(moment: Moment) -> np.datetime64:
    try:
        return np.datetime64(pd.to_datetime(moment, utc=True, format="ISO8601").tz_localize(None), "ms")
    except (ValueError, TypeError):
        raise ByreError(f"{moment!r} is not a time; write it like 2026-03-02 14:30") from None


def scripted_cases(
    rng: np.random.Generator, scripts: Sequence[Script], farms: list[Farm], start: np.datetime64, ticks: int
) -> dict[str, list[Case]]:
    """The cases that `scripts` add to each farm."""
    by_name = {farm.name: farm for farm in farms}
    cases: dict[str, list[Case]] = {name: [] for name in by_name}
    for script in scripts:
        if script.farm not in by_name:
            raise ByreError(
                f"there is no farm {script.farm!r}; name one of {farms[0].name} to {farms[-1].name}"
            )
        at = script.at
        onset = round(at * DAY) if isinstance(at, int | float) else int((to_utc(at) - start) // TICK)
        if not 0 <= onset < ticks:
            raise ByreError(
                f"{at!r} is outside the run; choose a time in the {ticks // DAY} days from {start}"
            )
        cases[script.farm] += script.cases(rng, by_name[script.farm], onset)
    return cases


def _cow(farm: Farm, tag: str) -> int:
    if tag not in farm.tags:
        raise ByreError(f"{farm.name} has no cow {tag!r}; its tags are {farm.tags[0]!r} to {farm.tags[-1]!r}")
    return farm.tags.index(tag)
