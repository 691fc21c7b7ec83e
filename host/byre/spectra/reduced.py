"""PLS on a shared basis. Its scores are few, so nodes can sum their whole Gram matrix."""

from dataclasses import dataclass

import numpy as np

from byre.coordinator.phases import Steps, Vector
from byre.spectra.basis import Basis
from byre.spectra.federation import Federation
from byre.spectra.pls import Choice, Pls, most_components
from byre.spectra.rows import Network, Row
from byre_node.spectra.sums import HELD_OUT


@dataclass(frozen=True)
class Reduced:
    """One target's model, from the basis's scores to the label in deviations."""

    rotations: Vector
    biases: Vector
    loadings: Vector
    mean: float
    deviation: float
    choice: Choice

    def predictor(self, basis: Basis) -> Row:
        direction = self.deviation * self.loadings @ self.rotations @ basis.directions
        return Row(direction, basis.centre, self.mean + self.deviation * float(self.loadings @ self.biases))

    def network(self) -> Network:
        return Network.of(self.rotations, self.biases, self.loadings, self.mean, self.deviation)


def label_row(target: int, mean: float, deviation: float) -> Row:
    return Row(target=target, gain=1 / deviation, offset=-mean / deviation)


def fit_reduced(fleet: Federation, basis: Basis, most: int) -> Steps[list[Reduced]]:
    """It leaves the nodes with the basis's scores, and then each label, projected."""
    task, inputs = fleet.compiled.task, len(basis)
    targets, folds = range(len(task.targets)), range(task.model.folds)
    fleet.next_round()
    rows = [Row(target=target, gain=1, fold=fold, mode=HELD_OUT) for target in targets for fold in folds]
    totals, scalings = (yield from fleet.rows("moments", rows)), []
    for target in targets:
        own = totals[target * len(folds) :][: len(folds)]
        count, total, squares = np.sum([(each.count, each.sum, each.squares) for each in own], axis=0)
        scalings.append((total / count, max(1, squares / count - (total / count) ** 2) ** 0.5))
    yield from fleet.project(basis.rows() + [label_row(i, *scaling) for i, scaling in enumerate(scalings)])

    results = []
    for target, name in enumerate(task.targets):
        grams = []
        for fold in folds:
            grams.append((yield from fleet.gram(inputs, inputs + target, 1, fold)))
        whole, (mean, deviation) = np.sum(grams, axis=0), scalings[target]
        count = min(most, most_components(fleet, target, round(whole[inputs, inputs]), inputs))
        errors = []
        if not task.components(name):
            squares = np.sum([_squared_errors(basis, whole - gram, gram, count) for gram in grams], axis=0)
            errors = (deviation * np.sqrt(squares.clip(0) / whole[inputs, inputs])).tolist()
            count = int(np.argmin(errors)) + 1
        rotations, biases, loadings = _solve(basis, whole, count)
        results.append(Reduced(rotations, biases, loadings, mean, deviation, Choice(len(loadings), errors)))
    return results


def _solve(basis: Basis, gram: Vector, most: int) -> tuple[Vector, Vector, Vector]:
    """Rotations, biases and loadings. PLS weighs scores by their own variances, so the scaling is undone."""
    inputs, deviations = len(basis), np.sqrt(basis.variances)
    means = gram[inputs] / gram[inputs, inputs]
    covariance = gram / gram[inputs, inputs] - np.outer(means, means)
    cross = covariance[:inputs, -1]
    fit = Pls.of(covariance[:inputs, :inputs] * np.outer(deviations, deviations), cross * deviations, most)
    rotations = fit.rotations(most) * deviations
    return rotations, -rotations @ means[:inputs], rotations @ cross


def _squared_errors(basis: Basis, training: Vector, held_out: Vector, most: int) -> Vector:
    """With one component, then two, and so on."""
    rotations, biases, loadings = _solve(basis, training, most)
    residual = np.r_[np.zeros(len(basis)), training[-2, -1] / training[-2, -2], -1]
    errors = np.full(most, residual @ held_out @ residual)
    for i, loading in enumerate(loadings):
        residual[:-1] += loading * np.r_[rotations[i], biases[i]]
        errors[i:] = residual @ held_out @ residual
    return errors
