"""The study's data: a quarter held out, and the rest dealt to clients."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from byre.errors import ByreError
from byre.spectra.compiler import CompiledSpectra
from byre.spectra.table import OtherGrid, Spectra, load_spectra, prepared
from byre.task import compile_task, load_task
from byre.task.fields import DAY_MS
from byre_emulation.spectra.synthetic import synthetic_spectra
from byre_emulation.studies.runner import Setup

_EXAMPLES = ("milk-nir", "milk-mir")
_FEW = 10
# The deviations of made-up instruments. An offset and a tilt are in a typical point's own deviations.
_GAIN, _OFFSET, _TILT = 0.1, 0.5, 0.25
_QUICK = ("spectrum.max_pcs=16", "model.max_components=12", "model.folds=3")


@dataclass(frozen=True)
class DataSet:
    name: str
    path: Path | None  # None for synthetic spectra
    task: str
    overrides: tuple[str, ...]

    def compiled(self, *settings: str) -> CompiledSpectra:
        compiled = compile_task(load_task(self.task, [*self.overrides, *settings]), self.task)
        if not isinstance(compiled, CompiledSpectra):
            raise ByreError(f"{self.task} is not a task for spectra; give one such as milk-nir.")
        return compiled

    def deal(self, clients: int, uneven: bool = False) -> tuple[Spectra, Spectra]:
        """Training and test spectra. A cow, or with no cows a day, is never split."""
        compiled = self.compiled()
        spectra = (
            load_spectra(compiled, self.path, farms=False)
            if self.path
            else synthetic_spectra(compiled, 400, 5)
        )
        groups = _groups(compiled, spectra)
        held = groups % 4 == 0
        turns = np.unique(groups[~held], return_inverse=True)[1]
        if turns.max(initial=0) + 1 < clients:
            raise ByreError(f"{spectra.source} has too few cows or days for {clients} clients; give more.")
        owners = turns % clients
        if uneven:  # sizes of 1 to 5, as the paper's clients have 50 to 250 samples
            shares = np.repeat(np.arange(clients), np.arange(1, clients + 1))
            owners = shares[turns * len(shares) // (turns.max() + 1)]
        training = replace(spectra[~held], nodes=pd.Categorical([f"client-{i + 1:02}" for i in owners]))
        return training[np.argsort(owners, kind="stable")], spectra[held]

    def on_instruments(self, seed: int) -> tuple[Spectra, Spectra]:
        """Five clients, the last with ten samples. Each has a made-up offset, gain and tilt of its own.

        Every held-out sample is in the test once for each client, as that one's instrument would show it.
        """
        compiled, (training, test), rng = self.compiled(), self.deal(5), np.random.default_rng(seed)
        last = np.flatnonzero(training.nodes.codes == 4)
        training = training[np.setdiff1d(np.arange(len(training)), rng.permutation(last)[_FEW:])]
        owners = training.nodes.categories.repeat(len(test))
        test = replace(test[np.tile(np.arange(len(test)), 5)], nodes=pd.Categorical(owners))
        settings, spread = compiled.task.spectrum, prepared(compiled, training.raw).std(axis=0).mean()
        gains, offsets, tilts = rng.normal(0, (_GAIN, _OFFSET * spread, _TILT * spread), (5, 3)).T[..., None]
        baselines = offsets + tilts * np.linspace(-1, 1, training.raw.shape[1])

        def shown(part: Spectra) -> Spectra:
            own = part.nodes.codes
            points = (prepared(compiled, part.raw) * (1 + gains[own]) + baselines[own]).clip(*settings.range)
            return replace(part, raw=(10**-points if settings.to_absorbance else points).astype(np.float32))

        return shown(training), shown(test)


def data_sets(setup: Setup) -> list[DataSet]:
    overrides = (*(_QUICK if setup.quick else ()), *setup.overrides)
    paths = list(
        setup.find("milk/milk_nir.csv", "milk/milk_mir.csv", "milk_nir.csv", "milk_mir.csv").values()
    )
    if not paths:
        return [DataSet("synthetic", None, setup.task or _EXAMPLES[0], overrides)]
    found = [DataSet(path.stem, path, setup.task or _task_for(path), overrides) for path in paths]
    return found[:1] if setup.quick else found


def _task_for(path: Path) -> str:
    for task in _EXAMPLES:
        try:
            load_spectra(compile_task(load_task(task)), path, farms=False)
        except OtherGrid:
            continue
        return task
    raise ByreError(f"{path} is not on the grid of {' or '.join(_EXAMPLES)}; describe it with --task FILE.")


def _groups(compiled: CompiledSpectra, spectra: Spectra) -> np.ndarray:
    """Each spectrum's group, numbered in sorted order."""
    names = pd.Series(np.asarray(spectra.subjects))
    numbers = pd.to_numeric(names, errors="coerce")
    if compiled.task.table.subject:
        keys = names if numbers.isna().any() else numbers
    else:
        keys = pd.Series(spectra.times_ms // DAY_MS if spectra.times_ms.any() else spectra.rows)
    return pd.factorize(keys, sort=True)[0]
