"""Each feature's centre and scale, and how noisy histograms give them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from byre.coordinator.phases import Vector
from byre.windowed import Compiled
from byre.windowed.task.forest import LEVELS_PER_SCALE
from byre_node.kernels.readings import TOP
from byre_node.kernels.trees import CERTAIN, LOGIT
from byre_node.windowed.training.releases import BINS

LEAF_STEP = 1 / 16  # of a leaf's byte, in logits times the root of the number of trees
_GAIN = 4096 * LEVELS_PER_SCALE  # of a feature whose scale is one step of its channel
_FAINT = 100  # a histogram with under this many times its noise in all is smoothed
_SPAN = 64 / LEVELS_PER_SCALE  # the scales from the centre to either end


@dataclass(frozen=True)
class Head:
    """What turns the sums of leaves into a score."""

    bias: Vector  # in logits, by output
    leaf_step: float  # in logits
    threshold: float = 1
    ready: bool = False
    weight: float = 0  # logits for each standard deviation of the first-week distance
    ordinary: float = 0  # with that, the logit of a healthy animal at her usual

    @classmethod
    def blank(cls, compiled: Compiled) -> "Head":
        return cls(np.zeros(compiled.node.shape[1]), LEAF_STEP / np.sqrt(compiled.task.model.trees))


@dataclass(frozen=True)
class Scaling:
    """In the node's units, where a channel's range is 0 to 32767."""

    centre: Vector
    scale: Vector

    @classmethod
    def declared(cls, compiled: Compiled) -> "Scaling":
        """From the task alone: a record's usual values, and otherwise the whole plausible range."""
        centre, scale = np.full((2, len(compiled.features)), [[TOP / 2], [TOP / 2 / _SPAN]])
        for i, feature in enumerate(compiled.features):
            channel = compiled.channels[feature.channel]
            if channel.usual and (feature.is_level or feature.is_record):
                low, high = channel.quantise(channel.usual).astype(float)
                centre[i], scale[i] = (low + high) / 2, (high - low) / 4
        return cls(centre, scale).rounded()

    def rounded(self) -> "Scaling":
        """The nearest that a node can hold."""
        return Scaling(np.rint(self.centre).clip(0, TOP), _GAIN / self._gains())

    def pack(self, head: "Head") -> bytes:
        """As a node holds it."""
        bias = (32768 + LOGIT * head.bias).clip(0, 65535)
        level = np.clip(32768 + LOGIT * head.ordinary, 0, 65535) if head.weight else head.threshold * CERTAIN
        ends = [16 * LOGIT * head.leaf_step, max(1, level), head.ready + 2 * round(256 * head.weight)]
        return np.rint([*self.rounded().centre, *self._gains(), *bias, *ends]).astype("<u2").tobytes()

    def refined(self, features: list[int], counts: Vector, noise: float, zoom: bool) -> "Scaling":
        """From pooled histograms of `features` under this scaling, each count with `noise`.

        With `zoom` the result covers the readings generously, for a finer histogram. A feature that too few
        readings have is left as it is.
        """
        centre, scale = self.centre.copy(), self.scale.copy()
        totals, error = counts.sum(axis=1), noise * np.sqrt(BINS)
        for feature, histogram, total in zip(features, counts, totals, strict=True):
            total = totals[abs(totals - total) <= 2 * error].mean()  # most features are present equally often
            if total <= error:
                continue
            if noise > total / _FAINT:
                histogram = gaussian_filter1d(histogram, 1)
            cumulative = np.cumsum(np.r_[0, denoise(histogram, total) + 1e-9])
            edges = np.linspace(-_SPAN, _SPAN, BINS + 1) * scale[feature] + centre[feature]
            low, centre[feature], high = np.interp(
                np.array([0.16, 0.5, 0.84]) * cumulative[-1], cumulative, edges
            )
            scale[feature] = (
                (2 * (high - low) + (edges[1] - edges[0]) / 2) / _SPAN if zoom else (high - low) / 2
            )
        return Scaling(centre, scale).rounded()

    def _gains(self) -> NDArray[np.float64]:
        return np.rint(_GAIN / np.maximum(self.scale, 1)).clip(1, 65535)


def denoise(counts: Vector, total: float) -> Vector:
    """The nearest histogram with no negative count and this total: one level comes off every bin."""
    level = ((np.cumsum(np.sort(counts)[::-1]) - total) / np.arange(1, len(counts) + 1)).max()
    return np.maximum(counts - level, 0)
