"""Make logits into probabilities at the real rate, from noisy histograms of them (Platt scaling)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from byre.coordinator.phases import Vector
from byre.learning.scaling import denoise
from byre_node.training.releases import BINS

_EDGES = (np.arange(BINS + 1) - BINS // 2) / 2
_LOGITS = (_EDGES[:-1] + _EDGES[1:]) / 2
_PRIOR_STRENGTH = 4.0


@dataclass(frozen=True)
class Calibration:
    slope: float
    offset: float
    counts: Vector  # by class and bin, denoised

    def threshold(self, specificity: float) -> float:
        """The probability above which only 1 - specificity of healthy windows lie."""
        cumulative = np.cumsum(np.r_[0, self.counts[0] + 1e-9])
        logit = np.interp(specificity * cumulative[-1], cumulative, _EDGES)
        return float(1 / (1 + np.exp(-self.slope * logit - self.offset)))

    @property
    def auc(self) -> float:
        healthy, ill = (self.counts + 1e-9) / (self.counts + 1e-9).sum(axis=1, keepdims=True)
        return float(ill @ (np.cumsum(healthy) - healthy / 2))


def calibrate(counts: Vector, totals: Vector, offset: float) -> Calibration:
    """`totals` are each class's units. With little evidence the slope stays at one and `offset` stands."""
    clean = np.array([denoise(row, max(total, 1)) for row, total in zip(counts, totals, strict=True)])

    def loss(line: Vector) -> float:
        logits = line[0] * _LOGITS + line[1]
        surprise = clean[0] @ np.logaddexp(0, logits) + clean[1] @ np.logaddexp(0, -logits)
        return float(surprise + _PRIOR_STRENGTH * np.sum((line - [1, offset]) ** 2) / 2)

    slope, offset = minimize(loss, [1, offset], bounds=[(0.1, 3), (-12, 12)]).x
    return Calibration(float(slope), float(offset), clean)
