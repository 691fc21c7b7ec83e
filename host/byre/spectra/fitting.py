"""What every strategy for spectra does before and after its own work."""

import struct
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from byre.coordinator.phases import NEWCOMER, Outcome, Standing, Steps
from byre.errors import ByreError
from byre.spectra.compiler import CompiledSpectra
from byre.spectra.federation import Abandoned, Federation
from byre.spectra.pls import Choice
from byre_node.spectra.masking import LEAST_MEMBERS
from byre_node.spectra.task import TOP_VALUE


class Fitting(ABC):
    kind: ClassVar[str]  # of model that it trains

    def __init__(self, compiled: CompiledSpectra, plan: dict[str, Any], previous: Outcome | None) -> None:
        self.compiled, self.task, self.plan, self._previous = compiled, compiled.task, plan, previous
        self.fleet = Federation(compiled)
        self.memory: dict[str, Any] = {}

    @classmethod
    def check(cls, compiled: CompiledSpectra) -> None:
        task = compiled.task
        if task.model.kind != cls.kind:
            raise ByreError(
                f"{task.name}: strategy {task.strategy.name!r} needs model.kind {cls.kind!r}; change one."
            )

    @abstractmethod
    def fit(self) -> Steps[tuple[bytes, list[Choice]]]:
        """The model as nodes hold it, and each target's components."""

    def campaign(self) -> Steps[Outcome]:
        previous, nodes = self._previous or Outcome(), self.plan["nodes"]
        if not self.plan["train"]:
            yield from self.fleet.adopt(nodes, previous.vector(NEWCOMER)[0])
            return previous.model_copy(deep=True)
        stamps = previous.memory.get("stamps", {})
        try:
            yield from self.fleet.join(nodes)
            self._check_change(stamps)
            stamps = self.fleet.stamps
            model, choices = yield from self._fit_or_abandon()
        except Abandoned as reason:
            memory = previous.memory | {"stamps": stamps}
            return previous.model_copy(update={"waiting": str(reason), "memory": memory}, deep=True)
        yield from self.fleet.adopt(nodes, model)
        targets = {}
        for (name, target), choice in zip(self.task.targets.items(), choices, strict=True):
            unit = (target.range[1] - target.range[0]) / TOP_VALUE
            targets[name] = {"components": choice.components, "rmsecv": [unit * e for e in choice.errors]}
        memory = self.memory | {"ready": True, "stamps": stamps, "targets": targets, "bytes": len(model)}
        return Outcome(nodes=dict.fromkeys(self.fleet.members, Standing(cluster=0)), memory=memory)

    def _fit_or_abandon(self) -> Steps[tuple[bytes, list[Choice]]]:
        """Sums may be masked, so a false one shows only when the arithmetic fails."""
        try:
            return (yield from self.fit())
        except (ArithmeticError, ValueError, struct.error) as error:
            raise Abandoned(f"a new fit, as the nodes' sums in this one are impossible ({error})") from error

    def _check_change(self, before: dict[str, int]) -> None:
        """A fold's total, less the last fit's, is the sum of its new samples, so those must be a crowd.

        A fit sums the spectra, their squares, and their products with each label. So there must be more new
        spectra than those sums could be solved for, and they must come from several nodes.
        """
        fleet, least = self.fleet, len(self.task.targets) + 3
        retries = before == fleet.stamps and not (self._previous and self._previous.memory.get("ready"))
        if self.compiled.protection != "masking" or retries:
            return
        folds = list(zip(*fleet.new.values(), strict=True))
        samples, nodes = min(map(sum, folds)), min(len(fold) - fold.count(0) for fold in folds)
        if samples < least or nodes < LEAST_MEMBERS:
            raise Abandoned(
                f"{least} new spectra with every laboratory value in each of its {len(folds)} folds, from "
                f"{LEAST_MEMBERS} nodes or more; the poorest fold has {samples}, from {nodes}"
            )
