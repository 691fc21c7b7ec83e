"""FedAvg (McMahan et al. 2017): nodes train the shared network, and their changes are averaged by size.

A campaign counts the examples, locates the bands or the features, descends, and has the nodes adopt the
result. With the top-k codec, each end keeps what it could not send and adds it to its next message.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from byre.coordinator.influence import MOST_NORM, believed
from byre.coordinator.phases import CONSENSUS, NEWCOMER, Ask, Outcome, Phase, Release, Standing, Steps, Vector
from byre.coordinator.turns import take_turns
from byre.errors import ByreError
from byre.images import scaling, wire
from byre.images.scaling import Centring, Scaling
from byre.images.shapes import Weights
from byre.images.task import Compiled
from byre.images.wire import Kind, Order
from byre.task import privacy

_CENSUS_SHARE, _HISTOGRAM_SHARE, _MEAN_SHARE = 0.04, 0.08, 0.23
_LEAST_COST = 32  # of a round
_PRIOR_EXAMPLES = 10  # what the fleet's mix of classes counts for in a node's own
_MOST_COUNT = 1e8


class Strategy:
    releases: tuple[Kind, ...] = (Kind.UPDATE,)

    def __init__(self, compiled: Compiled, plan: dict[str, Any], previous: Outcome | None) -> None:
        self.compiled, self.settings = compiled, compiled.task.strategy
        self.rng = np.random.default_rng(plan["seed"])
        self.sizes: dict[str, float] = {}  # of the nodes that train
        self.fresh_share = 1.0  # their examples, as a share of all that a head has learnt from
        self._plan, self._classes = plan, len(compiled.task.inputs.classes)
        self._outcome = outcome = (previous or Outcome()).model_copy(deep=True)
        self._scaling = scaling.kind_of(compiled.task.backbone).fixed(compiled.task.channels)
        if outcome.models:
            self._scaling = self._scaling.unpack(outcome.holding(NEWCOMER)[1], compiled.task.channels)
        self._biases: dict[str, Vector] = {}  # of this campaign
        self._spent: Counter[str] = Counter()
        self._need: int | None = None  # for the next phase
        self._begun = False  # whether the census has opened a round that training has yet to join

    @classmethod
    def check(cls, compiled: Compiled) -> None:
        task = compiled.task
        kinds = (
            Kind.CENSUS,
            *cls.releases,
            *[Kind.HISTOGRAM] * bool(task.scenes),
            *[Kind.MEAN] * bool(task.backbone),
        )
        if lacking := sorted(
            {need for kind in kinds for need in wire.NEEDS[kind]} - {*task.privacy.releases}
        ):
            raise ByreError(f"{task.name}, privacy.releases: training needs {', '.join(lacking)}; permit it.")
        if compiled.budget and compiled.budget < _LEAST_COST * task.strategy.rounds:
            raise ByreError(f"{task.name}, strategy.rounds: the budget can't be split so finely; use fewer.")

    def campaign(self) -> Steps[Outcome]:
        outcome = self._outcome
        model = (yield from self._train()) if self._plan["train"] else None
        if model is not None or outcome.models:
            asks = {node: self._ask(node, None) for node in [*self._plan["nodes"], NEWCOMER]}
            yield Phase("adopt", asks, self._shipped(model), new_round=False)
        return outcome

    def descend(self, model: Weights, budget: int) -> Steps[Weights]:
        """What other strategies change. `budget` is what is left to spend on each example, or 0."""
        settings = self.settings
        samples = take_turns(list(self.sizes), settings.fraction, settings.rounds, self.rng)
        turns = Counter(node for sample in samples for node in sample)
        velocity = np.zeros_like(model)
        for round_, sample in enumerate(samples):
            costs = {node: budget // turns[node] for node in sample}
            phase = self.phase(Kind.UPDATE, costs, model, self.order(round_ / len(samples)).pack())
            if settings.fraction < 1:
                phase.quorum = 0  # a small sample may be all offline
            replies = yield phase
            found = {
                node: wire.unpack_change(self.compiled, reply.body[4:]) for node, reply in replies.items()
            }
            if changes := {node: change for node, change in found.items() if change is not None}:
                velocity = settings.momentum * velocity + self.average(changes)
                model = (model + velocity).clip(-wire.REACH, wire.REACH)
                errors = [wire.unpack_number(replies[node].body) for node in changes]
                if known := [error for error in errors if error is not None]:
                    phase.notes["error"] = float(np.mean(np.clip(known, 0, 1)))
        return model

    def order(self, progress: float) -> Order:
        return order_at(self.compiled, progress)

    def phase(
        self, kind: Kind, costs: dict[str, int], model: Weights | None, arguments: bytes = b""
    ) -> Phase:
        """With no `model`, nodes keep the one that they were last given."""
        asks = {node: self._ask(node, Release(kind, cost, 0, arguments)) for node, cost in costs.items()}
        self._spent.update(costs)
        notes = {"spent": max(self._spent.values(), default=0)}
        trains = kind in (Kind.UPDATE, Kind.TRIAL, Kind.GRADIENT)
        new_round = trains and not self._begun
        self._begun = kind == Kind.CENSUS or (self._begun and not trains)
        need, self._need = self._need, None
        return Phase(kind.name.lower(), asks, self._shipped(model), new_round, need, notes)

    def _train(self) -> Steps[Weights | None]:
        compiled, outcome, budget = self.compiled, self._outcome, self.compiled.budget or 0
        cost = math.ceil(budget * _CENSUS_SHARE)
        if not (yield from self._count(budget, cost)):
            return None
        # Train on all examples that have spent no more privacy than one census.
        self._need = budget = budget - cost
        if compiled.task.scenes and not outcome.models:
            cost = math.ceil(budget * _HISTOGRAM_SHARE)
            yield from self._locate(cost)
            budget -= cost
        if compiled.task.backbone:
            cost = math.ceil(budget * _MEAN_SHARE)
            if not (yield from self._centre(cost)):
                outcome.waiting = "the nodes' features, as none has sent their mean"
                return None
            budget -= cost
        blank = np.zeros(compiled.weights, np.float32)
        start = wire.from_parameters(compiled, outcome.vector(NEWCOMER)[0]) if outcome.models else blank
        model = yield from self.descend(start, budget)
        outcome.nodes |= {node: Standing(cluster=0, units=size) for node, size in self.sizes.items()}
        outcome.memory = {"ready": True, "examples": sum(self.sizes.values()) / self.fresh_share}
        return model

    def _count(self, budget: int, cost: int) -> Steps[bool]:
        """Whether there are enough. Under noise only fresh examples are counted, so the counts add up."""
        outcome, self._need = self._outcome, budget
        replies = yield self.phase(Kind.CENSUS, dict.fromkeys(self._plan["nodes"], cost), None)
        counts: dict[str, Any] = dict(outcome.memory.get("counts", {})) if budget else {}
        for node, reply in replies.items():
            if (found := wire.unpack_floats(reply.body, self._classes)) is not None:
                counts[node] = (found.clip(-_MOST_COUNT, _MOST_COUNT) + counts.get(node, 0)).tolist()
        outcome.memory["counts"] = counts
        counts = {node: np.array(counts[node]) for node in self._plan["nodes"] if node in counts}
        total, noise = np.sum(list(counts.values())), privacy.deviation(math.sqrt(2), cost)
        needed = self.settings.min_examples + 2 * noise * math.sqrt(self._classes * len(counts))
        if not counts or (total < needed and not self._plan["insist"]):
            outcome.waiting = (
                f"labelled examples: there are about {max(total, 0):.0f}, and {needed:.0f} are needed"
            )
            return False
        outcome.waiting = None
        self.sizes = {node: max(own.sum(), noise, 1) for node, own in counts.items()}
        self._biases = {NEWCOMER: np.zeros(self._classes)}
        if self.compiled.task.model.own_priors:
            # With a node's own mix of classes added to its logits, the shared weights need not learn it,
            # and nodes with different mixes stop pulling against each other.
            pooled = np.sum(list(counts.values()), axis=0).clip(0) + 1
            pooled /= pooled.sum()
            mixes = {node: own.clip(0) + (_PRIOR_EXAMPLES + noise) * pooled for node, own in counts.items()}
            self._biases = {
                node: np.log(mix / mix.sum()) for node, mix in (mixes | {NEWCOMER: pooled}).items()
            }
        return True

    def _ask(self, node: str, release: Release | None) -> Ask:
        if not self._biases and self._outcome.models:
            return Ask(*self._outcome.holding(node), release)
        bias = self._biases.get(node, self._biases.get(NEWCOMER, np.zeros(self._classes)))
        return Ask(CONSENSUS, replace(self._scaling, bias=bias).pack(), release)

    def _locate(self, cost: int) -> Steps[None]:
        replies = yield self.phase(Kind.HISTOGRAM, dict.fromkeys(self.sizes, cost), None)
        bands = self.compiled.task.channels
        found = [wire.expand(reply.body, bands * scaling.BINS) for reply in replies.values()]
        counts = sum((each for each in found if each is not None), np.zeros(bands * scaling.BINS))
        noise = privacy.deviation(math.sqrt(2 * bands), cost) * math.sqrt(len(found))
        self._scaling = Scaling.locate(counts.astype(np.float64), noise)

    def _centre(self, cost: int) -> Steps[bool]:
        """Find the features' mean. Only the nodes that have the usual backbone go on to train."""
        replies = yield self.phase(Kind.MEAN, dict.fromkeys(self.sizes, cost), None)
        before, width = self._scaling, self.compiled.task.channels
        assert isinstance(before, Centring)
        marks = {node: int.from_bytes(reply.body[:4], "little") for node, reply in replies.items()}
        usual = before.fingerprint or max(marks.values(), key=list(marks.values()).count, default=0)
        found = {node: wire.unpack_floats(replies[node].body[4:], width + 1) for node in marks}
        sums = {node: each for node, each in found.items() if each is not None and marks[node] == usual}
        if not sums:
            return False
        noise = privacy.deviation(2, cost)
        self.sizes = {
            node: float(np.clip(each[-1], max(noise, 1), _MOST_COUNT)) for node, each in sums.items()
        }
        mean = self.average({node: each[:-1] / self.sizes[node] for node, each in sums.items()})
        examples = sum(self.sizes.values())
        # Noise lengthens the mean, and it is shortened by as much (James and Stein 1961).
        mean *= max(0, 1 - width * len(sums) * (noise / examples) ** 2 / max(float(mean @ mean), 1e-12))
        if cost and self._outcome.models:
            self.fresh_share = examples / (examples + self._outcome.memory.get("examples", 0))
        centre = before.centre + self.fresh_share * (mean - before.centre)
        self._scaling = replace(before, centre=centre, fingerprint=usual)
        return True

    def average(self, changes: dict[str, Weights]) -> Weights:
        """Limits what any one node can do, by its claimed size or by its change."""
        sizes, rows = np.array([self.sizes[node] for node in changes]), np.array(list(changes.values()))
        weights = believed(sizes)
        norms = np.linalg.norm(rows, axis=1).clip(1e-12)
        shares = weights / weights.sum() * np.minimum(1, MOST_NORM * np.median(norms) / norms)
        return shares.astype(np.float32) @ rows

    def _shipped(self, model: Weights | None) -> dict[int, Any]:
        return {} if model is None else {CONSENSUS: wire.to_parameters(self.compiled, model)}

    def everyone(self, cost: int, without: Iterable[str | None] = ()) -> dict[str, int]:
        return {node: cost for node in self.sizes if node not in without}


def order_at(compiled: Compiled, progress: float) -> Order:
    """The task's training, with its rate falling as half a cosine."""
    training, private = compiled.task.training, compiled.task.privacy
    decay = 0.51 + 0.49 * math.cos(math.pi * progress) if training.decay else 1
    if compiled.budget:
        return Order(progress, private.learning_rate * decay, 1, private.steps)
    return Order(progress, training.learning_rate * decay, training.epochs, training.batch)
