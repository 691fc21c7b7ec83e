"""Which farms are alike, and which are not to be trusted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN
from sklearn.utils.extmath import randomized_svd

from byre.coordinator.phases import Vector
from byre.windowed.learning import gat
from byre.windowed.learning.summary import Summaries

OUTLIER = -1
MIN_FARMS = 3  # in a cluster, as in FedRS
_DEGREE = 16
_RADIUS = 2.5  # times the usual distance to a near neighbour
_EDGE = 2.5  # times a cluster's root mean square radius
_SPLINTER = 10  # a cluster this many times smaller
_SKETCH = 16
_AGAINST = 0.3  # the cosine at which a farm's contrast opposes the fleet's


@dataclass(frozen=True)
class Grouping:
    labels: NDArray[np.intp]  # from 0, or OUTLIER
    positions: Vector  # on a plane


def contradicts(summaries: Summaries) -> NDArray[np.bool_]:
    """By node, whether its classes differ in the opposite way to the other nodes', beyond doubt."""
    means, has = summaries.means, summaries.has
    contrasts = (means[:, 1:] - means[:, :1]).reshape(len(means), -1)
    errors = np.hypot(summaries.mean_errors[:, 1:].max(axis=1), summaries.mean_errors[:, 0])
    mask = np.tile(has, means.shape[1] - 1)
    # The farms that clearly have examples of every class.
    voices = (summaries.counts > 2 * summaries.count_error).all(axis=1, keepdims=True)
    usual = np.ma.median(np.ma.array(contrasts, mask=~(mask & voices)), axis=0).filled(0) * mask * voices
    if voices.sum() < MIN_FARMS:
        return np.zeros(len(means), dtype=bool)
    sizes = np.linalg.norm(usual, axis=1)
    along = np.sum(contrasts * usual, axis=1) / np.maximum(sizes, 1e-9)
    # It must be nearer the opposite of the usual contrast than noise could bring a sound farm.
    return (
        (along < -_AGAINST * np.linalg.norm(contrasts, axis=1))
        & (along < -2 * errors)
        & (along < sizes - 4 * errors)
    )


def signatures(values: Vector, has: NDArray[np.bool_]) -> Vector:
    """Points whose distance is a root mean square. What a farm lacks is taken from the farms most like it."""
    points = np.where(has, values, 0)
    for pattern in np.unique(has[~has.all(axis=1) & has.any(axis=1)], axis=0):
        lacking = (has == pattern).all(axis=1)
        for feature in np.flatnonzero(~pattern):
            donors = has[:, feature] & has[:, pattern].all(axis=1)
            if donors.any():
                ranks = list(range(1, min(MIN_FARMS, donors.sum()) + 1))
                nearest = KDTree(values[donors][:, pattern]).query(values[lacking][:, pattern], ranks)[1]
                points[lacking, feature] = np.median(values[donors, feature][nearest], axis=1)
    return points / np.sqrt(max(1, has.any(axis=0).sum()))


def forgive(points: Vector, errors: Vector) -> Vector:
    """Move each point towards its nearest better-measured one, by as much as its extra error explains."""
    extra = 2 * np.sqrt(np.maximum(errors**2 - np.median(errors) ** 2, 0))
    anchors = points[extra == 0]
    distances, nearest = KDTree(anchors).query(points)
    return points + (anchors[nearest] - points) * np.minimum(1, extra / np.maximum(distances, 1e-12))[:, None]


def sketch(updates: Vector) -> Vector:
    """Updates' directions in a few dimensions, so that distance follows their cosine."""
    directions = updates / np.maximum(np.linalg.norm(updates, axis=1, keepdims=True), 1e-12)
    directions -= directions.mean(axis=0)
    # Few components, since under noise the later ones hold nothing else.
    left, sizes, _ = randomized_svd(directions, min(_SKETCH, max(1, len(updates) // 5)), random_state=0)
    return left * sizes


def group(points: Vector, least_radius: float, attend: bool, rng: np.random.Generator) -> Grouping:
    """DBSCAN, with its radius set from the data. Too few farms, or no cluster, make one group of all."""
    labels = np.zeros(len(points), dtype=np.intp)
    if len(points) > MIN_FARMS:
        points = points - np.median(points, axis=0)
        graph, radius = _graph(points, least_radius)
        if attend:
            points = gat.embed(points / radius, graph, _network(points, least_radius, rng))
            graph, _ = _graph(points, least_radius / radius)
        # Only a farm's nearest neighbours are edges, which bounds the memory in a large, even fleet.
        edges: csr_array = graph.spread(graph.distances + 1e-12)
        least = max(MIN_FARMS, _rank(len(points)) // 2)
        found = DBSCAN(1, min_samples=least, metric="precomputed").fit_predict(edges)
        if np.mean(found == OUTLIER) < 0.5:
            labels = _gather_strays(points, found)
    centred = points - points.mean(axis=0)
    plane = np.pad(centred @ np.linalg.svd(centred, full_matrices=False)[2].T, ((0, 0), (0, 2)))[:, :2]
    return Grouping(labels, plane)


def _network(points: Vector, least_radius: float, rng: np.random.Generator) -> list[gat.Layer]:
    sample = rng.choice(points, gat.MOST_FARMS, replace=False) if len(points) > gat.MOST_FARMS else points
    graph, radius = _graph(sample, least_radius)
    return gat.train(sample / radius, graph, rng)[0]


def _rank(farms: int) -> int:
    """Which neighbour sets the radius. In a large fleet the second is too near to say anything."""
    return min(_DEGREE - 1, max(MIN_FARMS - 1, farms // 15))


def _gather_strays(points: Vector, labels: NDArray[np.intp]) -> NDArray[np.intp]:
    """A farm in the thin edge of a cluster belongs to it. Smaller clusters there are part of it too."""
    labels = labels.copy()
    for cluster in np.argsort(-np.bincount(labels[labels != OUTLIER])):
        if (size := np.sum(labels == cluster)) > 0:
            distances = np.linalg.norm(points - points[labels == cluster].mean(axis=0), axis=1)
            near = distances <= _EDGE * np.sqrt(np.mean(distances[labels == cluster] ** 2))
            sizes = np.bincount(labels + 1)[labels + 1]
            labels[near & ((labels == OUTLIER) | (sizes * _SPLINTER < size))] = cluster
    return labels


def _graph(points: Vector, least_radius: float) -> tuple[gat.Graph, float]:
    distances, neighbours = KDTree(points).query(
        points, min(_DEGREE, len(points)), workers=1 if len(points) < 1000 else -1
    )
    radius = max(_RADIUS * float(np.median(distances[:, _rank(len(points))])), least_radius)
    return gat.Graph(neighbours, distances / radius), radius


def keep_identities(found: dict[str, int], before: dict[str, int], unused: int) -> dict[str, int]:
    """Rename clusters after the earlier ones that they most overlap. New ones are numbered from `unused`."""
    new, old = sorted(set(found.values())), sorted(set(before.values()))
    overlap = np.zeros((len(new), len(old)))
    for node in found.keys() & before.keys():
        overlap[new.index(found[node]), old.index(before[node])] += 1
    pairs = zip(*linear_sum_assignment(overlap, maximize=True), strict=True)
    names = {new[row]: old[column] for row, column in pairs if overlap[row, column]}
    fresh = [label for label in new if label not in names]
    names |= {label: unused + i for i, label in enumerate(fresh)}
    return {node: names[label] for node, label in found.items()}
