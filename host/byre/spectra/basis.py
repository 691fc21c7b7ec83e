"""Directions that all nodes share: principal components, and the probes that notice an unusual spectrum."""

from dataclasses import dataclass

import numpy as np

from byre.coordinator.phases import Release, Steps, Vector
from byre.spectra.compiler import PROBES
from byre.spectra.federation import Federation, Space
from byre.spectra.rows import Row
from byre_node.spectra import trainer
from byre_node.spectra.rows import UNIT
from byre_node.spectra.sums import BUCKETS

USUAL_THRESHOLD = 8 * UNIT  # where the training spectra's own distances are not known
_BLOCK = 4
_USUAL_SHARE = 0.99


@dataclass(frozen=True)
class Basis:
    """Scores that are uncorrelated, each with unit variance."""

    directions: Vector  # a row for each, on the levels
    centre: Vector
    variances: Vector  # what each had before it was scaled

    def __len__(self) -> int:
        return len(self.directions)

    def rows(self) -> list[Row]:
        return [Row(direction, self.centre) for direction in self.directions]


def whiten(space: Space, vectors: Vector, products: Vector) -> Basis:
    """The principal components within the span of orthonormal `vectors`, given the covariance times each."""
    variances, mixes = np.linalg.eigh(vectors @ products.T, UPLO="L")
    # An int16 row can't resolve what is smaller, and a level is the smallest step there is.
    order = np.flatnonzero(variances > max(1e-11 * variances[-1], 0.1))[::-1]
    directions = (mixes[:, order] / np.sqrt(variances[order])).T @ vectors
    return Basis(directions * space.scales, space.centre, variances[order])


def random_directions(space: Space, count: int) -> Vector:
    varies = space.scales > 0
    vectors = np.zeros((min(count, int(varies.sum())), len(varies)))
    vectors[:, varies] = np.linalg.qr(np.random.default_rng(0).normal(size=vectors[:, varies].T.shape))[0].T
    return vectors


def probes(fleet: Federation, space: Space) -> Steps[Basis]:
    """Whitened random directions. Whatever is new in a spectrum has a part along them, and stands out."""
    vectors = random_directions(space, min(PROBES, max(1, space.count // 8)))
    return whiten(space, vectors, (yield from _products(fleet, space, vectors)))


def principal_components(fleet: Federation, space: Space, error: float) -> Steps[Basis]:
    """The fewest that rebuild a point to within `error`, as a root mean square, by block Lanczos."""
    compiled, spread = fleet.compiled, space.deviations * space.scales
    # Scaled points are measured in deviations, and others in the task's unit.
    unit = spread.max() if compiled.task.spectrum.scale else 1 / compiled.level
    wanted = spread @ spread - compiled.kept.sum() * (error * unit) ** 2
    most = compiled.task.spectrum.max_pcs
    block = random_directions(space, _BLOCK)
    vectors = products = np.zeros((0, len(spread)))
    while True:
        fleet.next_round()
        latest = yield from _products(fleet, space, block)
        vectors, products = np.vstack([vectors, block]), np.vstack([products, latest])
        basis = whiten(space, vectors, products)
        count = min(most, len(basis), int(np.searchsorted(np.cumsum(basis.variances), wanted)) + 1)
        block = _beyond(vectors, latest)
        # The last components of a span are the least settled, so it is made larger than what is kept.
        if len(vectors) >= min(2 * count + _BLOCK, space.count + _BLOCK) or not len(block):
            return Basis(basis.directions[:count], basis.centre, basis.variances[:count])


def threshold(fleet: Federation, inputs: int) -> Steps[int]:
    """Twice the distance that nearly all training spectra are within. The probes must be projected."""
    counts = yield from fleet.total("spread", Release(trainer.SPREAD, 1, 0, bytes([inputs])), BUCKETS)
    bucket = np.searchsorted(np.cumsum(counts), _USUAL_SHARE * counts.sum())
    return max(4 * UNIT, round(2 * 2 ** (bucket / 2)))


def _products(fleet: Federation, space: Space, vectors: Vector) -> Steps[Vector]:
    totals = yield from fleet.rows("basis", [space.question(vector) for vector in vectors])
    return np.array([space.product(total) for total in totals])


def _beyond(vectors: Vector, candidates: Vector) -> Vector:
    """Orthonormal directions for what the candidates add to the span."""
    known = vectors
    for candidate in candidates:
        rest = candidate - known @ candidate @ known
        rest -= known @ rest @ known
        if np.linalg.norm(rest) > 1e-10 * np.linalg.norm(candidate):
            known = np.vstack([known, rest / np.linalg.norm(rest)])
    return known[len(vectors) :]
