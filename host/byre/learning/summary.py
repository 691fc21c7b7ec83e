"""What the summary release says about each node."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from byre import privacy
from byre.coordinator.phases import Reply, Vector
from byre.task.forest import LEVELS_PER_SCALE
from byre_node.training.releases import UNIT, summary_weights

_FEW = 20  # a mean of fewer units is shrunk towards the centre


@dataclass(frozen=True)
class Summaries:
    """Features are in scales from the fleet's centre. All is noisy; the errors are standard deviations."""

    nodes: list[str]
    counts: Vector  # by node and class
    sums: Vector  # by node, class and feature
    presence: Vector  # by node and feature: how many units have it
    count_error: float
    sum_error: float
    presence_error: float

    @classmethod
    def read(cls, replies: dict[str, Reply], classes: int, features: int, cost: int) -> "Summaries":
        bound, presence = summary_weights(features)
        noise = privacy.deviation(np.sqrt(4 * bound**2 + features * presence**2), cost)
        sums = np.array([reply.sums for reply in replies.values()]) / UNIT
        rows = sums[:, features:].reshape(len(replies), classes, 1 + features)
        return cls(
            list(replies),
            rows[:, :, 0] / bound,
            rows[:, :, 1:] / LEVELS_PER_SCALE,
            sums[:, :features] / presence,
            noise / bound,
            noise / LEVELS_PER_SCALE,
            noise / presence,
        )

    @property
    def units(self) -> Vector:
        return np.maximum(self.counts.sum(axis=1), 0)

    @property
    def coverage(self) -> Vector:
        """By node and feature, the share of units that have it. It is 1 unless clearly less."""
        units = np.maximum(self.units, 1)[:, None]
        clearly_less = self.presence < units - 3 * (self.presence_error + self.count_error)
        return np.where(clearly_less, self.presence / units, 1).clip(0, 1)

    @property
    def has(self) -> NDArray[np.bool_]:
        """By node and feature, whether there is enough of it to compare."""
        return (self.coverage > 0.3) & (self.presence > 2 * self.presence_error)

    @property
    def means(self) -> Vector:
        """By node, class and feature; 0 for a feature that the node lacks."""
        return self.sums / self._seen * self.has[:, None, :]

    @property
    def mean_errors(self) -> Vector:
        """By node and class, from the noise and from there being few units."""
        counts = np.maximum(self.counts, _FEW)
        return np.hypot(self.sum_error / counts, 1 / np.sqrt(counts))

    @property
    def _seen(self) -> Vector:
        return np.maximum(self.counts[:, :, None] * self.coverage[:, None, :], _FEW)

    def pooled_means(self, kept: NDArray[np.bool_], offsets: Vector) -> Vector:
        """By class and feature, over the kept nodes, once each node's `offsets` are taken off."""
        seen = self.counts[:, :, None] * self.coverage[:, None, :]
        sums = (self.sums - seen * offsets[:, None, :])[kept].sum(axis=0)
        floor = max(_FEW, 2 * self.sum_error * np.sqrt(kept.sum()))
        return (sums / np.maximum(seen[kept].sum(axis=0), floor)).clip(-2, 2)
