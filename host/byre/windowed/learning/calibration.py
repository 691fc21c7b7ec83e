"""Make logits into probabilities at the real rate, from noisy histograms of them (Platt scaling)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from byre.coordinator.phases import Vector
from byre.windowed.learning.scaling import denoise
from byre_node.windowed.training.releases import BINS

_EDGES = (np.arange(BINS + 1) - BINS // 2) / 2
_LOGITS = (_EDGES[:-1] + _EDGES[1:]) / 2
_USUAL_SLOPE = 1.2  # a few rounds leave a model a little too unsure
_PRIOR_SPREAD = np.array([0.4, 1])  # of the slope and the offset
_CORRECTING_SPREAD = np.array([0.15, 1])  # the first-week distance comes with a slope that is about right


@dataclass(frozen=True)
class Calibration:
    slope: float
    offset: float
    counts: Vector  # by class and bin, as fitted

    def threshold(self, specificity: float) -> float:
        """The probability above which only 1 - specificity of healthy windows lie."""
        cumulative = np.cumsum(np.r_[0, self.counts[0] + 1e-9])
        logit = np.interp(specificity * cumulative[-1], cumulative, _EDGES)
        return float(expit(self.slope * logit + self.offset))

    @property
    def auc(self) -> float:
        healthy, ill = (self.counts + 1e-9) / (self.counts + 1e-9).sum(axis=1, keepdims=True)
        return float(ill @ (np.cumsum(healthy) - healthy / 2))


def calibrate(
    counts: Vector, noise: float, totals: Vector, total_noise: float, offset: float, corrects: bool = False
) -> Calibration:
    """`totals` are each class's units. With little evidence the slope is the usual one, and `offset` stands.

    It is fitted to the noisy counts: a likelihood would take noise in an empty bin for real cases.
    """
    windows = denoise(counts.sum(axis=0), max(totals.sum(), 1))
    start = np.array([1 if corrects else _USUAL_SLOPE, offset])
    doubt = _CORRECTING_SPREAD if corrects else _PRIOR_SPREAD

    def misfit(line: Vector, spread: Vector) -> Vector:
        share = expit(line[0] * _LOGITS + line[1])
        by_bin = (1 - share) * counts[1] - share * counts[0]
        overall = (windows @ share - totals[1]) / np.sqrt(total_noise**2 + max(totals[1], 1))
        return np.r_[by_bin / _error(share, noise, spread), overall, (line - start) / doubt]

    line = start
    for _ in range(3):
        share = expit(line[0] * _LOGITS + line[1])
        line = least_squares(
            misfit, line, bounds=([0.1, -12], [3, 12]), args=(windows * share * (1 - share),)
        ).x
    share = expit(line[0] * _LOGITS + line[1])
    return Calibration(float(line[0]), float(line[1]), np.array([windows * (1 - share), windows * share]))


def _error(share: Vector, noise: float, spread: Vector) -> Vector:
    return np.sqrt(noise**2 * (share**2 + (1 - share) ** 2) + spread + 0.25)
