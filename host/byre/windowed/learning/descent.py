"""A campaign's gradient rounds: what each node is asked, and how far its answer is believed."""

from collections import Counter
from itertools import chain

import numpy as np

from byre.coordinator.influence import MOST_NORM, believed
from byre.coordinator.phases import Reply, Vector
from byre.task import privacy
from byre.windowed import Compiled
from byre.windowed.learning import statistics
from byre.windowed.learning.budget import Schedule
from byre.windowed.learning.comparison import HELD_OUT
from byre.windowed.learning.optimiser import Optimiser
from byre.windowed.learning.population import Fleet

_CAUTION = 1.5  # multiplies the ridge penalty, as a correction should be smaller than a whole score
_VOTERS = 3  # fewer nodes can't outvote one
_MOST_VOTERS = 512  # a sample of a larger fleet has the same median
_JUDGED_STEPS = 3  # later, the model is near the fleet's optimum, and honest nodes pull against each other
_AGAINST = -0.5  # the cosine with the median at which an update is reversed
TOO_LARGE = "its updates are larger than any honest node's; check its firmware"
REVERSED = "its updates run against the other nodes'; check its records and its firmware"


def shares(gradients: Vector, units: Vector, most: Vector) -> Vector:
    """What each update counts for, from 0 to 1. `most` is the norm that an honest node's can have."""
    norms = np.linalg.norm(gradients, axis=1)
    if len(units) >= _VOTERS:
        # Noise gives every node's update the same norm, and signal one that grows with its units.
        most = np.minimum(most, MOST_NORM * np.maximum(np.median(norms / units) * units, np.median(norms)))
    weights = believed(units) / units
    # An update that is larger than the others is scaled down, and one that is far larger is left out.
    return weights * np.where(norms > MOST_NORM * most, 0, np.minimum(1, most / np.maximum(norms, 1e-12)))


class Descent:
    def __init__(
        self,
        compiled: Compiled,
        fleet: Fleet,
        optimiser: Optimiser,
        schedule: Schedule,
        nodes: list[str],
        retention: float,
        rng: np.random.Generator,
    ) -> None:
        settings, self._clip = compiled.task.strategy, compiled.task.privacy.clip
        self._fleet, self._optimiser, self._local_steps = fleet, optimiser, settings.local_steps
        self._used = 1 - HELD_OUT if fleet.head.weight else 1
        self.samples = schedule.samples(nodes, settings.fraction, rng)
        asked = Counter(chain.from_iterable(self.samples))
        self.scalings, self.releases, self._noise = fleet.scalings(asked, fleet.head), {}, {}
        for node, turns in asked.items():
            cost = schedule.costs["gradient"] // (turns * settings.local_steps)
            divisor = optimiser.local_divisor(fleet.units[node])
            self.releases[node] = statistics.gradient_release(
                compiled, cost, divisor, retention, fleet.class_weights
            )
            self._noise[node] = privacy.deviation(2 * self._clip, cost * settings.local_steps)
        noise = float(np.linalg.norm([self._noise[node] for node in self.samples[0]]))
        caution = _CAUTION if fleet.head.weight else 1
        optimiser.expect(fleet.kept_units * self._used, noise * len(nodes) / len(self.samples[0]), caution)
        self.steps = 0
        self._unheard: Counter[str] = Counter()
        self._early: dict[str, Vector] = {}  # the sum of each node's first updates, for a unit
        self._reversed: set[str] = set()

    def step(self, models: dict[int, Vector], replies: dict[str, Reply], clusters: list[int]) -> float:
        """Move the models. Returns the share of windows that they got wrong before it."""
        nodes = list(replies)
        gradients = self._optimiser.gradient(np.array([reply.sums for reply in replies.values()]))
        gradients /= self._local_steps
        units = self._used * np.array([self._fleet.units[node] for node in nodes])
        noise = np.sqrt(gradients.shape[1]) * np.array([self._noise[node] for node in nodes])
        trust = shares(gradients, units, self._clip * units + noise)
        self._unheard.update(node for node, share in zip(nodes, trust, strict=True) if not share)
        if self.steps < _JUDGED_STEPS:
            self._judge(nodes, gradients * (trust / units)[:, None])
        trust *= [node not in self._reversed for node in nodes]
        self.steps += 1
        if not trust.any():
            return 1.0
        self._optimiser.step(models, gradients * trust[:, None], units * trust + 1e-9, clusters)
        errors = np.array([reply.errors for reply in replies.values()]).clip(-2550 * units, 2550 * units)
        return float(np.clip(trust @ errors / 255 / (trust @ units), 0, 1))

    def doubts(self) -> dict[str, str]:
        """The nodes whose updates were left out, and why."""
        large = [node for node, count in self._unheard.items() if count * 2 > self.steps]
        return dict.fromkeys(large, TOO_LARGE) | dict.fromkeys(sorted(self._reversed), REVERSED)

    def _judge(self, nodes: list[str], gradients: Vector) -> None:
        for node, gradient in zip(nodes, gradients, strict=True):
            self._early[node] = self._early.get(node, 0) + gradient
        if len(self._early) >= _VOTERS:
            early = np.array(list(self._early.values()))
            early /= np.maximum(np.linalg.norm(early, axis=1, keepdims=True), 1e-12)
            usual = np.median(early[:: 1 + len(early) // _MOST_VOTERS], axis=0)
            cosines = early @ usual / max(float(np.linalg.norm(usual)), 1e-12)
            agreed = (
                np.median(cosines) > -_AGAINST
            )  # otherwise the model began near its optimum, where honest updates may point any way
            self._reversed = {
                node
                for node, cosine in zip(self._early, cosines, strict=True)
                if agreed and cosine < _AGAINST
            }
