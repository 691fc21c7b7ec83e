"""What the summary release says about each node."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from byre.coordinator.phases import Vector
from byre.task import privacy
from byre.windowed.task.forest import LEVELS_PER_SCALE
from byre_node.windowed.training.releases import UNIT, summary_weights

_FEW = 20  # a mean of fewer units is shrunk towards the centre
_ENOUGH_HEALTHY = 0.2  # of a node's units, for its level to be theirs alone

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Summaries:
    """Features are in scales from the fleet's centre. All is noisy; the errors are standard deviations."""

    nodes: list[str]
    tallies: Vector  # units, by node and class; the last class is those with no label
    sums: Vector  # by node, class as above, and feature
    presence: Vector  # by node and feature: how many units have it
    count_error: float
    sum_error: float
    presence_error: float

    @classmethod
    def read(cls, nodes: list[str], sums: Vector, classes: int, features: int, cost: int) -> "Summaries":
        bound, presence = summary_weights(features)
        noise = privacy.deviation(np.sqrt(4 * bound**2 + features * presence**2), cost)
        sums = sums / UNIT
        rows = sums[:, features:].reshape(len(nodes), classes + 1, 1 + features)
        return cls(
            nodes,
            rows[:, :, 0] / bound,
            rows[:, :, 1:] / LEVELS_PER_SCALE,
            sums[:, :features] / presence,
            noise / bound,
            noise / LEVELS_PER_SCALE,
            noise / presence,
        )

    @cached_property
    def counts(self) -> Vector:
        """Labelled units, by node and class."""
        return self.tallies[:, :-1]

    @cached_property
    def units(self) -> Vector:
        """Labelled units, by node."""
        return np.maximum(self.counts.sum(axis=1), 0)

    @cached_property
    def coverage(self) -> Vector:
        """By node and feature, the share of units that have it. It is 1 unless clearly less."""
        units = np.maximum(self.tallies.sum(axis=1), 1)[:, None]
        clearly_less = self.presence < units - 3 * (self.presence_error + self.count_error)
        return np.where(clearly_less, self.presence / units, 1).clip(0, 1)

    @cached_property
    def has(self) -> Mask:
        """By node and feature, whether there is enough of it to compare."""
        return (self.coverage > 0.3) & (self.presence > 2 * self.presence_error)

    @cached_property
    def means(self) -> Vector:
        """By node, class and feature; 0 for a feature that the node lacks."""
        return self._mean(self.sums[:, :-1], self.counts)

    @cached_property
    def mean_errors(self) -> Vector:
        """By node and class."""
        return self._error(self.counts)

    def levels(self, trusted: Mask) -> tuple[Vector, Vector, Vector]:
        """Each node's healthy level on each feature, its error, and the units behind it.

        Only healthy windows count, so that neither an outbreak nor slow illness moves it. A node with few of
        them labelled, or whose labels are not `trusted`, is taken to be as healthy as the usual one.
        """
        units = self.tallies.sum(axis=1)
        healthy, overall = (
            self.means[:, 0],
            self._mean(self.sums.sum(axis=1, keepdims=True), units[:, None])[:, 0],
        )
        ill = self.counts[:, 1:].sum(axis=1)
        labelled = trusted & (
            self.counts[:, 0] > np.maximum(_ENOUGH_HEALTHY * (units - ill), 2 * self.count_error)
        )
        usual = np.ma.median(np.ma.array(overall - healthy, mask=~(self.has & labelled[:, None])), axis=0)
        behind = np.where(labelled, self.counts[:, 0], units).clip(1)
        return (
            np.where(labelled[:, None], healthy, (overall - usual.filled(0)) * self.has),
            self._error(behind),
            behind,
        )

    def pooled_means(self, kept: Mask, offsets: Vector) -> Vector:
        """By class and feature, over the kept nodes, once each node's `offsets` are taken off."""
        seen = self.counts[:, :, None] * self.coverage[:, None, :]
        sums = (self.sums[:, :-1] - seen * offsets[:, None, :])[kept].sum(axis=0)
        floor = max(_FEW, 2 * self.sum_error * np.sqrt(kept.sum()))
        return (sums / np.maximum(seen[kept].sum(axis=0), floor)).clip(-2, 2)

    def _mean(self, sums: Vector, counts: Vector) -> Vector:
        return sums / np.maximum(counts[:, :, None] * self.coverage[:, None, :], _FEW) * self.has[:, None, :]

    def _error(self, counts: Vector) -> Vector:
        """From the noise, and from there being few units."""
        counts = np.maximum(counts, _FEW)
        return np.hypot(self.sum_error / counts, 1 / np.sqrt(counts))
