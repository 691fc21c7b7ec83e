"""FedLO: each node leaps as the Lemurs optimiser does, trains, and sends a score; only the best uploads.

`byre.coordinator.fedlo` has the rounds. A variation is a subclass with another `leap`, which runs on the
node.
"""

import importlib
from typing import Any

import numpy as np

from byre.coordinator.fedlo import FedLoRounds, Scores, risk_rate
from byre.coordinator.phases import Reply, Steps
from byre.images import wire
from byre.images.shapes import Weights
from byre.images.strategies import fedavg
from byre.images.task import Compiled
from byre.images.wire import Kind, Order
from byre.task import privacy

_JUDGING_SHARE = 0.1  # of the budget


class Searcher:
    """What a node remembers of its own search."""

    def __init__(self, start: Weights, compiled: Compiled) -> None:
        self.position = self.best = start
        self.velocity: Any = 0
        self.leaders = [start] * 3  # the last shared models, newest first
        self._best_score = -np.inf
        self._from_own = compiled.task.strategy.leap_from == "own"

    def leap(self, order: Order, shared: Weights, rng: np.random.Generator) -> Weights:
        """Raises ValueError if the order names no strategy that leaps."""
        try:
            rule = importlib.import_module(f"{__package__}.{order.rule}").Strategy.leap
        except (ImportError, AttributeError) as error:
            raise ValueError("no such rule") from error
        if not np.array_equal(shared, self.leaders[0]):
            self.leaders = [shared, *self.leaders[:2]]
        landing = rule(self, self.position if self._from_own else shared, order.progress, rng)
        return landing.clip(-wire.REACH, wire.REACH).astype(np.float32)

    def arrive(self, position: Weights, score: float) -> None:
        self.position = position
        if score >= self._best_score:
            self.best, self._best_score = position, score


class Strategy(fedavg.Strategy, FedLoRounds):
    releases = (Kind.TRIAL, Kind.UPLOAD, Kind.SCORE)

    @staticmethod
    def leap(node: Searcher, start: Weights, progress: float, rng: np.random.Generator) -> Any:
        """The paper's equations 2 and 3. A node's nearest neighbour is its own best model."""
        choice, size = rng.random((2, len(start)))
        leader = np.where(choice < risk_rate(progress), node.best, node.leaders[0])
        return start + np.abs(start - leader) * (size - 0.5) * 2

    def descend(self, model: Weights, budget: int) -> Steps[Weights]:
        rounds, verify = self.settings.rounds, self.settings.verify
        self._upload_cost = min(budget, 1)  # it adds nothing to the trial, but the ledger takes no less
        self._judge_cost = int(budget * _JUDGING_SHARE * verify) // (rounds + 1)
        self._trial_cost = (budget - self._judge_cost * (rounds + 1)) // rounds - self._upload_cost
        self.noise = privacy.deviation(1, self._judge_cost) / float(np.median(list(self.sizes.values())))
        return self.hold(model, rounds, verify)

    def trial(self, model: Weights, progress: float) -> Steps[Scores]:
        order = self.order(progress)._replace(rule=self.settings.name)
        return self._scores(
            (yield self.phase(Kind.TRIAL, self.everyone(self._trial_cost), model, order.pack()))
        )

    def upload(self, model: Weights, winner: str) -> Steps[Weights | None]:
        phase = self.phase(Kind.UPLOAD, {winner: self._upload_cost}, None)
        phase.quorum, phase.notes["winner"] = 0, winner  # one that has gone must not stall the others
        replies = yield phase
        change = wire.unpack_change(self.compiled, replies[winner].body) if replies else None
        return None if change is None else (model + change).clip(-wire.REACH, wire.REACH)

    def judge(self, model: Weights, without: str | None) -> Steps[Scores]:
        return self._scores((yield self.phase(Kind.SCORE, self.everyone(self._judge_cost, [without]), model)))

    def _scores(self, replies: dict[str, Reply]) -> Scores:
        sums = {node: wire.unpack_number(reply.body) for node, reply in replies.items()}
        return {
            node: float(np.clip(total / self.sizes[node], 0, 1))
            for node, total in sums.items()
            if total is not None
        }
