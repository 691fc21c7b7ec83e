"""How a run does on spectra that it has not seen. This uses raw data, which no protection covers."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold

from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.spectra.compiler import CompiledSpectra
from byre.spectra.table import Spectra, prepared
from byre_emulation.fleet.family import Progress
from byre_emulation.spectra.scoring import score

Matrix = NDArray[np.float64]
_MOST_ALONE = 20  # the most nodes whose lone models are tested on spectra from no known farm


def evaluate(
    run: Run[CompiledSpectra], test: Spectra, earlier: Spectra, progress: Progress
) -> dict[str, Any]:
    compiled = run.compiled
    if np.sum(~np.isnan(test.labels), axis=0).max() < 2:
        raise ByreError(f"{test.source}: fewer than two held-out spectra have a label; hold out more.")
    scores = score(run, test, progress)
    progress("Comparing", 0, 1)
    chosen = [target["components"] for target in trained_outcome(run).memory["targets"].values()]
    equal = chosen if compiled.task.model.kind == "pls" and not compiled.budget else None
    own = own_pls(compiled, earlier, test)
    rows = [
        {"method": "Byre", **figures(compiled, test, scores.values)},
        {"method": "Pooled PLS", **figures(compiled, test, pooled_pls(compiled, earlier, test, equal))},
        {"method": "Each node alone", **alone(compiled, earlier, test, own)},
    ]
    nodes, shared = [], scores.values
    if not np.isnan(own).all():
        shared = score(run, test, progress, corrected=False).values
        for name in np.intersect1d(np.asarray(test.nodes), np.asarray(earlier.nodes)).tolist():
            its = np.asarray(test.nodes == name)
            ways = {"byre": scores.values, "uncorrected": shared, "alone": own}
            found = {way: figures(compiled, test[its], values[its]) for way, values in ways.items()}
            nodes.append({"node": name, "trained_on": int(np.sum(earlier.nodes == name)), **found})
    about = (
        f"On {len(test):,} held-out spectra, of which {scores.unusual.sum():,} were unusual. Pooled "
        f"PLS is scikit-learn's{', with the same components' if equal else ''}; it needs all the data in "
        "one place. Alone, each node fits its own PLS, and "
        + ("scores its own held-out spectra." if nodes else "the figures are their mean.")
    )
    ours = {key: value for key, value in rows[0].items() if key != "method"}
    return {
        "about": about,
        "spectra": len(test),
        "unusual": int(scores.unusual.sum()),
        **ours,
        "results": rows,
        "uncorrected": figures(compiled, test, shared),
        "nodes": nodes,
    }


def figures(compiled: CompiledSpectra, test: Spectra, predicted: Matrix) -> dict[str, float | None]:
    found: dict[str, float | None] = {}
    for name, truth, values in zip(compiled.task.targets, test.labels.T, predicted.T, strict=True):
        known = ~np.isnan(truth + values)
        enough = known.sum() > 1
        found[f"r2_{name}"] = float(r2_score(truth[known], values[known])) if enough else None
        found[f"rmse_{name}"] = float(np.sqrt(np.mean((truth - values)[known] ** 2))) if enough else None
    return found | {"r2": _mean([found[f"r2_{name}"] for name in compiled.task.targets])}


def alone(
    compiled: CompiledSpectra, training: Spectra, test: Spectra, own: Matrix
) -> dict[str, float | None]:
    """From `own_pls`. Only if no test spectrum is a known node's is each node tested on them all."""
    if not np.isnan(own).all():
        return figures(compiled, test, own)
    nodes = [part for _, part in training.by_node()][:_MOST_ALONE]
    rows = [figures(compiled, test, pooled_pls(compiled, part, test)) for part in nodes]
    return {key: _mean([row[key] for row in rows]) for key in rows[0]}


def own_pls(compiled: CompiledSpectra, training: Spectra, test: Spectra) -> Matrix:
    """Each spectrum's prediction by its own node's PLS, or NaN if that node can fit none."""
    predicted = np.full(test.labels.shape, np.nan)
    for name, own in training.by_node():
        if (its := np.asarray(test.nodes == name)).any():
            predicted[its] = pooled_pls(compiled, own, test[its])
    return predicted


def pooled_pls(
    compiled: CompiledSpectra, training: Spectra, test: Spectra, components: list[int] | None = None
) -> Matrix:
    """scikit-learn's predictions. With no `components`, they are cross-validated by animal."""
    inputs, unseen = prepared(compiled, training.raw), prepared(compiled, test.raw)
    predicted = np.full(test.labels.shape, np.nan)
    for i, labels in enumerate(training.labels.T):
        known = ~np.isnan(labels)
        if known.sum() >= compiled.task.model.folds + 1 and np.ptp(labels[known]):
            x, y, animals = inputs[known], labels[known], training.series()[known]
            count = components[i] if components else choose_components(compiled, x, y, animals)
            predicted[:, i] = _fit(compiled, x, y, count).predict(unseen).ravel()
    return predicted


def choose_components(compiled: CompiledSpectra, x: Matrix, y: Matrix, animals: NDArray[Any]) -> int:
    settings = compiled.task.model
    groups = animals if len(set(animals)) >= settings.folds else np.arange(len(y))
    splits = list(GroupKFold(settings.folds).split(x, y, groups))
    most = max(1, min(settings.max_components, x.shape[1], *(len(inside) - 1 for inside, _ in splits)))
    errors = np.zeros(most)
    for inside, outside in splits:
        fit = _fit(compiled, x[inside], y[inside], most)
        parts = fit.transform(x[outside]) * fit.y_loadings_.ravel()
        scale = np.std(y[inside], ddof=1) if compiled.task.spectrum.scale else 1
        errors += np.sum(
            (scale * np.cumsum(parts, axis=1) + y[inside].mean() - y[outside, None]) ** 2, axis=0
        )
    return int(np.argmin(errors)) + 1


def _fit(compiled: CompiledSpectra, x: Matrix, y: Matrix, components: int) -> PLSRegression:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "[yY] residual is constant")
        return PLSRegression(max(1, components), scale=compiled.task.spectrum.scale).fit(x, y)


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
