"""A two-layer graph attention network (Velickovic et al. 2018) over the farms' similarity graph.

FedRS gives it no objective. Here it learns, without labels, to place farms so that their closeness
reproduces the graph's similarities. It has few weights, so it learns them from a sample of a large fleet.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from byre.coordinator.phases import Vector

MOST_FARMS = 128
_STEPS = 40
_RATE = 0.02
_LEAK = 0.2


@dataclass
class Layer:
    weights: Vector
    source: Vector  # the two halves of the attention vector
    target: Vector


@dataclass(frozen=True)
class Graph:
    neighbours: NDArray[np.intp]  # by farm, nearest first, starting with itself
    distances: Vector  # to them, in radii: an edge is at most 1

    def spread(self, weights: Vector) -> sparse.csr_array:
        """The matrix with `weights` at each farm's neighbours."""
        farms, degree = self.neighbours.shape
        starts = np.arange(farms + 1) * degree
        return sparse.csr_array((weights.ravel(), self.neighbours.ravel(), starts), (farms, farms))


def embed(points: Vector, graph: Graph, layers: list[Layer]) -> Vector:
    """`points` are in radii. A layer gives each farm half its own features, and half its neighbours'."""
    for layer in layers:
        projected, _, attention = _attend(layer, points, graph)
        points = (projected + graph.spread(attention) @ projected) / 2
    return points


def train(points: Vector, graph: Graph, rng: np.random.Generator) -> tuple[list[Layer], list[float]]:
    """The network for at most `MOST_FARMS` points, and its loss at each step."""
    width = points.shape[1]
    layers = [Layer(np.eye(width), *rng.normal(0, 0.1, (2, width))) for _ in range(2)]
    losses = []
    for step in range(_STEPS):
        loss, gradients = differentiate(layers, points, graph)
        losses.append(loss)
        for layer, gradient in zip(layers, gradients, strict=True):
            for values, slope in zip(vars(layer).values(), vars(gradient).values(), strict=True):
                # A step of a set length, which shrinks: the loss's scale depends on the fleet.
                values -= (
                    _RATE * (1 - step / _STEPS) * np.sqrt(width) * slope / (np.linalg.norm(slope) + 1e-12)
                )
    return layers, losses


def _attend(layer: Layer, inputs: Vector, graph: Graph) -> tuple[Vector, Vector, Vector]:
    """The projected inputs; and for each neighbour, the slope of its leaky score, and its attention."""
    projected = inputs @ layer.weights
    scores = (projected @ layer.source)[:, None] + (projected @ layer.target)[graph.neighbours]
    slopes = np.where(scores > 0, 1, _LEAK)
    return projected, slopes, softmax(np.where(graph.distances <= 1, scores * slopes, -np.inf), axis=1)


def differentiate(layers: list[Layer], points: Vector, graph: Graph) -> tuple[float, list[Layer]]:
    """The loss, and its gradient for each layer. The graph is small, so dense matrices are quicker."""
    near, farms = graph.neighbours, np.arange(len(points))[:, None]

    def spread(weights: Vector) -> Vector:
        matrix = np.zeros((len(points), len(points)))
        matrix[farms, near] = weights
        return matrix

    tape, hidden = [], points
    for layer in layers:
        projected, slopes, attention = _attend(layer, hidden, graph)
        tape.append((hidden, projected, slopes, attention, mixing := spread(attention)))
        hidden = (projected + mixing @ projected) / 2

    squares = np.sum(hidden**2, axis=1)
    closeness = np.exp(2 * (hidden @ hidden.T)[farms, near] - squares[:, None] - squares[near])
    error = closeness - np.exp(-(graph.distances**2))
    pull = spread(-4 * error * closeness / error.size)
    pull = pull + pull.T
    upstream = pull.sum(axis=1)[:, None] * hidden - pull @ hidden

    gradients = []
    for layer, (inputs, projected, slopes, attention, mixing) in zip(layers[::-1], tape[::-1], strict=True):
        to_attention = (upstream @ projected.T)[farms, near] / 2
        to_scores = (
            attention * (to_attention - np.sum(attention * to_attention, axis=1, keepdims=True)) * slopes
        )
        as_source, as_target = to_scores.sum(axis=1), np.bincount(near.ravel(), to_scores.ravel(), len(near))
        to_projected = (upstream + mixing.T @ upstream) / 2
        to_projected += np.outer(as_source, layer.source) + np.outer(as_target, layer.target)
        gradients.append(Layer(inputs.T @ to_projected, projected.T @ as_source, projected.T @ as_target))
        upstream = to_projected @ layer.weights.T
    return float(np.mean(error**2)), gradients[::-1]
