"""PLS for one target, from nothing but products with the covariance.

PLS with k components is least squares within the span of s, Cs, ... C**(k-1) s, where C is the spectra's
covariance and s their covariance with the label (Helland 1988). So one product gives one component.
"""

from dataclasses import dataclass, replace

import numpy as np

from byre.coordinator.phases import Steps, Vector
from byre.spectra.federation import Abandoned, Federation, Space
from byre.spectra.rows import Row
from byre_node.spectra.sums import HELD_OUT
from byre_node.spectra.task import NONE

# Once the fit is good, stop after this many components that do not improve the cross-validation.
# A poor fit goes on, since many components may model the instruments' differences before any finds the label.
PATIENCE = 8
_GOOD = 0.3  # of the label's deviation, as an error
_ERROR_GAIN = 16


class Pls:
    """While `direction` is not None, give `absorb` the covariance times it."""

    def __init__(self, cross: Vector, most: int) -> None:
        self._cross, self._most = cross, most
        self._basis = np.zeros((0, len(cross)))
        self._root = np.zeros((0, 0))  # the Cholesky factor of the covariance in that basis
        self._products = np.zeros((0, len(cross)))
        self.direction: Vector | None = None
        self._aim(cross)

    def __len__(self) -> int:
        return len(self._basis)

    @classmethod
    def of(cls, covariance: Vector, cross: Vector, most: int) -> "Pls":
        fit = cls(cross, most)
        while fit.direction is not None:
            fit.absorb(covariance @ fit.direction)
        return fit

    def absorb(self, product: Vector) -> None:
        assert self.direction is not None
        # The earlier products give these entries: a node's rounding weighs less along later directions.
        column = np.linalg.solve(self._root, self._products @ self.direction)
        variance = product @ self.direction - column @ column
        if variance <= (1e-13 * self._root[0, 0] ** 2 if len(self) else 0):
            self.direction = None
            return
        self._root = np.block([[self._root, np.zeros((len(self), 1))], [column, np.sqrt(variance)]])
        self._basis = np.vstack([self._basis, self.direction])
        self._products = np.vstack([self._products, product])
        self._aim(product)

    def rotations(self, count: int) -> Vector:
        """A row for each component, whose score has unit variance."""
        return np.linalg.solve(self._root[:count, :count], self._basis[:count]).astype(np.float64)

    def coefficients(self, count: int) -> Vector:
        rotations = self.rotations(count)
        return rotations @ self._cross @ rotations

    def _aim(self, vector: Vector) -> None:
        before = np.linalg.norm(vector)
        for _ in range(2):
            vector = vector - self._basis @ vector @ self._basis
        after = np.linalg.norm(vector)
        self.direction = vector / after if after > 1e-10 * before and len(self) < self._most else None


@dataclass(frozen=True)
class Choice:
    components: int
    errors: list[float]  # the root mean square in cross-validation, in levels, from one component up


@dataclass
class _Fit:
    space: Space
    label_mean: float
    label_deviation: float
    pls: Pls

    def predictor(self, count: int) -> Row:
        return replace(self.space.row(self.pls.coefficients(count)), offset=self.label_mean)


def most_components(fleet: Federation, target: int, samples: int, dimensions: int) -> int:
    task = fleet.compiled.task
    name = list(task.targets)[target]
    if (given := task.components(name)) and given >= samples:
        raise Abandoned(f"more spectra with {name} than its {given} components, and has {samples}")
    return min(given or task.model.max_components, samples - 1, dimensions)


def fit_exactly(fleet: Federation, whole: Space) -> Steps[tuple[list[tuple[Row, Choice]], list[Row]]]:
    """Each target's predictor, and those of its folds if every target has them.

    Every fold's fit advances with the full one, a component a round.
    """
    task = fleet.compiled.task
    given = [task.components(name) for name in task.targets]
    fits = yield from _begin(fleet, whole, given)
    errors: list[list[float]] = [[] for _ in given]
    while going := [fit for fit in fits.values() if fit.pls.direction is not None]:
        fleet.next_round()
        questions = [fit.space.question(fit.pls.direction) for fit in going]  # type: ignore[arg-type]
        for fit, total in zip(going, (yield from fleet.rows("component", questions)), strict=True):
            fit.pls.absorb(fit.space.product(total))
        tried = sorted({fit.space.target for fit in going if fit.space.fold != NONE})
        checks = [fits[target, fold] for target in tried for fold in range(task.model.folds)]
        totals = yield from fleet.rows("validation", [_error_row(fit) for fit in checks])
        for target in tried:
            own = [total for fit, total in zip(checks, totals, strict=True) if fit.space.target == target]
            mean_square = sum(total.squares for total in own) / sum(total.count for total in own)
            errors[target].append(mean_square**0.5 / _ERROR_GAIN)
            is_good = min(errors[target]) <= _GOOD * fits[target, NONE].label_deviation
            if is_good and len(errors[target]) - 1 - np.argmin(errors[target]) >= PATIENCE:
                for fit in going:
                    if fit.space.target == target:
                        fit.pls.direction = None
    results, folds = [], []
    for target, curve in enumerate(errors):
        fit = fits[target, NONE]
        count = min(len(fit.pls), int(np.argmin(curve)) + 1 if curve else len(fit.pls))
        results.append((replace(fit.predictor(count), target=NONE), Choice(count, curve)))
        for part in (each for key, each in fits.items() if key[0] == target and each is not fit):
            folds.append(replace(part.predictor(min(count, len(part.pls))), target=NONE, fold=NONE))
    return results, [] if any(given) else folds


def _begin(fleet: Federation, whole: Space, given: list[int | None]) -> Steps[dict[tuple[int, int], _Fit]]:
    folds = range(fleet.compiled.task.model.folds)
    keys = [
        (target, fold) for target, count in enumerate(given) for fold in (NONE, *([] if count else folds))
    ]
    rows = [
        Row(target=target, fold=fold, gain=gain, offset=1 - gain) for target, fold in keys for gain in (0, 1)
    ]
    totals, fits = (yield from fleet.rows("moments", rows)), {}
    for (target, fold), ones, labels in zip(keys, totals[0::2], totals[1::2], strict=True):
        count = ones.count
        centre = whole.centre + ones.about(whole.centre) / count
        cross = labels.about(centre) * whole.scales / count
        if labels.sum**2 == labels.squares * count:  # the label never varies
            cross = np.zeros_like(cross)
        space = replace(whole, count=count, centre=centre, target=target, fold=fold)
        most = most_components(fleet, target, count, int(np.count_nonzero(whole.scales)))
        deviation = max(0, labels.squares * count - labels.sum**2) ** 0.5 / count
        fits[target, fold] = _Fit(space, labels.sum / count, deviation, Pls(cross, most))
    return fits


def _error_row(fit: _Fit) -> Row:
    row = fit.predictor(len(fit.pls))
    assert row.direction is not None
    scaled = {"direction": row.direction * _ERROR_GAIN, "offset": row.offset * _ERROR_GAIN}
    return replace(row, **scaled, gain=-_ERROR_GAIN, mode=HELD_OUT)  # type: ignore[arg-type]
