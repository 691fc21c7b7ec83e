"""Whether a correction makes the first-week score worse, judged on units that it was not trained on."""

import struct
from dataclasses import dataclass

import numpy as np

from byre.coordinator.phases import Release, Reply, Vector
from byre.store.outcome import Gain
from byre.task import privacy
from byre_node.kernels.trees import LOGIT
from byre_node.windowed.training import releases
from byre_node.windowed.training.releases import CORRECTING

HELD_OUT = 0.25  # of the units
MARGIN = 0.01  # of log loss: a fiftieth of that of a guess, which no farmer would notice
_MOST_SHARE = 8
_CLIP = 1.5  # of the correction's standard deviations
_ERROR_SPREAD = 0.5  # a unit's standard deviation, against the most that it can add


@dataclass(frozen=True)
class Comparison:
    """Of one model's correction, whose `mean` and `spread` in logits come from synthetic windows."""

    mean: float
    spread: float
    cost: int

    @property
    def _clip(self) -> float:
        return float(np.clip(_CLIP * self.spread, 0.01, 30))

    def release(self, class_weights: list[int]) -> Release:
        logits = round(LOGIT * np.clip(self.mean, -15, 15)), round(LOGIT * self._clip)
        arguments = struct.pack(releases.COMPARISON_FORMAT, *logits, *class_weights)
        return Release(
            CORRECTING + releases.CORRECTING_RELEASES.index(releases.Comparison), self.cost, 1, arguments
        )

    def gain(self, reply: Reply, units: float, prior: Vector, units_a_case: float) -> Gain:
        """`units` are all of the node's, as weighted for training. A case's units vary together."""
        held = max(1.0, HELD_OUT * units)
        noise = privacy.deviation(2, self.cost)
        total = np.clip(reply.sums[0] / releases.WHOLE, -held - 3 * noise, held + 3 * noise)
        error = np.sqrt(noise**2 + _ERROR_SPREAD**2 * held * max(1, units_a_case))
        most = self._clip / 2  # errors are clipped at one half
        bend = float(np.prod(prior)) * self.spread**2
        return Gain(units=held, slope=most * total / held, error=most * error / held, bend=bend)


def pooled(gains: list[Gain]) -> Gain:
    units = np.array([gain.units for gain in gains])
    shares = units / units.sum()
    return Gain(
        units=units.sum(),
        slope=shares @ [gain.slope for gain in gains],
        error=float(np.linalg.norm(shares * [gain.error for gain in gains])),
        bend=shares @ [gain.bend for gain in gains],
    )


def safe_share(gain: Gain) -> float:
    """The largest multiple of the correction that is safe to adopt.

    Safe means that it adds at most MARGIN to the log loss, even if its measured gain is a standard error too
    high. With few cases training is timid, so the multiple may pass 1, up to the best that was measured.
    """
    if gain.slope < 0:
        return 0
    shares = np.arange(0, np.clip(gain.slope / max(gain.bend, 1e-9), 1, _MOST_SHARE) + 0.025, 0.05)
    worst = shares * (gain.slope - gain.error) - shares**2 * gain.bend / 2
    return round(float(shares[worst >= -MARGIN].max()), 2)
