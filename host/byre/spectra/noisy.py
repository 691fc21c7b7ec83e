"""A linear model under differential privacy.

What a spectrum says of milk is a thousandth of its size, so noise on the raw sums would drown it. Instead
each round's noisy Gram matrix recentres and rescales the next one's inputs, so the clip closes in on the data
(Biswas, Dong, Kamath and Ullman 2020, CoinPress). The inputs are a few bands, since noise grows with them.
"""

import math

import numpy as np

from byre.coordinator.phases import Steps, Vector
from byre.spectra.basis import Basis
from byre.spectra.federation import Abandoned, Federation
from byre.spectra.pls import Choice
from byre.spectra.reduced import Reduced
from byre.spectra.rows import Row
from byre.task import privacy
from byre_node.spectra.kernels import TOP_LEVEL
from byre_node.spectra.task import TOP_VALUE

ROUNDS = 18
_LAST_SHARE = 0.3
_LEAST_WEIGHT = 0.6
# What is added to each variance, as a share of the noise's largest eigenvalue. The last round's is the ridge.
_FLOOR, _LAST_FLOOR = 0.3, 0.6


def fit_noisily(fleet: Federation, budget: int) -> Steps[tuple[Basis, list[Reduced]]]:
    compiled = fleet.compiled
    targets, bands = len(compiled.task.targets), _bands(fleet)
    inputs = len(bands)
    # A score is mix @ (bands - centres). A residual is (label - mean - slopes @ (bands - centres)) / spread.
    mix, centres = np.eye(inputs) / (TOP_LEVEL / 4), np.full(inputs, TOP_LEVEL / 2)
    means, spreads = np.full(targets, TOP_VALUE / 2), np.full(targets, TOP_VALUE / 4)
    slopes, radius, counts = np.zeros((targets, inputs)), math.sqrt(inputs + 1 + targets), []
    for turn in range(ROUNDS):
        share = _LAST_SHARE if turn == ROUNDS - 1 else (1 - _LAST_SHARE) / (ROUNDS - 1)
        cost, centre = math.floor(budget * share) - 1, centres @ (bands > 0)
        rows = [Row(direction, centre) for direction in mix @ bands]
        for i, (slope, mean, spread) in enumerate(zip(slopes, means, spreads, strict=True)):
            rows.append(Row(-slope @ bands / spread, centre, -mean / spread, target=i, gain=1 / spread))
        fleet.next_round()
        yield from fleet.project(rows)
        gram = yield from fleet.gram(inputs, inputs, targets, radius=radius, cost=cost)
        sigma = privacy.deviation(math.sqrt(2 * len(fleet.members)) * radius**2, cost)
        counts.append(gram[inputs, inputs])  # each sample's weight, which its clipping lowers
        count = max(counts[-1], 4 * sigma)
        first = gram[inputs] / count
        covariance = gram / count - np.outer(first, first)
        floor = (_LAST_FLOOR if turn == ROUNDS - 1 else _FLOOR) * 2 * math.sqrt(inputs) * sigma / count
        variances, axes = np.linalg.eigh(covariance[:inputs, :inputs])
        variances = variances.clip(0) + floor
        steps = covariance[inputs + 1 :, :inputs] @ (axes / variances) @ axes.T
        left = np.diag(covariance)[inputs + 1 :] - np.sum(steps * covariance[inputs + 1 :, :inputs], axis=1)
        moved = np.linalg.solve(mix, first[:inputs])
        means += spreads * first[inputs + 1 :] + slopes @ moved
        slopes += spreads[:, None] * steps @ mix
        # If most samples are being clipped, the scales have closed in too far.
        back = math.sqrt(min(1, count / (_LEAST_WEIGHT * max(1, *counts))))
        centres, mix = centres + moved, back * (axes / np.sqrt(variances)).T @ mix
        spreads = (spreads / back * np.sqrt(left.clip(0) + floor)).clip(1, TOP_VALUE)
    if np.mean(counts) < 4 * sigma:
        raise Abandoned(f"about {math.ceil(8 * sigma):,} spectra with every value, to outweigh the noise")

    results = []
    for slope, mean, spread in zip(slopes @ np.linalg.inv(mix), means, spreads, strict=True):
        size = max(float(np.linalg.norm(slope)), 1e-9)
        deviation = math.hypot(size, spread)
        loading = np.array([size / deviation])
        results.append(Reduced(slope[None] / size, np.zeros(1), loading, mean, deviation, Choice(1, [])))
    return Basis(mix @ bands, centres @ (bands > 0), np.ones(inputs)), results


def _bands(fleet: Federation) -> Vector:
    """Rows that each average a run of neighbouring points."""
    compiled = fleet.compiled
    points = int(compiled.kept.sum())
    runs = np.array_split(np.arange(points), min(points, compiled.task.privacy.bands))
    bands = np.zeros((len(runs), compiled.points))
    for band, run in zip(bands, runs, strict=True):
        band[run] = 1 / len(run)
    return bands
