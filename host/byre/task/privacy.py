"""Epsilon and delta, to and from the node's unit of cost: millionths of (sensitivity / sigma) ** 2.

Gaussian releases compose exactly: together they are as private as one whose cost is their sum
(Dong, Roth and Su 2022, corollary 3.3). So the accountant is asked about one release only.
"""

import math
from collections.abc import Iterable
from functools import cache

from byre_node.privacy.ledger import EVERYTHING

MILLION = 1_000_000
GROUPS = {
    "illness": "one illness of two days",
    "diagnosis": "one diagnosis, with the days that it labels",
    "year": "one animal's year",
    "samples": "one animal's twelve samples",
}
# The accountant's answer for the defaults, as importing it costs every command 60 MB and half a second.
_KNOWN_BUDGETS: dict[tuple[float, float], int] = {(8, 1e-5): 2_775_657}


@cache
def budget(epsilon: float, delta: float) -> int:
    """The most that may be spent on one reading."""
    if (epsilon, delta) in _KNOWN_BUDGETS:
        return _KNOWN_BUDGETS[epsilon, delta]
    from dp_accounting import get_sigma_gaussian  # slow to import

    return math.floor(MILLION / float(get_sigma_gaussian(epsilon, delta)) ** 2)


def epsilon(cost: int, delta: float) -> float:
    if cost >= EVERYTHING:
        return math.inf
    return _epsilon(cost, delta) if cost else 0.0


def group_epsilon(cost: int, units_by_campaign: Iterable[float], delta: float) -> float:
    """For readings that change together, when each has `cost` spent on it. It is given to two figures.

    k units in one sum have k times the sensitivity, and so k ** 2 times the cost. Campaigns' costs add.
    """
    return float(f"{_epsilon(cost * sum(units**2 for units in units_by_campaign), delta):.2g}")


@cache
def _epsilon(cost: float, delta: float) -> float:
    from dp_accounting import get_epsilon_gaussian

    return float(get_epsilon_gaussian(math.sqrt(MILLION / cost), delta))


def deviation(sensitivity: float, cost: int) -> float:
    """The noise that a release of this cost has. A cost of 0 stands for privacy being off."""
    return sensitivity * math.sqrt(MILLION / cost) if cost else 0.0
