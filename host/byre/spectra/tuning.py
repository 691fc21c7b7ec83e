"""What cross-validation would choose for a table of spectra that is all in one place, as a draft's is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.coordinator.phases import Vector
from byre.spectra.pls import Pls

MOST_COMPONENTS = 60
_FOLDS = 5
_MOST_SPECTRA = 2000  # evenly spaced
_WORTH_SCALING = 0.98  # scaling must cut the error to this share of the unscaled one


@dataclass(frozen=True)
class Tuning:
    scale: bool
    components: int  # the most that any target needs
    r2: list[float]  # of each target, or NaN if it has too few values


def tune(points: Vector, labels: Vector, groups: NDArray[Any]) -> Tuning | None:
    """A group, such as a cow, is held out whole. None if there are too few spectra to tell."""
    rows = np.flatnonzero(np.isfinite(points).all(axis=1))
    rows = rows[:: max(1, -(-len(rows) // _MOST_SPECTRA))]
    turns = np.unique(groups[rows], return_inverse=True)[1]
    folds = (turns if turns.max(initial=0) + 1 >= _FOLDS else np.arange(len(rows))) % _FOLDS
    points, deviations, tunings = points[rows], points[rows].std(axis=0) if len(rows) else 0, []
    for scale in (False, True):
        inputs = points / np.where(deviations, deviations, 1) if scale else points
        curves = [_unexplained(inputs, column, folds) for column in labels[rows].T]
        best = max(int(curve.argmin()) + 1 for curve in curves)
        tunings.append(Tuning(scale, best, [1 - float(curve.min()) for curve in curves]))
    if np.isnan(tunings[0].r2).all():
        return None
    plain, scaled = (np.nanmean(np.log(np.clip(1 - np.array(each.r2), 1e-12, None))) for each in tunings)
    return tunings[bool(scaled < plain + np.log(_WORTH_SCALING))]


def _unexplained(points: Vector, labels: Vector, folds: NDArray[np.intp]) -> Vector:
    """The share of the label's variance that is left with one component, then two, and so on."""
    known = np.isfinite(labels)
    if known.sum() < 2 * _FOLDS or len(set(folds[known])) < 2 or not np.ptp(labels[known]):
        return np.full(1, np.nan)
    errors = np.zeros(MOST_COMPONENTS)
    for fold in set(folds[known]):
        inside, outside = known & (folds != fold), known & (folds == fold)
        centre, mean = points[inside].mean(axis=0), labels[inside].mean()
        centred = points[inside] - centre
        fit = Pls(centred.T @ (labels[inside] - mean), min(MOST_COMPONENTS, len(centred) - 1))
        while fit.direction is not None:
            fit.absorb(centred.T @ (centred @ fit.direction))
        for count in range(MOST_COMPONENTS):
            predicted = (points[outside] - centre) @ fit.coefficients(min(count + 1, len(fit))) + mean
            errors[count] += np.sum((predicted - labels[outside]) ** 2)
    return errors / (known.sum() * labels[known].var())
