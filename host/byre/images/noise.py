"""Gaussian noise for a gateway, which needs too much of it for the boards' sampler."""

import hashlib
from typing import Any

import numpy as np
from scipy.special import ndtri

from byre.coordinator.phases import Vector
from byre.task import privacy


class Noise:
    """SHAKE-256 in counter mode. `occasion` must never repeat, for an emulated node's entropy does."""

    def __init__(self, entropy: bytes, occasion: bytes) -> None:
        self._key = entropy + occasion
        self._counter = 0

    def add(self, sums: Any, sensitivity: float, cost: int) -> Vector:
        """A cost of 0 adds none. Round the result to single precision, which hides the draws' last bits."""
        sums = np.asarray(sums, dtype=np.float64)
        if not cost:
            return sums
        uniform = ((self._words(sums.size) >> np.uint64(12)) + 0.5) / 2.0**52
        return sums + privacy.deviation(sensitivity, cost) * ndtri(uniform).reshape(sums.shape)

    def generator(self) -> np.random.Generator:
        """For choices that no guarantee rests on."""
        return np.random.default_rng(self._words(4))

    def _words(self, count: int) -> Any:
        self._counter += 1
        stream = hashlib.shake_256(self._key + self._counter.to_bytes(8, "little"))
        return np.frombuffer(stream.digest(8 * count), "<u8")
