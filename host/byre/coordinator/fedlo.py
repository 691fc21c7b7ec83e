"""The rounds of FedLO, the federated Lemurs optimiser, for any family of models.

Every node trains and sends only a score, and the best uploads its model. In the paper that model is then
adopted, so one node that lies about its score takes over. Here the other nodes score it first.
"""

from abc import ABC, abstractmethod
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.coordinator.phases import Steps

Model = NDArray[Any]
Scores = dict[str, float]  # from 0 to 1, where more is better

_HIGH_RISK, _LOW_RISK = 0.5, 0.1
_TOLERANCE = 0.05  # by which a model may fall short of the best so far, in the other nodes' median
_ROUNDS_BARRED = 2  # for each time that a node's model has been turned down


def risk_rate(progress: float) -> float:
    """The paper's equation 4: the share of weights that leap by the node's own best, not the fleet's."""
    return _HIGH_RISK - progress * (_HIGH_RISK - _LOW_RISK)


class FedLoRounds(ABC):
    """A family supplies the three phases."""

    noise = 0.0  # in a typical node's score

    @abstractmethod
    def trial(self, model: Model, progress: float) -> Steps[Scores]:
        """Open a round, in which every node trains from the model."""

    @abstractmethod
    def upload(self, model: Model, winner: str) -> Steps[Model | None]: ...

    @abstractmethod
    def judge(self, model: Model, without: str | None) -> Steps[Scores]: ...

    def hold(self, model: Model, rounds: int, verify: bool) -> Steps[Model]:
        """`verify` judges the first model, and then at most one in each round."""
        known = (yield from self.judge(model, None)) if verify else {}
        shortfall = 0.0
        strikes: Counter[str] = Counter()
        barred_until: Counter[str] = Counter()
        for round_ in range(rounds):
            scores = yield from self.trial(model, round_ / rounds)
            if not scores:
                continue
            winner = max(scores, key=lambda node: (barred_until[node] <= round_, scores[node]))
            candidate = yield from self.upload(model, winner)
            if candidate is not None and verify and len(known.keys() | scores.keys()) > 1:
                verdicts = yield from self.judge(candidate, winner)
                gains = [score - known.get(node, 0) for node, score in verdicts.items()]
                # Compare with the best so far, not the last, so that a liar can't worsen the model a little
                # in every round.
                owed = max(0.0, shortfall - float(np.median(gains))) if gains else np.inf
                if owed > _TOLERANCE + 2 * self.noise:
                    candidate = None
                else:
                    known, shortfall = known | verdicts, owed
            if candidate is None:
                strikes[winner] += 1
                barred_until[winner] = round_ + 1 + _ROUNDS_BARRED * strikes[winner]
            else:
                model = candidate
        return model
