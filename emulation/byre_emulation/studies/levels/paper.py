"""The aggregation-levels paper's figures: Belgian fields, 20 rounds of 10 epochs, five runs."""

from typing import Any

RATIOS, THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9), (0, 0.5, 0.75)
CLIENTS = (2, 4, 8, 16, 32, 64, 128, 256)

# F1-W and F1-W-NB, at each threshold in turn.
_TABLE_2 = {
    0.1: (0.875, 0.725, 0.875, 0.725, 0.870, 0.713),
    0.3: (0.883, 0.741, 0.882, 0.739, 0.870, 0.710),
    0.5: (0.900, 0.766, 0.898, 0.761, 0.887, 0.732),
    0.7: (0.898, 0.779, 0.895, 0.773, 0.860, 0.690),
    0.9: (0.897, 0.778, 0.895, 0.775, 0.873, 0.724),
}
_MEASURES = ("precision", "recall", "f1_weighted", "f1_weighted_no_background", "f1_macro")
# By clients, whether there are 20 crops rather than 10, and whether sizes are even.
_TABLES_5_AND_6 = {
    (2, False, True): (0.917, 0.923, 0.916, 0.819, 0.659),
    (4, False, True): (0.913, 0.919, 0.913, 0.808, 0.63),
    (8, False, True): (0.905, 0.91, 0.904, 0.785, 0.576),
    (16, False, True): (0.877, 0.897, 0.886, 0.739, 0.456),
    (32, False, True): (0.863, 0.886, 0.874, 0.713, 0.435),
    (64, False, True): (0.844, 0.866, 0.854, 0.662, 0.399),
    (128, False, True): (0.757, 0.817, 0.783, 0.442, 0.258),
    (256, False, True): (0.616, 0.747, 0.667, 0.1, 0.108),
    (2, True, True): (0.902, 0.91, 0.902, 0.79, 0.564),
    (32, True, True): (0.826, 0.869, 0.846, 0.645, 0.223),
    (2, False, False): (0.915, 0.92, 0.915, 0.819, 0.668),
    (32, False, False): (0.868, 0.89, 0.878, 0.724, 0.443),
    (2, True, False): (0.897, 0.905, 0.896, 0.774, 0.528),
    (32, True, False): (0.836, 0.874, 0.853, 0.658, 0.237),
}


def sweep(ratio: float, threshold: float) -> dict[str, Any]:
    at = 2 * THRESHOLDS.index(threshold)
    return _marked(_MEASURES[2:4], _TABLE_2[ratio][at : at + 2])


def federated(clients: int, many_crops: bool, even: bool) -> dict[str, Any]:
    return _marked(_MEASURES, _TABLES_5_AND_6[clients, many_crops, even])


def _marked(measures: tuple[str, ...], figures: tuple[float, ...]) -> dict[str, Any]:
    return {f"paper_{measure}": figure for measure, figure in zip(measures, figures, strict=True)}
