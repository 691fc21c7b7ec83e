"""FedGWO: FedLO's rounds, with the grey wolves' hunt. The three leaders are the last three shared models."""

from typing import Any

import numpy as np

from byre.images.shapes import Weights
from byre.images.strategies import fedlo


class Strategy(fedlo.Strategy):
    @staticmethod
    def leap(node: fedlo.Searcher, start: Weights, progress: float, rng: np.random.Generator) -> Any:
        reach, weight = rng.random((2, len(node.leaders), len(start)))
        leaders = np.array(node.leaders)
        distances = np.abs(2 * weight * leaders - start)
        return np.mean(leaders - 2 * (1 - progress) * (2 * reach - 1) * distances, axis=0)
