"""FedAvg (McMahan et al. 2017), with client sampling and a preconditioned step at the coordinator.

A campaign counts the evidence, locates the features, summarises each farm, descends, checks the result
against the first-week score, calibrates, and has the nodes adopt it. Other strategies change a part of that.
"""

from collections import Counter
from dataclasses import replace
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
from byre.task import privacy
from byre.windowed import Compiled
from byre.windowed.learning import comparison, statistics, waiting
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
_LEAST_SHARE = 0.2  # of a correction, for it to replace the one in use
NO_BETTER = "more cases: the last correction was not surely as good as none, so the earlier model stays"


class Strategy:
    def __init__(self, compiled: Compiled, plan: dict[str, Any], previous: Outcome | None) -> None:
        self.compiled, self.settings = compiled, compiled.task.strategy
        self.rng = np.random.default_rng(plan["seed"])
        self._plan, self._nodes = plan, plan["nodes"]
        self._outcome = (previous or Outcome()).model_copy(deep=True)
        self.standings = self._outcome.nodes
        self.memory = Memory.model_validate(self._outcome.memory)
        # A model that began as a whole score never becomes a correction.
        if not (self.memory.models or self._outcome.models):
            self.memory.corrects = (
                compiled.scores_untrained and "evaluation" in compiled.task.privacy.releases
            )
        self._statuses = plan.get("statuses", {})
        # The first release's firmware would take a correction for the whole score.
        self._dated = [
            node
            for node, status in self._statuses.items()
            if self.memory.corrects and "animals" in status and "keep_every" not in status
        ]
        self._nodes = [node for node in self._nodes if node not in self._dated]
        self._schedule = Schedule.plan(
            compiled, self.memory.scaling is None, self.memory.corrects, not plan["insist"]
        )
        self._phases = 0
        self._spent: Counter[str] = Counter()
        self.several_clusters = False

    @staticmethod
    def check(compiled: Compiled) -> None:
        Schedule.plan(compiled, locates=True, corrects=compiled.scores_untrained, waits=True)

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
        if self._dated and not self._nodes:
            self._outcome.waiting = "newer firmware on its nodes; run `byre update`"
            return False
        census = yield from statistics.census(compiled, self._ask_all, costs["census"], memory.corrects)
        # No node had any history, but we can still say how many cases are needed.
        if not (census.error or memory.count_error):
            memory.count_error = privacy.deviation(np.sqrt(len(self._nodes)), costs["census"])
        # Each block is counted once; with privacy off, every time.
        evidence = waiting.count_in(memory, census, self._statuses) if compiled.budget else census
        self._outcome.waiting = waiting.shortfall(compiled, evidence, memory, self._statuses)
        if self._outcome.waiting and not self._plan["insist"]:
            return False
        memory.counts, memory.count_error, memory.first_day = [], 0, 0
        scaling = memory.scaling or (
            yield from statistics.locate(compiled, self._ask_all, costs["histogram"])
        )
        summaries = yield from statistics.summarise(compiled, self._ask_all, costs["summary"], scaling)
        if summaries is None:
            self._outcome.waiting = "history: no node has any that is ready to train on"
            return False

        self.group(summaries)
        kept = np.array([not self.standings[node].excluded for node in summaries.nodes])
        farms = self._plan.get("farms", {})
        silent = [node for node, farm in farms.items() if farm in compiled.task.target.not_recorded_by]
        fleet = Fleet.measure(compiled, summaries, kept, scaling, memory, silent)
        for node, units in zip(summaries.nodes, summaries.units, strict=True):
            self.standings[node].units = float(units)
        if not memory.corrects:  # nothing else will check it, so the summaries must bear the census out
            earlier = memory.trained_on if compiled.budget else None
            memory.trained_on = (fleet.evidence.counts + (earlier or 0)).tolist()
            evidence = statistics.Evidence(np.array(memory.trained_on), fleet.evidence.error)
            self._outcome.waiting = (
                None if memory.ready else waiting.shortfall(compiled, evidence, memory, self._statuses)
            )
        optimiser = Optimiser(compiled, fleet.population, self.rng)
        models = yield from self._descend(fleet, optimiser)
        if models is None:
            self._outcome.waiting = "updates: the nodes refused most rounds"
            return False
        models = self._remember(fleet, models)
        head = (yield from self._compare(fleet, optimiser, models)) if memory.corrects else fleet.head
        if self._outcome.waiting and (memory.ready or not self._plan["insist"]):
            return False
        memory.ready = not self._outcome.waiting
        yield from self._finish(fleet, optimiser, models, head)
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
        fleet.remember(memory)
        return models

    def _compare(self, fleet: Fleet, optimiser: Optimiser, models: dict[int, Vector]) -> Steps[Head]:
        """Test the correction on held-out units, and return a head that uses only its safe share, if any."""
        head, cost = fleet.head, self._schedule.costs["comparison"]
        logits = {key: optimiser.logits(model)[0] for key, model in models.items()}
        tests = {key: comparison.Comparison(each.mean(), each.std(), cost) for key, each in logits.items()}
        asks = {
            node: Ask(key, scaling, tests[key].release(fleet.class_weights))
            for node, scaling in fleet.scalings(self._teachers(fleet), head).items()
            for key in [self._key(node)]
        }
        phase = self._phase("comparison", asks, self._parameters(optimiser, models, asks))
        replies = yield phase
        together = waiting.units_a_case(self.compiled, self._statuses)
        gains = {
            node: tests[self._key(node)].gain(reply, fleet.units[node], fleet.population.prior, together)
            for node, reply in replies.items()
        }
        overall = comparison.pooled(list(gains.values())) if gains else None
        share = comparison.safe_share(overall) if overall else 0
        phase.notes.update(share=share)
        if self.memory.ready and share < _LEAST_SHARE:
            self._outcome.waiting = NO_BETTER
        elif overall and not self._outcome.waiting:
            self._outcome.gain = overall.model_copy(update={"share": share})
            for node, gain in gains.items():
                self.standings[node].gain = gain.model_copy(update={"share": share})
        bias = head.bias + (1 - share) * logits[CONSENSUS].mean()
        synthetic, labels = optimiser.logits(models[CONSENSUS])
        ordinary = bias[0] + share * np.average(synthetic, weights=(labels == 0) + 1e-9)
        return replace(head, bias=bias, leaf_step=share * head.leaf_step, ordinary=ordinary)

    def _finish(
        self, fleet: Fleet, optimiser: Optimiser, models: dict[int, Vector], head: Head
    ) -> Steps[None]:
        alerts, slope, offset = self.compiled.task.alerts, 1.0, fleet.true_offset
        threshold = alerts.threshold
        if self._schedule.calibrates:
            cost, length = self._schedule.costs["evaluation"], 2 * releases.BINS
            evaluation = statistics.release(releases.Evaluation, cost, length)
            asks = {
                node: Ask(self._key(node), scaling, evaluation)
                for node, scaling in fleet.scalings(self._teachers(fleet), head).items()
            }
            phase = self._phase("evaluation", asks, self._parameters(optimiser, models, asks))
            if replies := (yield phase):
                counts, noise = statistics.pooled(replies, length, np.sqrt(2), cost)
                totals = fleet.class_counts(replies), fleet.evidence.error
                calibration = calibrate(
                    counts.reshape(2, -1), noise, *totals, float(offset[0]), bool(head.weight)
                )
                slope, offset = calibration.slope, np.array([calibration.offset])
                threshold = calibration.threshold(alerts.specificity) if alerts.specificity else threshold
                phase.notes.update(auc=calibration.auc, slope=slope, threshold=threshold)
                for node, reply in replies.items():
                    self.standings[node].fit = measure_fit(reply.sums, fleet.counts[node], cost)
        offset = offset - np.log(self.compiled.case_weight)
        ordinary = slope * head.ordinary + offset[0]
        head = Head(
            slope * head.bias + offset,
            slope * head.leaf_step,
            threshold,
            self.memory.ready,
            slope * head.weight,
            ordinary,
        )
        asks = {
            node: Ask(self._key(node), scaling, None)
            for node, scaling in fleet.scalings([*self._nodes, NEWCOMER], head).items()
        }
        yield Phase("adopt", asks, self._parameters(optimiser, models, asks), new_round=False)

    def _teachers(self, fleet: Fleet) -> list[str]:
        return [node for node in fleet.teachers if not self.standings[node].excluded]

    def _ask_all(self, label: str, release: Release, scaling: Scaling) -> Phase:
        """Whatever model a node holds will do for gathering statistics."""
        holdings, tail = self._outcome.holdings, scaling.pack(Head.blank(self.compiled))
        asks = {node: Ask(holdings.get(node, (CONSENSUS, ""))[0], tail, release) for node in self._nodes}
        return self._phase(label, asks, {})

    def _phase(self, label: str, asks: dict[str, Ask], models: dict[int, Vector]) -> Phase:
        schedule, index = self._schedule, self._phases
        self._phases += 1
        # The census counts only unused history. Training also uses history that an earlier census has
        # counted.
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
