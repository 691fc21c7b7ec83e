"""The paper's linear baselines, each with its ten federation steps."""

from collections.abc import Callable

import numpy as np

from byre_emulation.spectra.evaluation import Matrix

Predictor = Callable[[Matrix], Matrix]
_ROUNDS = 10


def least_squares(inputs: Matrix, labels: Matrix, _clients: np.ndarray) -> Predictor:
    return _predictor(np.linalg.lstsq(_with_one(inputs), labels)[0].astype(np.float64))


def fedavg(inputs: Matrix, labels: Matrix, clients: np.ndarray) -> Predictor:
    """McMahan and others 2017: an epoch of SGD on each client, and a mean weighted by size."""
    return _federate(_with_one(inputs), labels, clients, reduces_variance=False)


def fsvrg(inputs: Matrix, labels: Matrix, clients: np.ndarray) -> Predictor:
    """Konecny and others 2016: each step is corrected by the round's full gradient.

    No input is sparse, so its scaling matrices are the identity.
    """
    return _federate(_with_one(inputs), labels, clients, reduces_variance=True)


def _federate(inputs: Matrix, labels: Matrix, clients: np.ndarray, reduces_variance: bool) -> Predictor:
    rng, weights = np.random.default_rng(0), np.zeros(inputs.shape[1])
    rate = 1 / np.max(np.sum(inputs**2, axis=1))  # so that no step overshoots
    for _ in range(_ROUNDS):
        residuals = inputs @ weights - labels
        full, mean = residuals @ inputs / len(labels), np.zeros_like(weights)
        for client in np.unique(clients):
            own, rows = weights.copy(), np.flatnonzero(clients == client)
            for i in rng.permutation(rows):
                gradient = (inputs[i] @ own - labels[i]) * inputs[i]
                own -= rate * (gradient - residuals[i] * inputs[i] + full if reduces_variance else gradient)
            mean += own * len(rows) / len(labels)
        weights = mean
    return _predictor(weights)


def _with_one(inputs: Matrix) -> Matrix:
    return np.c_[inputs, np.ones(len(inputs))]


def _predictor(weights: Matrix) -> Predictor:
    return lambda inputs: _with_one(inputs) @ weights
