"""NNPLS, with the weights passed from node to node."""

import numpy as np

from byre.coordinator.phases import Steps
from byre.errors import ByreError
from byre.spectra.compiler import CompiledSpectra
from byre.spectra.nnpls import Nnpls


class Strategy(Nnpls):
    @classmethod
    def check(cls, compiled: CompiledSpectra) -> None:
        super().check(compiled)
        if compiled.task.privacy.masking:
            raise ByreError(
                f"{compiled.task.name}: a sequential update is one node's, so no mask can hide it; use the "
                "parallel strategy, or --set privacy.masking=false."
            )

    def round(self, number: int) -> Steps[None]:
        """A node that misses its deadline is passed over, and asked again once it is heard from."""
        fleet, sizes = self.fleet, [0] * len(self.networks)
        for node in np.random.default_rng([self.plan["seed"], number]).permutation(fleet.members).tolist():
            for target, size in enumerate(sizes):
                release, content = self.request(target, size)
                replies = yield from fleet.ask("update", {node: release}, content, quorum=0)
                if node in replies and (update := self.update_in(replies[node], target)):
                    sizes[target] = update[0]
                    self.move(target, update[1])
        fleet.spent += release.cost * len(sizes) * (len(fleet.members) > 1)  # which each member has paid
        fleet.notes["spent"] = fleet.spent
