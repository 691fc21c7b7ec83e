"""A two-layer graph attention network (Velickovic et al. 2018) over the farms' similarity graph.

FedRS gives it no objective. Here it learns, without labels, to place farms so that their closeness
reproduces the graph's similarities. Each farm has a fixed number of neighbours, so the cost is linear.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from byre.coordinator.phases import Vector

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


def embed(points: Vector, graph: Graph, rng: np.random.Generator) -> tuple[Vector, list[float]]:
    """The trained network's embedding of `points`, which are in radii, and its loss at each step."""
    width = points.shape[1]
    layers = [Layer(np.eye(width), *rng.normal(0, 0.1, (2, width))) for _ in range(2)]
    losses = []
    for step in range(_STEPS):
        embedding, loss, gradients = differentiate(layers, points, graph)
        losses.append(loss)
        for layer, gradient in zip(layers, gradients, strict=True):
            for values, slope in zip(vars(layer).values(), vars(gradient).values(), strict=True):
                # A step of a set length, which shrinks: the loss's scale depends on the fleet.
                values -= (
                    _RATE * (1 - step / _STEPS) * np.sqrt(width) * slope / (np.linalg.norm(slope) + 1e-12)
                )
    return embedding, losses


def differentiate(layers: list[Layer], points: Vector, graph: Graph) -> tuple[Vector, float, list[Layer]]:
    """The embedding, the loss, and its gradient for each layer."""
    near = graph.neighbours
    tape, hidden = [], points
    for layer in layers:
        projected = hidden @ layer.weights
        scores = (projected @ layer.source)[:, None] + (projected @ layer.target)[near]
        slopes = np.where(scores > 0, 1, _LEAK)
        attention = softmax(np.where(graph.distances <= 1, scores * slopes, -np.inf), axis=1)
        tape.append((hidden, projected, slopes, attention))
        # Half its own features, and half its neighbours'.
        hidden = (projected + graph.spread(attention) @ projected) / 2

    apart = hidden[:, None, :] - hidden[near]
    closeness = np.exp(-np.sum(apart**2, axis=2))
    error = closeness - np.exp(-(graph.distances**2))
    pull = graph.spread(-4 * error * closeness / error.size)
    pull = pull + pull.T
    upstream = pull.sum(axis=1)[:, None] * hidden - pull @ hidden

    gradients = []
    for layer, (inputs, projected, slopes, attention) in zip(layers[::-1], tape[::-1], strict=True):
        to_attention = np.einsum("fw,fnw->fn", upstream, projected[near]) / 2
        to_scores = (
            attention * (to_attention - np.sum(attention * to_attention, axis=1, keepdims=True)) * slopes
        )
        as_source, as_target = to_scores.sum(axis=1), np.bincount(near.ravel(), to_scores.ravel(), len(near))
        to_projected = (upstream + graph.spread(attention).T @ upstream) / 2
        to_projected += np.outer(as_source, layer.source) + np.outer(as_target, layer.target)
        gradients.append(Layer(inputs.T @ to_projected, projected.T @ as_source, projected.T @ as_target))
        upstream = to_projected @ layer.weights.T
    return hidden, float(np.mean(error**2)), gradients[::-1]
