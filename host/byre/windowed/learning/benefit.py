"""How well the shared model ranks a farm's own windows. It reuses the evaluation, at no cost in privacy."""

import numpy as np

from byre.coordinator.phases import Fit, Vector
from byre.task import privacy
from byre.windowed.learning.calibration import Calibration
from byre.windowed.learning.scaling import denoise
from byre_node.windowed.training.releases import UNIT


def measure_fit(sums: Vector, totals: Vector, cost: int) -> Fit:
    """From a node's evaluation reply, and its noisy counts of healthy and at-risk units."""
    totals, noise = np.maximum(totals, 1), privacy.deviation(np.sqrt(2), cost)
    counts = np.array([denoise(row, n) for row, n in zip(sums.reshape(2, -1) / UNIT, totals, strict=True)])
    auc = Calibration(1, 0, counts).auc
    # Noise in a bin moves the AUC by how far that bin's rank among the other class is from the mean.
    shares = counts / totals[:, None]
    below = np.cumsum(shares, axis=1) - shares / 2
    leverage = np.linalg.norm(below[0] - auc) / totals[1], np.linalg.norm(1 - below[1] - auc) / totals[0]
    sampling = np.sqrt((auc * (1 - auc) + 1 / totals.min()) / totals.min())
    error = float(np.linalg.norm([*(noise * part for part in leverage), sampling]))
    return Fit(cases=float(totals[1]), auc=auc, error=error)
