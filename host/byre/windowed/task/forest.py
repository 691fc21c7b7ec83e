"""The trees' structure. It comes from a seed, not data, so all farms share it and it leaks nothing."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from byre.windowed.task.schema import Model

LEVELS_PER_SCALE = 64 / 3  # a standardised feature's 128 levels span three scales either way
_CUT_SPREAD = 1.2
_RECORD_WEIGHT = 0.25  # few training units have any one record
_NEVER = 128


@dataclass(frozen=True)
class Forest:
    tests: NDArray[np.uint8]  # the feature, by pack and level
    cuts: NDArray[np.uint8]  # the threshold, by pack, level and tree
    starts: list[int]  # each modality's first pack, and one past the last


def grow(model: Model, modalities: list[int], is_record: list[bool]) -> Forest:
    """Both lists are by feature. Features are tested equally often, at thresholds spread evenly."""
    rng = np.random.default_rng(model.seed)
    sizes = np.bincount(modalities, np.where(is_record, _RECORD_WEIGHT, 1))
    weights = sizes if model.trees_by == "features" else np.ones(len(sizes))
    packs = np.ones(len(sizes), dtype=int)
    for _ in range(model.trees // 4 - len(sizes)):
        packs[np.argmax(weights / (packs + 0.5))] += 1
    starts = [0, *np.cumsum(packs).tolist()]

    tests = np.zeros((starts[-1], 4), dtype=np.uint8)
    used = tests[:, : model.depth]
    for modality, count in enumerate(packs):
        features = rng.permutation(np.flatnonzero(np.array(modalities) == modality))
        dealt = rng.permutation(np.resize(features, count * model.depth))
        used[starts[modality] : starts[modality + 1]] = dealt.reshape(count, model.depth)

    cuts = np.full((starts[-1], 4, 4), _NEVER, dtype=np.uint8)
    normal = np.vectorize(NormalDist(64, _CUT_SPREAD * LEVELS_PER_SCALE).inv_cdf)
    for feature in np.unique(used):
        uses = int((used == feature).sum())
        # Each use gets one threshold from each quarter of the distribution.
        ranks = np.stack([rng.permutation(uses) + uses * quarter for quarter in range(4)], axis=1)
        levels = normal((rng.permuted(ranks, axis=1) + 0.5) / (4 * uses))
        cuts[:, : model.depth][used == feature] = np.rint(levels).clip(1, 127)
    return Forest(tests, cuts, starts)
