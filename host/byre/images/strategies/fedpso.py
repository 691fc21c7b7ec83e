"""FedPSO: FedLO's rounds, with a particle's velocity in place of the leap."""

from typing import Any

import numpy as np

from byre.images.shapes import Weights
from byre.images.strategies import fedlo

_INERTIA, _OWN_PULL, _SHARED_PULL = 0.3, 0.7, 1.4


class Strategy(fedlo.Strategy):
    @staticmethod
    def leap(node: fedlo.Searcher, start: Weights, progress: float, rng: np.random.Generator) -> Any:
        own, shared = rng.random(2)
        pull = _OWN_PULL * own * (node.best - start) + _SHARED_PULL * shared * (node.leaders[0] - start)
        node.velocity = _INERTIA * node.velocity + pull
        return start + node.velocity
