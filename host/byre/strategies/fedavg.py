"""FedAvg (McMahan et al. 2017), with client sampling and a preconditioned step at the coordinator.

A campaign counts the evidence, locates the features, summarises each farm, descends, calibrates, and has the
nodes adopt the result. Other strategies change a part of that.
"""

from collections import Counter
from typing import Any

import numpy as np

from byre.coordinator.phases import (
    CONSENSUS,
    NEWCOMER,
    Ask,
    Outcome,
    Phase,
    Release,
    Reply,
    Standing,
    Steps,
    Vector,
)
from byre.windowed import Compiled
from byre.windowed.learning import statistics
from byre.windowed.learning.benefit import measure_fit
from byre.windowed.learning.budget import Schedule
from byre.windowed.learning.calibration import calibrate
from byre.windowed.learning.descent import Descent
from byre.windowed.learning.memory import Memory
from byre.windowed.learning.optimiser import Optimiser
from byre.windowed.learning.population import Fleet
from byre.windowed.learning.scaling import Head, Scaling
from byre.windowed.learning.summary import Summaries
from byre_node.windowed.training import releases

_FADE = 0.8  # what the earlier campaigns' evidence counts for, each time


class Strategy:
    def __init__(self, compiled: Compiled, plan: dict[str, Any], previous: Outcome | None) -> None:
        self.compiled, self.settings = compiled, compiled.task.strategy
        self.rng = np.random.default_rng(plan["seed"])
        self._plan, self._nodes = plan, plan["nodes"]
        self._outcome = (previous or Outcome()).model_copy(deep=True)
        self.standings = self._outcome.nodes
        self.memory = Memory.model_validate(self._outcome.memory)
        self._schedule = Schedule.plan(compiled, locates=self.memory.scaling is None)
        self._phases = 0
        self._spent: Counter[str] = Counter()
        self.several_clusters = False

    @staticmethod
    def check(compiled: Compiled) -> None:
        Schedule.plan(compiled, locates=True)

    # What other strategies change.

    def group(self, summaries: Summaries) -> None:
        """Set the standing of each node that has a summary."""
        self.standings.update((node, Standing(cluster=0)) for node in summaries.nodes)

    def regroup(self, round_: int, replies: dict[str, Reply]) -> None:
        """A chance to change standings after each round's gradients."""

    def trains(self, node: str) -> bool:
        """Whether the node is asked for gradients."""
        return not self.standings[node].excluded

    def retention(self) -> float:
        """How much of its earlier local steps a node keeps at each new one."""
        return 1

    def campaign(self) -> Steps[Outcome]:
        trained = self._plan["train"] and (yield from self._train())
        outcome = self._outcome
        if outcome.models and not trained:  # nodes that are new since the last model still get it
            asks = {node: Ask(*outcome.holding(node), None) for node in [*self._nodes, NEWCOMER]}
            yield Phase("adopt", asks, {})
        outcome.memory = self.memory.model_dump(mode="json")
        return outcome

    def _train(self) -> Steps[bool]:
        compiled, memory, costs = self.compiled, self.memory, self._schedule.costs
        evidence = memory.with_waiting(
            (yield from statistics.census(compiled, self._ask_all, costs["census"]))
        )
        self._outcome.waiting = evidence.shortfall(compiled)
        if self._outcome.waiting and not self._plan["insist"]:
            if compiled.budget:  # each block is counted once; with privacy off, every time
                memory.counts, memory.count_error = evidence.counts.tolist(), evidence.error
            return False
        memory.counts, memory.count_error = [], 0
        scaling = memory.scaling or (
            yield from statistics.locate(compiled, self._ask_all, costs["histogram"])
        )
        summaries = yield from statistics.summarise(compiled, self._ask_all, costs["summary"], scaling)
        if summaries is None:
            self._outcome.waiting = "history: no node has any that is ready to train on"
            return False

        self.group(summaries)
        kept = np.array([not self.standings[node].excluded for node in summaries.nodes])
        fleet = Fleet.measure(compiled, summaries, kept, scaling, memory)
        for node, units in zip(summaries.nodes, summaries.units, strict=True):
            self.standings[node].units = float(units)
        self._outcome.waiting = fleet.evidence.shortfall(compiled)
        if self._outcome.waiting and not self._plan["insist"]:
            return False
        optimiser = Optimiser(compiled, fleet.population, self.rng)
        models = yield from self._descend(fleet, optimiser)
        if models is None:
            self._outcome.waiting = "updates: the nodes refused most rounds"
            return False
        yield from self._finish(fleet, optimiser, self._remember(fleet, models))
        return True

    def _descend(self, fleet: Fleet, optimiser: Optimiser) -> Steps[dict[int, Vector] | None]:
        """Each cluster's model, averaged over the last half of the rounds. None if most had no update."""
        nodes = [node for node in fleet.units if self.trains(node)]
        # A farm that records nothing teaches nothing, and would only add its noise.
        teachers = set(fleet.teachers)
        nodes = [node for node in nodes if node in teachers] or nodes
        descent = Descent(self.compiled, fleet, optimiser, self._schedule, nodes, self.retention(), self.rng)
        earlier = {key: np.array(model) for key, model in self.memory.models.items()}
        models: dict[int, Vector] = {}
        sums: dict[int, Vector] = {}
        for round_, sample in enumerate(descent.samples):
            for key in self._clusters() - models.keys():  # a new cluster starts from the consensus
                start = self._consensus(models) if models else earlier.get(CONSENSUS, optimiser.start)
                models[key] = earlier.get(key, start).copy()
            asks = {
                node: Ask(self._key(node), descent.scalings[node], descent.releases[node]) for node in sample
            }
            phase = self._phase("gradient", asks, self._parameters(optimiser, models, asks))
            replies = yield phase
            self.regroup(round_, replies)
            used = {node: reply for node, reply in replies.items() if not self.standings[node].excluded}
            if used:
                phase.notes["error"] = descent.step(models, used, [self._key(node) for node in used])
            if round_ >= len(descent.samples) // 2:
                for key, model in models.items():
                    sums[key] = sums.get(key, 0) + np.append(model, 1)
        if descent.steps * 2 < len(descent.samples):
            return None
        averages = {key: total[:-1] / total[-1] for key, total in sums.items()}
        models = {
            key: averages[key] if key in averages else self._consensus(averages) for key in self._clusters()
        }
        for node, reason in descent.doubts().items():
            self.standings[node].excluded = reason
        return models

    def _remember(self, fleet: Fleet, models: dict[int, Vector]) -> dict[int, Vector]:
        """Blend the new models with the earlier ones, by the evidence behind each."""
        memory = self.memory
        weight = (
            _FADE * memory.units / (_FADE * memory.units + fleet.kept_units) if self.compiled.budget else 0
        )
        if weight:
            for key, model in models.items():
                model += weight * (np.array(memory.models.get(key, memory.models[CONSENSUS])) - model)
        models[CONSENSUS] = self._consensus(models)
        memory.models = {key: model.tolist() for key, model in models.items()}
        memory.units = _FADE * memory.units + fleet.kept_units
        memory.ready = memory.ready or not self._outcome.waiting
        fleet.remember(memory)
        return models

    def _finish(self, fleet: Fleet, optimiser: Optimiser, models: dict[int, Vector]) -> Steps[None]:
        alerts, slope, offset = self.compiled.task.alerts, 1.0, fleet.true_offset
        threshold, head = alerts.threshold, fleet.head
        if self._schedule.calibrates:
            cost, length = self._schedule.costs["evaluation"], 2 * releases.BINS
            evaluation = statistics.release(releases.Evaluation, cost, length)
            kept = [node for node in fleet.teachers if not self.standings[node].excluded]
            asks = {node: Ask(self._key(node), fleet.scaling(node).pack(head), evaluation) for node in kept}
            phase = self._phase("evaluation", asks, self._parameters(optimiser, models, asks))
            if replies := (yield phase):
                counts, noise = statistics.pooled(replies, length, np.sqrt(2), cost)
                totals = fleet.class_counts(replies), fleet.evidence.error
                calibration = calibrate(counts.reshape(2, -1), noise, *totals, float(offset[0]))
                slope, offset = calibration.slope, np.array([calibration.offset])
                threshold = calibration.threshold(alerts.specificity) if alerts.specificity else threshold
                phase.notes.update(auc=calibration.auc, slope=slope, threshold=threshold)
                for node, reply in replies.items():
                    self.standings[node].fit = measure_fit(reply.sums, fleet.counts[node], cost)
        head = Head(slope * head.bias + offset, slope * head.leaf_step, threshold, self.memory.ready)
        asks = {
            node: Ask(self._key(node), fleet.scaling(node).pack(head), None)
            for node in [*self._nodes, NEWCOMER]
        }
        yield Phase("adopt", asks, self._parameters(optimiser, models, asks), new_round=False)

    def _ask_all(self, label: str, release: Release, scaling: Scaling) -> Phase:
        """Whatever model a node holds will do for gathering statistics."""
        holdings, tail = self._outcome.holdings, scaling.pack(Head.blank(self.compiled))
        asks = {node: Ask(holdings.get(node, (CONSENSUS, ""))[0], tail, release) for node in self._nodes}
        return self._phase(label, asks, {})

    def _phase(self, label: str, asks: dict[str, Ask], models: dict[int, Vector]) -> Phase:
        schedule, index = self._schedule, self._phases
        self._phases += 1
        # The census takes fresh history alone. Training takes any that has paid for no more than a census.
        needs = {0: schedule.spendable, 1: schedule.spendable - schedule.costs["census"]}
        steps = self.settings.local_steps if label == "gradient" else 1
        self._spent.update({node: ask.release.cost * steps for node, ask in asks.items() if ask.release})
        notes = {"spent": self.compiled.node.baseline_cost + max(self._spent.values(), default=0)}
        return Phase(label, asks, models, not 0 < index <= schedule.packed_phases, needs.get(index), notes)

    def _parameters(
        self, optimiser: Optimiser, models: dict[int, Vector], asks: dict[str, Ask]
    ) -> dict[int, Vector]:
        keys = sorted({ask.model for ask in asks.values()})
        wanted = {key: models[key] if key in models else self._consensus(models) for key in keys}
        return {key: optimiser.parameters(model) for key, model in wanted.items()}

    def _clusters(self) -> set[int]:
        """The keys of the models in training."""
        return {self._key(node) for node, standing in self.standings.items() if not standing.excluded}

    def _key(self, node: str) -> int:
        """A lone cluster's model is the consensus."""
        cluster = self.standings[node].cluster if node in self.standings else None
        return cluster if cluster is not None and self.several_clusters else CONSENSUS

    def _consensus(self, models: dict[int, Vector]) -> Vector:
        weights = dict.fromkeys(models, 1e-9)
        for node, standing in self.standings.items():
            if self._key(node) in weights and not standing.excluded:
                weights[self._key(node)] += standing.units
        return np.average(list(models.values()), axis=0, weights=list(weights.values()))
