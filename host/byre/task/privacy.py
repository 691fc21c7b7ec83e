"""Epsilon and delta, to and from the node's unit of cost: millionths of (sensitivity / sigma) ** 2.

Gaussian releases compose exactly: together they are as private as one whose cost is their sum
(Dong, Roth and Su 2022, corollary 3.3). So the accountant is asked about one release only.
"""

import math
from functools import cache

from byre_node.privacy.ledger import EVERYTHING

MILLION = 1_000_000


@cache
def budget(epsilon: float, delta: float) -> int:
    """The most that may be spent on one reading."""
    from dp_accounting import get_sigma_gaussian  # slow to import

    return math.floor(MILLION / float(get_sigma_gaussian(epsilon, delta)) ** 2)


def epsilon(cost: int, delta: float) -> float:
    if cost >= EVERYTHING:
        return math.inf
    if cost == 0:
        return 0.0
    from dp_accounting import get_epsilon_gaussian

    return float(get_epsilon_gaussian(math.sqrt(MILLION / cost), delta))


def deviation(sensitivity: float, cost: int) -> float:
    """The noise that a release of this cost has. A cost of 0 stands for privacy being off."""
    return sensitivity * math.sqrt(MILLION / cost) if cost else 0.0
