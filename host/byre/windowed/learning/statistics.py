"""Asking nodes for releases: is there evidence enough, where do the features lie, what is each farm like."""

import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from byre.coordinator.phases import Phase, Release, Reply, Steps, Vector
from byre.task import privacy
from byre.windowed import Compiled
from byre.windowed.learning.scaling import Scaling
from byre.windowed.learning.summary import Summaries
from byre_node.kernels.trees import RESIDUAL
from byre_node.windowed.training import releases
from byre_node.windowed.training.releases import BINS, CORRECTING, HISTOGRAMS, RELEASES, UNIT

_MOST_SIZE = 20
_FEEDBACK = 0.5  # undamped error feedback is unstable with momentum

# Makes the phase in which every node, holding this scaling, gives this release.
Asker = Callable[[str, Release, Scaling], Phase]


@dataclass(frozen=True)
class Evidence:
    """Noisy counts of labelled units, by class."""

    counts: Vector
    error: float


def release(kind: type[releases.Census], cost: int, length: int, arguments: bytes = b"") -> Release:
    return Release(RELEASES.index(kind), cost, length, arguments)


def gradient_release(
    compiled: Compiled, cost: int, divisor: int, retention: float, class_weights: list[int]
) -> Release:
    settings, clip = compiled.task.strategy, round(compiled.task.privacy.clip * RESIDUAL)
    fractions = round(4096 * retention), round(4096 * _FEEDBACK)
    fields = settings.top_k or 0, clip, settings.local_steps, divisor, *fractions
    arguments = struct.pack(releases.GRADIENT_FORMAT, *fields) + bytes(class_weights)
    return release(releases.Gradient, cost, compiled.node.parameters, arguments)


def limited(replies: dict[str, Reply], length: int) -> Vector:
    """The nodes' sums, with any that dwarfs the median scaled down: one node can't outweigh a fleet."""
    sums = np.array([reply.sums for reply in replies.values()]).reshape(-1, length)
    norms = np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), UNIT)
    return sums * np.minimum(1, _MOST_SIZE * np.median(norms) / norms) if len(sums) > 2 else sums


def pooled(replies: dict[str, Reply], length: int, sensitivity: float, cost: int) -> tuple[Vector, float]:
    """The nodes' counts summed, and the noise in each."""
    total = limited(replies, length).sum(axis=0)
    return total / UNIT, privacy.deviation(sensitivity, cost) * np.sqrt(len(replies))


def census(compiled: Compiled, ask: Asker, cost: int, cases_only: bool) -> Steps[Evidence]:
    """Ask the nodes to count their units. Counting only the cases needs less noise than every class."""
    if cases_only:
        cases = Release(CORRECTING + releases.CORRECTING_RELEASES.index(releases.Cases), cost, 1)
        return Evidence(*pooled((yield ask("census", cases, Scaling.declared(compiled))), 1, 1, cost))
    classes = compiled.task.classes
    replies = yield ask("census", release(releases.Census, cost, classes), Scaling.declared(compiled))
    return Evidence(*pooled(replies, classes, np.sqrt(2), cost))


def histogram_groups(compiled: Compiled) -> list[list[int]]:
    """The features that need locating, in groups that fit a release."""
    declared = [
        compiled.channels[feature.channel].usual and (feature.is_level or feature.is_record)
        for feature in compiled.features
    ]
    features = [i for i, is_declared in enumerate(declared) if not is_declared]
    count = -(-len(features) // HISTOGRAMS)
    return [features[i::count] for i in range(count)]


def locate(compiled: Compiled, ask: Asker, cost: int) -> Steps[Scaling]:
    """Histograms over the declared ranges, and then again where the readings turn out to lie."""
    scaling = Scaling.declared(compiled)
    groups = histogram_groups(compiled)
    for zoom in (True, False):
        for features in groups:
            each, length = cost // (2 * len(groups)), len(features) * BINS
            replies = yield ask(
                "histogram", release(releases.Histogram, each, length, bytes(features)), scaling
            )
            counts, noise = pooled(replies, length, np.sqrt(2 * len(features)), each)
            scaling = scaling.refined(features, counts.reshape(-1, BINS), noise, zoom)
    return scaling


def summarised_features(compiled: Compiled) -> list[int]:
    """The sensors' features. Records are too sparse to tell farms apart, unless there is nothing else."""
    every = list(range(len(compiled.features)))
    return [i for i in every if not compiled.features[i].is_record] or every


def summarise(compiled: Compiled, ask: Asker, cost: int, scaling: Scaling) -> Steps[Summaries | None]:
    features, classes = summarised_features(compiled), compiled.task.classes
    length = len(features) + (classes + 1) * (1 + len(features))
    replies = yield ask("summary", release(releases.Summary, cost, length, bytes(features)), scaling)
    return (
        Summaries.read(list(replies), limited(replies, length), classes, len(features), cost)
        if replies
        else None
    )
