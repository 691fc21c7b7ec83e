"""Cases caught against animals listed, for each way of making a list."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binomtest

from byre.windowed.readings import Readings

Flags = NDArray[np.bool_]


class Lists:
    """A list is a flag for each reading. It catches a case if she is flagged from its start to its end."""

    def __init__(self, readings: Readings, days: NDArray[np.int64], cases: pd.DataFrame) -> None:
        self._nodes, series = np.asarray(readings.nodes), readings.series()
        self._animal_days = pd.MultiIndex.from_arrays([series, days]).factorize()[0]
        hers = pd.Series(series).groupby(series).indices
        self._cases = [
            (self._nodes[at[0]], at[(readings.times_ms[at] >= start) & (readings.times_ms[at] <= end)])
            for animal, start, end in cases[["series", "start_ms", "end_ms"]].itertuples(index=False)
            for at in [hers[animal]]
        ]

    def as_long_as(self, other: Flags, scores: NDArray[np.float64]) -> Flags:
        """The highest of `scores`, on as many of each farm's animal-days as `other` lists."""
        flags = np.zeros(len(scores), np.bool_)
        for at in pd.Series(self._nodes).groupby(self._nodes).indices.values():
            peaks = pd.Series(scores[at]).groupby(self._animal_days[at]).max()
            top = peaks.nlargest(len(set(self._animal_days[at][other[at]])))
            flags[at] = np.isin(self._animal_days[at], top.index) & (scores[at] >= top.min())
        return flags

    def compare(self, lists: dict[str, Flags], farm: str | None = None) -> list[dict[str, Any]]:
        """A row for each list. `p` is the chance of the first's lead or lag on the same cases, by luck."""
        mine = np.ones(len(self._nodes), np.bool_) if farm is None else self._nodes == farm
        cases = [at for node, at in self._cases if farm in (None, node)]
        caught = {
            method: np.array([flags[at].any() for at in cases], bool) for method, flags in lists.items()
        }
        first, days, rows = next(iter(caught.values())), len(set(self._animal_days[mine])), []
        for method, flags in lists.items():
            listed, found = len(set(self._animal_days[mine & flags])), caught[method]
            differ = int((first != found).sum())
            rows.append(
                {
                    "method": method,
                    "cases": len(cases),
                    "caught": int(found.sum()),
                    "caught_interval": _interval(int(found.sum()), len(cases)),
                    "listed_per_hundred": 100 * listed / days,
                    "listed_interval": [100 * end for end in _interval(listed, days) or ()],
                    "p": binomtest(int((first & ~found).sum()), differ).pvalue if differ else 1.0,
                }
            )
        return rows


def _interval(some: int, whole: int) -> list[float] | None:
    """Wilson's, at 95%."""
    return [float(end) for end in binomtest(some, whole).proportion_ci(method="wilson")] if whole else None
