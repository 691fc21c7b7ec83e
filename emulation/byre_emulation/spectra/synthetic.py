"""Synthetic spectra, for benchmarks, tests and a study with no data. They say nothing of real milk."""

import numpy as np
import pandas as pd

from byre.spectra.compiler import CompiledSpectra
from byre.spectra.table import Spectra

_COWS_A_FARM = 8


def synthetic_spectra(compiled: CompiledSpectra, count: int, farms: int = 1, seed: int = 0) -> Spectra:
    """Each target absorbs in three bands. Scatter, two other absorbers and noise hide them."""
    task, rng = compiled.task, np.random.default_rng(seed)
    targets, (low, high) = len(task.targets), task.spectrum.range
    positions = np.linspace(0, 1, int(compiled.kept.sum()))
    centres = np.random.default_rng(0).random((targets + 2, 3, 1))  # the same milk for every seed
    shapes = np.exp(-(((positions - centres) / 0.06) ** 2)).sum(axis=1)
    cows = np.arange(count) % (farms * _COWS_A_FARM)
    amounts = 0.7 * rng.normal(size=(count, targets + 2)) + 0.7 * rng.normal(size=(count, targets + 2))[cows]
    scatter = rng.normal(size=(count, 1)) * (1 - positions / 2)
    points = 0.004 * amounts @ shapes + 0.02 * scatter + rng.normal(0, 0.001, (count, len(positions)))
    points = low + (high - low) * (0.5 + points)
    ranges = np.array([target.range for target in task.targets.values()])
    labels = ranges[:, 0] + np.ptp(ranges, axis=1) * (0.4 + 0.05 * amounts[:, :targets])
    spectra = Spectra(
        "synthetic spectra",
        np.arange(count),
        pd.Categorical([f"farm-{cow % farms + 1}" for cow in cows]),
        pd.Categorical([str(cow + 1) for cow in cows]),
        np.datetime64("2026-03-01", "ms").astype(np.int64) + 60_000 * np.arange(count),
        (10**-points if task.spectrum.to_absorbance else points).astype(np.float32),
        labels.round(2),
        np.full(count, ""),
    )
    return spectra[np.argsort(spectra.nodes.codes, kind="stable")]
