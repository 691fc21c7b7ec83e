"""Cases caught against animals listed, for each way of making a list."""

from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binomtest

from byre.windowed.readings import Readings

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Tally:
    """One farm's animal-days, and by method, how many of them were listed and which cases were caught."""

    days: int
    listed: dict[str, int]
    caught: dict[str, Flags]


class AnimalDays:
    """A list is a flag for each reading. It catches a case if she is flagged from its start to its end."""

    def __init__(self, readings: Readings, days: NDArray[np.int64]) -> None:
        self._series, self._times_ms = readings.series(), readings.times_ms
        days = days - days.min()
        self._days = pd.factorize(self._series * (days.max() + 1) + days)[0]  # a farm's are consecutive
        sizes = {name: len(own) for name, own in readings.by_node()}
        ends = accumulate(sizes.values())
        self._farms = {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}

    def as_long_as(self, other: Flags, scores: NDArray[np.float64]) -> Flags:
        """The highest of `scores`, on as many of each farm's animal-days as `other` lists."""
        flags = np.zeros(len(scores), np.bool_)
        for rows in self._farms.values():
            days = self._days[rows] - self._days[rows.start]
            peaks, is_top = np.full(days.max() + 1, -np.inf), np.zeros(days.max() + 1, np.bool_)
            np.maximum.at(peaks, days, scores[rows])
            is_top[np.argsort(-peaks, kind="stable")[: _count(days[other[rows]])]] = True
            flags[rows] = is_top[days] & (scores[rows] >= peaks[is_top].min(initial=np.inf))
        return flags

    def tally(self, lists: dict[str, Flags], cases: pd.DataFrame) -> dict[str, Tally]:
        tallies = {}
        for name, rows in self._farms.items():
            series, times_ms, days = self._series[rows], self._times_ms[rows], self._days[rows]
            hers = pd.Series(series).groupby(series).indices
            spans = [
                at[(times_ms[at] >= start_ms) & (times_ms[at] <= end_ms)]
                for animal, start_ms, end_ms in cases[["series", "start_ms", "end_ms"]].to_numpy()
                if (at := hers.get(animal)) is not None
            ]
            own = {method: flags[rows] for method, flags in lists.items()}
            tallies[name] = Tally(
                _count(days),
                {method: _count(days[flags]) for method, flags in own.items()},
                {method: np.array([flags[at].any() for at in spans], bool) for method, flags in own.items()},
            )
        return tallies


def compare(farms: list[Tally]) -> list[dict[str, Any]]:
    """A row for each list. `p` is the chance of the first's lead or lag on the same cases, by luck."""
    caught = {method: np.concatenate([farm.caught[method] for farm in farms]) for method in farms[0].caught}
    first, days, rows = next(iter(caught.values())), sum(farm.days for farm in farms), []
    for method, found in caught.items():
        listed, differ = sum(farm.listed[method] for farm in farms), int((first != found).sum())
        rows.append(
            {
                "method": method,
                "cases": len(found),
                "caught": int(found.sum()),
                "caught_interval": _interval(int(found.sum()), len(found)),
                "listed_per_hundred": 100 * listed / days,
                "listed_interval": [100 * end for end in _interval(listed, days) or ()],
                "p": _binomial(int((first & ~found).sum()), differ).pvalue if differ else 1.0,
            }
        )
    return rows


def _count(days: NDArray[Any]) -> int:
    return len(pd.unique(days))


_binomial = cache(binomtest)  # small farms have the same few counts


def _interval(some: int, whole: int) -> list[float] | None:
    """Wilson's, at 95%."""
    return [float(end) for end in _binomial(some, whole).proportion_ci(method="wilson")] if whole else None
