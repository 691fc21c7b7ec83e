"""FedSCA: FedLO's rounds, with the sine cosine algorithm's swing about the shared model."""

from typing import Any

import numpy as np

from byre.images.shapes import Weights
from byre.images.strategies import fedlo


class Strategy(fedlo.Strategy):
    @staticmethod
    def leap(node: fedlo.Searcher, start: Weights, progress: float, rng: np.random.Generator) -> Any:
        angle, weight, choice = rng.random((3, len(start)))
        swing = np.where(choice < 0.5, np.sin(2 * np.pi * angle), np.cos(2 * np.pi * angle))
        return start + 2 * (1 - progress) * swing * np.abs(2 * weight * node.leaders[0] - start)
