"""NNPLS (Vimalajeewa and others): a network whose units start as PLS components."""

import struct
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from byre.coordinator.phases import Release, Reply, Steps, Vector
from byre.coordinator.replies import unpack_sums
from byre.errors import ByreError
from byre.spectra import basis as bases
from byre.spectra.compiler import MAX_HIDDEN, PAPERS_PCA_ERROR, CompiledSpectra
from byre.spectra.federation import measure_space
from byre.spectra.fitting import Fitting
from byre.spectra.noisy import fit_noisily
from byre.spectra.pls import Choice
from byre.spectra.reduced import fit_reduced, label_row
from byre.spectra.rows import Network, pack_model
from byre_node.spectra import trainer
from byre_node.spectra.kernels import WORD
from byre_node.spectra.network import ONE

_NETWORK_SHARE = 0.15  # of the privacy budget
_LARGEST_CLIP = 8


class Nnpls(Fitting):
    """A subclass says how one round moves `networks`."""

    kind = "nnpls"

    @classmethod
    def check(cls, compiled: CompiledSpectra) -> None:
        super().check(compiled)
        task = compiled.task
        if compiled.budget and task.strategy.blend:
            raise ByreError(f"{task.name}: noise can't cover a node's own PLS; use --set strategy.blend=0.")
        if max(task.components(name) or 0 for name in task.targets) > MAX_HIDDEN:
            raise ByreError(f"{task.name}, model.components: NNPLS has {MAX_HIDDEN} at most; give fewer.")

    @abstractmethod
    def round(self, number: int) -> Steps[None]: ...

    def fit(self) -> Steps[tuple[bytes, list[Choice]]]:
        fleet, rounds, self._cost = self.fleet, self.task.strategy.rounds, 1
        if budget := self.compiled.budget:
            basis, starts = yield from fit_noisily(
                fleet, round((budget - fleet.spent) * (1 - _NETWORK_SHARE))
            )
            labels = [label_row(i, start.mean, start.deviation) for i, start in enumerate(starts)]
            yield from fleet.project(basis.rows() + labels)
            self._cost, threshold = (budget - fleet.spent) // (rounds * len(starts)), bases.USUAL_THRESHOLD
        else:
            space = yield from measure_space(fleet, self.task.spectrum.scale)
            error = self.task.spectrum.pca_error or PAPERS_PCA_ERROR
            basis = yield from bases.principal_components(fleet, space, error)
            starts = yield from fit_reduced(fleet, basis, MAX_HIDDEN)
            threshold = yield from bases.threshold(fleet, len(basis))
        self._variances = np.rint(basis.variances / basis.variances.max() * WORD).clip(1).astype("<u4")
        self.networks: list[Network] = [start.network() for start in starts]
        self.memory["pcs"] = len(basis)
        for number in range(rounds):
            fleet.next_round()
            yield from self.round(number)
        return pack_model(self.compiled.id, basis.rows(), threshold, self.networks), [
            s.choice for s in starts
        ]

    def request(self, target: int, size: int = 0) -> tuple[Release, bytes]:
        """What asks a node for an update, and what it must hold first. It resamples up to `size`."""
        settings, network, noisy = self.task.strategy, self.networks[target], self.compiled.budget
        arguments = struct.pack(
            trainer.UPDATE_FORMAT,
            network.inputs + target,
            settings.local_steps,
            round(settings.blend * 256),
            round(settings.learning_rate * ONE * 256),
            round((self.task.privacy.clip if noisy else _LARGEST_CLIP) * ONE),
            min(size, 16384) if settings.resample and not noisy else 0,
            settings.top_k or 0,
        )
        return Release(trainer.UPDATE, self._cost, 0, arguments), network.pack() + self._variances.tobytes()

    def update_in(self, reply: Reply, target: int) -> tuple[int, Vector] | None:
        """A node's count of samples and its change to the weights, or None if the reply is unsound."""
        try:
            change = unpack_sums(reply.body[4:], len(self.networks[target].weights))
        except ValueError:
            return None
        return int.from_bytes(reply.body[:4], "little"), change

    def move(self, target: int, change: Vector) -> None:
        self.networks[target] = replace(self.networks[target], weights=self.networks[target].weights + change)
