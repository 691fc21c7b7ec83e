"""The study's jobs. Byre's own methods run on MicroPython nodes; the paper's baselines run in NumPy."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from byre.errors import ByreError
from byre.report.facts import gather
from byre.report.trained import trained_outcome
from byre.spectra.compiler import PAPERS_PCA_ERROR, CompiledSpectra
from byre.spectra.table import Spectra, prepared
from byre.system.scratch import scratch_folder
from byre_emulation.fleet import job
from byre_emulation.fleet.fleet import Options
from byre_emulation.spectra.evaluation import Matrix, alone, evaluate, figures, own_pls, pooled_pls
from byre_emulation.spectra.scoring import score
from byre_emulation.studies.milk import linear
from byre_emulation.studies.milk.dealing import DataSet

Result = dict[str, Any]
Regressor = Callable[[Matrix, Matrix, np.ndarray], Callable[[Matrix], Matrix]]  # inputs, labels, clients


def _quiet(*_: object) -> None:
    pass


def fleet(data: DataSet, settings: tuple[str, ...], clients: int, uneven: bool, seed: int) -> Result:
    """The held-out cows are no client's, so this measures the shared model."""
    compiled, (spectra, test) = data.compiled("model.correct=false", *settings), data.deal(clients, uneven)
    options = Options(seed=seed)
    with scratch_folder("study") as scratch:
        run = job.prepare(compiled, spectra, scratch, options, False)
        job.train(run, spectra, options, _quiet)
        facts = gather(run)
        if not facts["ready"]:
            return {"skipped": f"it waits for {facts['waiting']}"}
        targets = trained_outcome(run).memory["targets"]
        result = _both(compiled, spectra, test, lambda part: score(run, part, _quiet).values)
    kilobytes = facts["bytes"]["uplink_per_round"] * facts["rounds"] / 1000
    components = {f"components_{name}": target["components"] for name, target in targets.items()}
    return result | components | {"uplink_kb": kilobytes, "protection": facts["protection"]}


def instruments(data: DataSet, settings: tuple[str, ...], seed: int) -> Result:
    compiled, (spectra, test), options = (
        data.compiled(*settings),
        data.on_instruments(seed),
        Options(seed=seed),
    )
    with scratch_folder("study") as scratch:
        run = job.prepare(compiled, spectra, scratch, options, False)
        job.train(run, spectra, options, _quiet)
        return {"nodes": evaluate(run, test, spectra, _quiet)["nodes"] if gather(run)["ready"] else []}


def baselines(data: DataSet, clients: int = 5, uneven: bool = False) -> dict[str, Result]:
    compiled, (spectra, test) = data.compiled(), data.deal(clients, uneven)
    methods = {"least squares": linear.least_squares, "fedavg": linear.fedavg, "fsvrg": linear.fsvrg}
    return {name: _on_components(compiled, spectra, test, method) for name, method in methods.items()} | {
        "pls": _both(compiled, spectra, test, lambda part: pooled_pls(compiled, spectra, part)),
        "alone": alone(compiled, spectra, test, own_pls(compiled, spectra, test)),
    }


def cnn(data: DataSet, quick: bool) -> dict[str, Result]:
    ways = ("central", "parallel", "sequential")
    if importlib.util.find_spec("torch") is None:
        return {way: {"skipped": "it needs PyTorch: pip install 'byre[gateway]'"} for way in ways}
    from byre_emulation.studies.milk.cnn import regressor

    compiled, (spectra, test) = data.compiled(), data.deal(5)
    return {
        way: _on_components(compiled, spectra, test, regressor(way, 40 if quick else 600)) for way in ways
    }


def _both(
    compiled: CompiledSpectra, spectra: Spectra, test: Spectra, predict: Callable[[Spectra], Matrix]
) -> Result:
    fitted = {f"training_{key}": value for key, value in figures(compiled, spectra, predict(spectra)).items()}
    return figures(compiled, test, predict(test)) | fitted


def _on_components(compiled: CompiledSpectra, spectra: Spectra, test: Spectra, method: Regressor) -> Result:
    """As in the paper, the inputs are pooled principal components. Here each has unit variance."""
    points = prepared(compiled, spectra.raw)
    centre = points.mean(axis=0)
    _, singular, axes = np.linalg.svd(points - centre, full_matrices=False)
    left = np.sqrt(np.cumsum(singular[::-1] ** 2)[::-1] / points.size)
    count = min(int(np.sum(left > PAPERS_PCA_ERROR)), compiled.task.spectrum.max_pcs)
    if not count:
        raise ByreError(f"{spectra.source}: the spectra hardly differ; check the table.")
    basis = axes[:count].T / singular[:count] * np.sqrt(len(points))
    models = []
    for labels in spectra.labels.T:
        known = ~np.isnan(labels)
        mean, deviation = labels[known].mean(), labels[known].std() or 1
        inputs, clients = ((points - centre) @ basis)[known], spectra.nodes.codes[known]
        models.append((method(inputs, (labels[known] - mean) / deviation, clients), mean, deviation))

    def predict(part: Spectra) -> Matrix:
        inputs = (prepared(compiled, part.raw) - centre) @ basis
        return np.transpose([mean + deviation * model(inputs) for model, mean, deviation in models])

    return _both(compiled, spectra, test, predict)
