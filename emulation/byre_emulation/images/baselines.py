"""What a network is shown beside."""

from typing import Any

import numpy as np

from byre.images import metrics
from byre.images.reading.examples import UNLABELLED, Examples
from byre.images.task import Task

_MOST_POINTS = 150_000


def commonest(task: Task, train: Examples, test: Examples) -> dict[str, Any]:
    """Each node names its own commonest class everywhere."""
    decided = np.full(test.labels.shape, train.counts().argmax())
    for name, own in train.by_node():
        decided[test.nodes == name] = own.counts().argmax()
    return metrics.measure(test.labels, decided, len(test.classes), metrics.background_of(task))


def pooled_forest(
    task: Task, train: Examples, test: Examples, trees: int, most: int = _MOST_POINTS
) -> dict[str, Any]:
    """A random forest with all the data in one place: on each pixel's bands, or on an image's colours."""
    from sklearn.ensemble import RandomForestClassifier  # slow to import

    (inputs, labels), (asked, truth) = _points(train), _points(test)
    some = np.random.default_rng(0).permutation(len(labels))[:most]
    forest = RandomForestClassifier(trees, min_samples_leaf=5 if task.scenes else 1, random_state=0)
    decided = forest.fit(inputs[some], labels[some]).predict(asked)
    return metrics.measure(truth, decided, len(test.classes), metrics.background_of(task))


def _points(examples: Examples) -> tuple[Any, Any]:
    if examples.labels.ndim > 1:
        known = examples.labels != UNLABELLED
        return examples.inputs[known], examples.labels[known]
    channels = examples.inputs.shape[-1]
    bins = 16 * np.arange(channels)
    counts = [
        np.bincount(((image >> 4) + bins).ravel(), minlength=16 * channels) for image in examples.inputs
    ]
    return np.array(counts), examples.labels
