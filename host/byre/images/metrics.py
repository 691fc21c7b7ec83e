"""The aggregation-levels paper's measures, from a confusion matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.images.task import Task

MEASURES = {
    "accuracy": "accuracy",
    "f1_weighted": "F1-W",
    "f1_macro": "macro F1",
    "f1_weighted_no_background": "F1-W-NB",
    "precision": "precision",
    "recall": "recall",
}
UNDECIDED = -1


def background_of(task: Task) -> int | None:
    scenes = task.scenes
    return scenes.classes.index(scenes.background) if scenes and scenes.background else None


def decide(probabilities: NDArray[Any], threshold: float, background: int | None) -> NDArray[np.intp]:
    """The likeliest class. Under the threshold it is the background, or undecided if there is none."""
    otherwise = UNDECIDED if background is None else background
    return np.where(probabilities.max(axis=-1) >= threshold, probabilities.argmax(axis=-1), otherwise)


def measure(truth: Any, decided: Any, classes: int, background: int | None = None) -> dict[str, Any]:
    """Over what is labelled. Precision and recall are weighted by each class's labels, as the paper's are."""
    known = truth >= 0
    truth, decided = truth[known], decided[known]
    actual = np.bincount(truth, minlength=classes)
    claimed = np.bincount(decided[decided != UNDECIDED], minlength=classes)
    right = np.bincount(truth[truth == decided], minlength=classes)
    f1 = 2 * right / (actual + claimed).clip(1)
    crops = actual * (np.arange(classes) != background)
    apart = background is not None and actual[background] and crops.any()
    return {
        "accuracy": float(right.sum() / actual.sum()),
        "f1_weighted": float(np.average(f1, weights=actual)),
        "f1_macro": float(f1[actual + claimed > 0].mean()),
        "f1_weighted_no_background": float(np.average(f1, weights=crops)) if apart else None,
        "precision": float(np.average(right / claimed.clip(1), weights=actual)),
        "recall": float(np.average(right / actual.clip(1), weights=actual)),
    }
