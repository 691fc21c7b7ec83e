"""Turn nodes' noisy gradient sums into a model for each cluster.

The step is preconditioned by how the leaves overlap on synthetic inputs, which costs no privacy. Its ridge
grows with the noise, so that no task needs a learning rate of its own.
"""

import math
from array import array
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from byre.coordinator.phases import CONSENSUS, Vector
from byre.windowed import Compiled
from byre.windowed.learning.scaling import LEAF_STEP
from byre.windowed.task.compiler import MAX_UNITS
from byre.windowed.task.forest import LEVELS_PER_SCALE
from byre_node.kernels.attention import WEIGHT
from byre_node.kernels.trees import RESIDUAL, walk
from byre_node.windowed.learners.attention import BOOST, EVERY, row_width

_RATE, _MOMENTUM = 6.0, 0.3
_NETWORK_RATE = 0.5
LOCAL_RATE = 2  # of a node's own plain steps; anything under 4 is stable
_OWN = 0.1  # the share of a cluster's step that follows its own gradient; the rest follows the fleet's
_SAMPLES = 1500
_TRUST = 2  # a modality that half the units have is trusted in full
_CORRELATION = 0.5  # assumed among one channel's features
MAX_STEP_LOGITS = 2.0  # the most that a round moves a model, as a root mean square over the synthetic inputs


@dataclass(frozen=True)
class Population:
    """What is known, privately, of the standardised features."""

    prior: Vector  # by class, as weighted for training
    means: Vector  # by class and feature
    coverage: Vector  # by feature


class Optimiser:
    """A model here is the leaves, scaled so that a window's indicator has norm one, then the network."""

    def __init__(self, compiled: Compiled, population: Population, rng: np.random.Generator) -> None:
        node = compiled.node
        depth, self._outputs = node.shape[:2]
        self._root_trees = math.sqrt(4 * node.shape[-1])
        self._leaves = self._outputs * (4 * node.shape[-1] << depth)
        self._design, self._labels = _design(compiled, population, rng)
        # The matrix to solve is as small as the leaves or the sample, whichever are fewer.
        self._by_leaves = self._design.shape[1] <= _SAMPLES
        self._gram = gram(self._design.T if self._by_leaves else self._design)
        # Leaves that few units reach gather mostly noise, which every score would then carry.
        coverage = np.zeros(node.shape[2])
        np.maximum.at(coverage, np.array(node.modalities), population.coverage)
        self._trust = np.repeat(np.minimum(1, _TRUST * coverage), np.diff(node.shape[3:]) * 4 << depth)[
            :, None
        ]
        self._ridge = 0.0
        self._momenta: dict[int, Vector] = {}
        self.start = np.zeros(node.parameters)
        inputs = row_width(node.features)
        self.start[self._leaves : self._leaves + node.hidden * inputs] = rng.normal(
            0, 2 / np.sqrt(inputs), node.hidden * inputs
        )

    def parameters(self, model: Vector) -> Vector:
        """As nodes hold them."""
        return np.concatenate([model[: self._leaves] / LEAF_STEP, model[self._leaves :] * WEIGHT])

    def logits(self, model: Vector) -> tuple[Vector, NDArray[np.int64]]:
        """What a yes/no model's leaves give the synthetic windows, and their classes."""
        return self._design @ model[: self._leaves], self._labels

    def gradient(self, sums: Vector) -> Vector:
        """From a node's sums. Its norm is at most the clip for each unit."""
        return sums / RESIDUAL / self._root_trees

    def local_divisor(self, units: float) -> int:
        """What a node divides its sums by to take a step of its own."""
        return round(min(max(units, 20), MAX_UNITS) * self._root_trees * RESIDUAL * LEAF_STEP / LOCAL_RATE)

    def expect(self, units: float, noise: float, caution: float = 1) -> None:
        """Set the ridge for this many units in all, and this much noise in their summed gradient."""
        units = max(units, 1)
        self._ridge = 0.005 + caution * (80 / units + 5000 * (noise / units) ** 2)
        self._factor = linalg.cho_factor(
            self._gram + _SAMPLES * self._ridge * np.eye(len(self._gram)), check_finite=False
        )

    def step(self, models: dict[int, Vector], gradients: Vector, units: Vector, clusters: list[int]) -> None:
        """Move each cluster's model in place, by the nodes' summed gradients and their units."""
        overall = gradients.sum(axis=0) / units.sum()
        for key, model in models.items():
            members = np.equal(clusters, key)
            own = gradients[members].sum(axis=0) / units[members].sum() if members.any() else overall
            # A cluster with few units has a noisy gradient of its own, and leans on the others.
            share = _OWN * min(1, 5 * units[members].sum() / units.sum()) if key != CONSENSUS else 0
            direction = self._precondition(share * own + (1 - share) * overall)
            momentum = _MOMENTUM * self._momenta.get(key, 0) + direction
            leaves = momentum[: self._leaves].reshape(self._outputs, -1)
            size = np.sqrt(np.mean((self._design @ leaves.T) ** 2) + self._ridge * np.sum(momentum**2))
            self._momenta[key] = momentum * min(1, MAX_STEP_LOGITS / max(size, 1e-12))
            model += self._momenta[key]

    def _precondition(self, gradient: Vector) -> Vector:
        leaves = gradient[: self._leaves].reshape(self._outputs, -1).T
        if self._outputs > 1:
            leaves = leaves - leaves.mean(axis=1, keepdims=True)  # a softmax ignores what classes share
        leaves = leaves * np.sqrt(self._trust)
        solve = partial(linalg.cho_solve, self._factor, check_finite=False)
        if self._by_leaves:
            step = _SAMPLES * solve(leaves)
        else:  # the same, by Woodbury's identity
            step = (leaves - self._design.T @ solve(self._design @ leaves)) / self._ridge
        network = _NETWORK_RATE * gradient[self._leaves :] * self._root_trees * EVERY / BOOST
        return np.concatenate([(_RATE * step * np.sqrt(self._trust)).T.ravel(), network])


def _design(
    compiled: Compiled, population: Population, rng: np.random.Generator
) -> tuple[sparse.csr_array, NDArray[np.int64]]:
    """The leaves that synthetic windows reach, by the node's own kernel, and the windows' classes."""
    node, prior, means = compiled.node, population.prior, population.means
    channels = np.unique([feature.channel for feature in compiled.features], return_inverse=True)[1]
    shared, own = rng.normal(size=(2, _SAMPLES, node.features))
    noise = np.sqrt(_CORRELATION) * shared[:, channels] + np.sqrt(1 - _CORRELATION) * own
    between = prior @ (means - prior @ means) ** 2
    labels = rng.choice(len(prior), _SAMPLES, p=prior)
    scales = means[labels] + noise * np.sqrt(np.maximum(1 - between, 0.25))
    present = rng.random((_SAMPLES, node.features))[:, channels] < population.coverage
    levels = np.where(present, 64 + LEVELS_PER_SCALE * scales, 64).clip(0, 127).astype(np.int64)
    return reached_leaves(compiled, levels, present), labels


def gram(design: sparse.csr_array | sparse.csc_array) -> Vector:
    """design @ design.T, where all its entries are equal. Counting shared leaves is quicker."""
    reached = np.zeros(design.shape, np.float32)
    reached[design.tocoo().coords] = 1
    return (reached @ reached.T).astype(float) * design.data.max(initial=0) ** 2


def reached_leaves(
    compiled: Compiled, levels: NDArray[np.int64], present: NDArray[np.bool_]
) -> sparse.csr_array:
    """A row for each window of standardised features, with norm one."""
    node = compiled.node
    masks = np.bitwise_or.reduce(present << np.array(node.modalities, dtype=np.int64), axis=1)

    packs, width = node.shape[-1], 4 << node.shape[0]
    shape = array("H", [node.shape[0], 1, *node.shape[2:]])
    # The kernel is plain arithmetic, so it takes all the windows at once, as a column each.
    words: Any = ((levels | 128) * 0x01010101).T
    leaves: Any = np.zeros(packs * width, np.int64)
    paths: Any = np.zeros((packs, len(levels)), "<u4")
    parts: Any = np.zeros((node.shape[2], len(levels)), np.int64)
    walk(0, 0, words, node.tests, node.cuts, leaves, paths, shape, -1, 0, parts)
    modalities = np.repeat(np.arange(node.shape[2]), np.diff(node.shape[3:]))  # of each pack
    paths[masks >> modalities[:, None] & 1 == 0] = 0xFFFFFFFF
    places = np.ascontiguousarray(paths.T).view(np.uint8)
    rows, trees = np.nonzero(places != 255)
    values = np.full(len(rows), 1 / np.sqrt(4 * packs))
    return sparse.csr_array(
        (values, (rows, trees // 4 * width + places[rows, trees])), (len(levels), packs * width)
    )
