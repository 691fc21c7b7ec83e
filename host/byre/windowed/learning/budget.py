"""How a campaign divides its rounds and each reading's privacy budget."""

from dataclasses import dataclass

import numpy as np

from byre.coordinator.turns import take_turns
from byre.errors import ByreError
from byre.windowed import Compiled
from byre.windowed.learning.statistics import histogram_groups

_SHARES = {"census": 0.01, "histogram": 0.08, "summary": 0.12, "evaluation": 0.04}
_PLAIN_SHARES = _SHARES | {"histogram": 0.14, "summary": 0.04}  # where no one farm's summary matters
_CORRECTING_SHARES = {"census": 0.08, "histogram": 0.08, "comparison": 0.08}
_FIRST_CENSUS_SHARE = 0.18  # a new site adds up many censuses, and their noise would often hide its cases
_LEAST_GRADIENT_COST = 2


@dataclass(frozen=True)
class Schedule:
    costs: dict[str, int]  # of each kind of release in all; 0 with privacy off
    spendable: int
    calibrates: bool
    gradient_rounds: int
    packed_phases: int  # with few rounds, this many of the first phases share the first round

    @classmethod
    def plan(
        cls, compiled: Compiled, locates: bool, corrects: bool = False, waits: bool = False
    ) -> "Schedule":
        """`waits` is whether the campaign goes on only if its census finds cases enough."""
        task = compiled.task
        calibrates = task.classes == 2 and "evaluation" in task.privacy.releases
        histograms = 2 * len(histogram_groups(compiled)) * locates
        used = {"census": True, "histogram": histograms, "summary": True, "evaluation": calibrates}
        needed = {kind for kind, is_used in used.items() if is_used} | {"gradient"}
        if lacking := sorted(needed - set(task.privacy.releases)):
            raise ByreError(f"{task.name}, privacy.releases: training needs {', '.join(lacking)}; permit it.")
        spendable = compiled.budget - compiled.node.baseline_cost if compiled.budget else 0
        shares = (
            _SHARES if task.strategy.name == "clustered" or task.model.centre == "farm" else _PLAIN_SHARES
        )
        shares = shares | _CORRECTING_SHARES if corrects else shares
        if corrects and locates and waits:
            shares = shares | {"census": _FIRST_CENSUS_SHARE}
        costs = {kind: int(spendable * share) * bool(used.get(kind, True)) for kind, share in shares.items()}
        costs["gradient"] = spendable - sum(costs.values())
        rounds, others = task.strategy.rounds, 2 + histograms + calibrates + corrects
        gradient_rounds = max(rounds - others, (rounds + 1) // 2)
        if (
            spendable
            and costs["gradient"] < _LEAST_GRADIENT_COST * gradient_rounds * task.strategy.local_steps
        ):
            raise ByreError(f"{task.name}, strategy.rounds: the budget can't be split so finely; use fewer.")
        return cls(costs, spendable, calibrates, gradient_rounds, others + gradient_rounds - rounds)

    def samples(self, nodes: list[str], fraction: float, rng: np.random.Generator) -> list[list[str]]:
        """Who is asked in each gradient round."""
        return take_turns(nodes, fraction, self.gradient_rounds, rng)
