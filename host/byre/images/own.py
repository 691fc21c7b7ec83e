"""A node's own correction of the shared model. It is fitted to the node's examples, and never leaves it.

The correction is a logistic regression on the shared model's logits and a few features, pulled towards the
node's own mix of classes. It is used only where cross-validation shows that it beats what the node would
otherwise use: for a crop map that mix alone, and for images the shared model.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from byre.images.learner import Learner
from byre.images.reading.examples import UNLABELLED, Examples
from byre.images.scaling import Scaling
from byre.system.files import whole

Array = NDArray[Any]
FILE = "own-1.npz"
_FOLDS = 4
_MOST_POINTS = 12_000  # labelled pixels or images, evenly spaced
_MOST_TILES = 4_000
_PENALTIES = (0.05, 0.01, 0.002)
_WAVES = 64  # random cosines of a pixel's bands, which let the regression bend
_FREQUENCY = 1.2  # of those, over the root of the number of bands
_SURE = 1.5  # standard errors by which a correction must win
_UNSEEN = 0.01  # examples that a class which the node has never seen counts for


@dataclass(frozen=True)
class Correction:
    """logits = bias + trust * the shared model's + features @ weights"""

    centre: Array  # a point's inputs, less this and times `mix`, are its first features
    mix: Array
    bias: Array
    trust: Array
    weights: Array
    spared: Array  # classes that keep the shared model's probability

    def probabilities(self, inputs: Array, shared: Array) -> Array:
        """`inputs` and the `shared` probabilities have a row for each point."""
        logits = (
            self.bias + self.trust * _logits(shared) + _features(inputs, self.centre, self.mix) @ self.weights
        )
        left = 1 - shared[:, self.spared].sum(axis=1, keepdims=True)
        return np.where(self.spared, shared, left * softmax(np.where(self.spared, -np.inf, logits), axis=1))

    def save(self, path: Path) -> None:
        with whole(path) as partial, partial.open("wb") as file:
            np.savez(file, **asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Correction | None":
        if not path.exists():
            return None
        with np.load(path) as arrays:
            return cls(**arrays)


@dataclass(frozen=True)
class Corrected:
    """What scores on a node. Training never sees it."""

    learner: Learner
    correction: Correction | None = None

    @property
    def scaling(self) -> Scaling:
        return self.learner.scaling

    def probabilities(self, inputs: Array) -> Iterator[Array]:
        """Some examples at a time, with the classes last."""
        inputs, at = self.learner.encoded(inputs), 0
        for shared in self.learner.probabilities(inputs):
            points, at = _points(self.learner, inputs[at : at + len(shared)]), at + len(shared)
            flat = shared.reshape(len(points), -1)
            yield (
                self.correction.probabilities(points, flat).reshape(shared.shape)
                if self.correction
                else shared
            )

    def predict(self, inputs: Array) -> Array:
        return np.concatenate(list(self.probabilities(inputs)))


def correct(learner: Learner, examples: Examples | None) -> Corrected:
    """The model that the learner holds, corrected as far as these examples bear out."""
    task = learner.task
    if not (examples and task.model.correct):
        return Corrected(learner)
    examples = examples[:: -(-len(examples) // (_MOST_TILES if task.scenes else _MOST_POINTS))]
    inputs, labels = learner.encoded(examples.inputs), examples.labels.ravel()
    known = np.flatnonzero(labels != UNLABELLED)
    known = known[:: -(-len(known) // _MOST_POINTS)]
    # A scene's pixels are alike, so they are held out together, unless there are too few scenes.
    groups = np.unique(examples.origins, return_inverse=True)[1]
    groups = groups if groups.max() >= 2 * _FOLDS else np.arange(len(examples))
    groups = groups.repeat(len(labels) // len(examples))[known]
    points, labels = _points(learner, inputs)[known], labels[known]
    shared = learner.predict(inputs).reshape(-1, len(examples.classes))[known]

    def fit(penalty: float | None, chosen: Array) -> Correction | None:
        if penalty is None:
            return None
        return _fit(points[chosen], shared[chosen], labels[chosen], penalty, bool(task.scenes))

    # None stands for the shared model unchanged, and an infinite penalty for the node's mix of classes alone.
    # The first candidate is the one to beat.
    ways = (np.inf, None, *_PENALTIES) if task.scenes else (None, *_PENALTIES)
    if len(np.unique(groups)) < 2 * _FOLDS:
        return Corrected(learner, fit(ways[0], groups >= 0))
    folds, right = np.unique(groups, return_inverse=True)[1] % _FOLDS, np.zeros((len(ways), len(labels)))
    for fold in range(_FOLDS):
        held = folds == fold
        for way, row in zip(ways, right, strict=True):
            tried = fit(way, ~held)
            found = tried.probabilities(points[held], shared[held]) if tried else shared[held]
            row[held] = found.argmax(axis=1) == labels[held]
    gains = np.array([np.bincount(groups, row - right[0]) for row in right])
    assured = gains.sum(axis=1) - _SURE * np.sqrt(gains.var(axis=1) * gains.shape[1])
    return Corrected(learner, fit(ways[int(assured.argmax())], groups >= 0))


def _points(learner: Learner, inputs: Array) -> Array:
    """A row for each pixel's bands, or for each image's features. A CNN's images have none."""
    if inputs.dtype == np.uint8:
        return np.zeros((len(inputs), 0), np.float32)
    scaled = learner.scaling.apply(inputs)
    return scaled.reshape(-1, scaled.shape[-1])[:, : learner.task.channels]


def _features(inputs: Array, centre: Array, mix: Array) -> Array:
    """With `mix` square they are a pixel's whitened bands and their cosines. Otherwise it is only a scale."""
    if mix.ndim < 2:
        return (inputs - centre) * mix
    bands, random = (inputs - centre) @ mix, np.random.RandomState(0)
    waves = (random.normal(size=(len(mix), _WAVES)) * _FREQUENCY / np.sqrt(len(mix))).astype(np.float32)
    phases = random.uniform(0, 2 * np.pi, _WAVES).astype(np.float32)
    return np.hstack([bands.clip(-8, 8), 0.5 * np.cos(bands @ waves + phases)])


def _logits(probabilities: Array) -> Array:
    return np.log(probabilities.clip(1e-6))


def _fit(points: Array, shared: Array, labels: Array, penalty: float, of_pixels: bool) -> Correction:
    classes, centre = shared.shape[1], points.mean(axis=0)
    counts = np.bincount(labels, minlength=classes)
    if of_pixels:
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T, bias=True)))
        mix = (axes / np.sqrt(variances + 1e-3 * variances.mean() + 1e-9)).astype(np.float32)
    else:
        mix = np.float32(3 / max(np.sqrt(points.var(axis=0).sum()), 1e-9))
    features, logits = _features(points, centre, mix), _logits(shared)
    offset, usual = features.mean(axis=0), logits.mean(axis=0)
    features, logits, prior = features - offset, logits - usual, np.log(counts + _UNSEEN).astype(np.float32)
    truth = np.eye(classes, dtype=np.float32)[labels]

    def loss(numbers: Array) -> tuple[float, Array]:
        single = numbers.astype(np.float32)
        logs = log_softmax(prior + single[0] * logits + features @ single[1:].reshape(-1, classes), axis=1)
        errors = (np.exp(logs) - truth) / len(labels)
        slope = np.r_[np.sum(errors * logits), (features.T @ errors).ravel()]
        return penalty * (numbers @ numbers) / 2 - np.sum(logs * truth) / len(
            labels
        ), slope + penalty * numbers

    numbers = np.zeros(1 + features.shape[1] * classes)
    if penalty < np.inf:
        numbers = minimize(loss, numbers, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    trust, weights = numbers[:1].astype(np.float32), numbers[1:].reshape(-1, classes).astype(np.float32)
    # A farm must still hear of a disease that it has never had. A crop that it has never grown is no loss.
    spared = (counts == 0) & (not of_pixels)
    return Correction(centre, mix, prior - trust * usual - offset @ weights, trust, weights, spared)
