"""FedLO on boards: each node trains on its own and sends a four-byte score, and only the best uploads.

`byre.coordinator.fedlo` has the rounds, and `byre_node.windowed.training.fedlo` the node's part.
"""

import struct

import numpy as np

from byre.coordinator.fedlo import FedLoRounds, Scores, risk_rate
from byre.coordinator.phases import CONSENSUS, Ask, Phase, Release, Reply, Steps, Vector
from byre.coordinator.replies import unpack_sums
from byre.errors import ByreError
from byre.strategies import fedavg
from byre.task import privacy
from byre.windowed import Compiled
from byre.windowed.learning import statistics
from byre.windowed.learning.budget import Schedule
from byre.windowed.learning.optimiser import Optimiser
from byre.windowed.learning.population import Fleet
from byre_node.windowed.training.fedlo import KINDS, SCORE_FORMAT, Score, Trial, Upload
from byre_node.windowed.training.releases import RELEASES

_JUDGING_SHARE = 0.1  # of the budget for gradients
_LEAST_COST = 2  # that a node accepts


class Strategy(fedavg.Strategy, FedLoRounds):
    """A model in its rounds is the parameters as nodes hold them."""

    @staticmethod
    def check(compiled: Compiled) -> None:
        task, schedule = compiled.task, Schedule.plan(compiled, locates=True)
        if "evaluation" not in task.privacy.releases:
            raise ByreError(f"{task.name}, privacy.releases: FedLO's scores need evaluation; permit it.")
        if compiled.budget and _costs(compiled, schedule)[Score] < _LEAST_COST:
            raise ByreError(f"{task.name}, strategy.rounds: the budget can't be split so finely; use fewer.")

    def _descend(self, fleet: Fleet, optimiser: Optimiser) -> Steps[dict[int, Vector]]:
        self._fleet, self._optimiser = fleet, optimiser
        self._costs = _costs(self.compiled, self._schedule)
        self._rivals = [node for node in fleet.units if node in fleet.teachers] or list(fleet.units)
        # What a node would score with a model that is always sure and always right.
        self._most = {node: max(fleet.counts[node] @ fleet.class_weights, 255) for node in self._rivals}
        deviation = privacy.deviation(255, self._costs[Score] * self.settings.local_steps)
        self.noise = deviation / float(np.median(list(self._most.values())))
        start = optimiser.parameters(np.array(self.memory.models.get(CONSENSUS, optimiser.start)))
        parameters = yield from self.hold(start, self._schedule.gradient_rounds, verify=True)
        return {CONSENSUS: parameters / optimiser.parameters(np.ones_like(parameters))}

    def trial(self, model: Vector, progress: float) -> Steps[Scores]:
        risk = round(256 * risk_rate(progress)) if progress else 0
        asks = self._asks(Trial, self._rivals, risk)
        return self._scores((yield self._phase("gradient", asks, {CONSENSUS: model})))

    def upload(self, model: Vector, winner: str) -> Steps[Vector | None]:
        phase = self._aside("upload", self._asks(Upload, [winner]), {})
        phase.quorum, phase.notes["winner"] = 0, winner  # one that has gone must not stall the others
        replies = yield phase
        try:
            return (model + unpack_sums(replies[winner].body, len(model))).clip(-128, 127)
        except (KeyError, ValueError):
            return None

    def judge(self, model: Vector, without: str | None) -> Steps[Scores]:
        asks = self._asks(Score, [node for node in self._rivals if node != without])
        return self._scores((yield self._aside("score", asks, {CONSENSUS: model})))

    def _asks(self, kind: type[Score], nodes: list[str], risk: int = 0) -> dict[str, Ask]:
        fleet, asks = self._fleet, {}
        for node, scaling in fleet.scalings(nodes, fleet.head).items():
            divisor = self._optimiser.local_divisor(fleet.units[node])
            steps = statistics.gradient_release(self.compiled, 0, divisor, 1, fleet.class_weights)
            release = Release(
                len(RELEASES) + KINDS.index(kind), self._costs[kind], 0, bytes([risk]) + steps.arguments
            )
            asks[node] = Ask(CONSENSUS, scaling, release)
        return asks

    def _aside(self, label: str, asks: dict[str, Ask], models: dict[int, Vector]) -> Phase:
        """A phase within the round."""
        steps = self.settings.local_steps
        self._spent.update({node: ask.release.cost * steps for node, ask in asks.items() if ask.release})
        return Phase(label, asks, models, new_round=False)

    def _scores(self, replies: dict[str, Reply]) -> Scores:
        return {
            node: float(np.clip(struct.unpack(SCORE_FORMAT, reply.body)[0] / self._most[node], 0, 1))
            for node, reply in replies.items()
            if len(reply.body) == struct.calcsize(SCORE_FORMAT)
        }


def _costs(compiled: Compiled, schedule: Schedule) -> dict[type[Score], int]:
    """Of each release, for each local step: a node charges them all that way."""
    rounds = schedule.gradient_rounds
    budget = schedule.costs["gradient"] // compiled.task.strategy.local_steps
    score, upload = int(budget * _JUDGING_SHARE) // (rounds + 1), _LEAST_COST * bool(budget)
    return {Trial: (budget - score * (rounds + 1)) // rounds - upload, Upload: upload, Score: score}
