"""How far any one node can move an average."""

import numpy as np

from byre.coordinator.phases import Vector

MOST_NORM = 3  # of its update, as a multiple of the median update's
_MOST_SIZE = 5


def believed(sizes: Vector) -> Vector:
    """The sizes that nodes claim, each limited to a multiple of the median node's."""
    return np.minimum(sizes, _MOST_SIZE * np.median(sizes))
