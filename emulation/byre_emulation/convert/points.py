"""Gives a user's model the points of a spectrum in the order that it was fitted on."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from byre.coordinator.phases import Vector
from byre.errors import ByreError
from byre.spectra.compiler import CompiledSpectra
from byre.spectra.table import load_spectra, positions, prepared
from byre.tables import read_header
from byre.task.rows import table_format

_log = logging.getLogger(__name__)

Order = NDArray[np.intp]  # for each of a model's inputs, its place among the task's points
_CLEARLY = 2  # the right order must miss by this many times less than any other


def predictor(
    compiled: CompiledSpectra, model: Any, data: Path, points: Vector
) -> Callable[[Vector], Vector]:
    """From spectra in the task's order to a column for each target. `points` are those in `data`."""
    names = list(compiled.channels)
    if isinstance(model, Mapping) and set(model) != set(names):
        raise ByreError(f"The models are for {', '.join(model)}; give one for each of {', '.join(names)}.")
    try:
        labelled = load_spectra(compiled, data, farms=False)
        known, labels = prepared(compiled, labelled.raw), labelled.labels
    except ByreError:  # the table need have no laboratory values
        known, labels = points[:1], np.full((1, len(names)), np.nan)
    models = [model[name] for name in names] if isinstance(model, Mapping) else [model]
    orders = []
    for each, own in zip(models, np.hsplit(labels, len(models)), strict=True):
        _check(compiled, each, points, own.shape[1])
        order = _named_order(compiled, each)
        orders.append(_likely_order(compiled, each, data, points, known, own) if order is None else order)

    def predict(spectra: Vector) -> Vector:
        return np.hstack(
            [_apply(each, spectra[:, order]) for each, order in zip(models, orders, strict=True)]
        )

    for name, truth, values in zip(names, labels.T, predict(known).T, strict=True):
        if (has := ~np.isnan(truth)).sum() > 2 and (r2 := r2_score(truth[has], values[has])) < 0:
            _log.warning(
                "On %s the model's R2 for %s is %.2f; check the order of its outputs.", data, name, r2
            )
    return predict


def _check(compiled: CompiledSpectra, model: Any, points: Vector, outputs: int) -> None:
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise ByreError("The model is not fitted; call its `fit` first.") from None
    except TypeError:
        raise ByreError(f"A {type(model).__name__} is no scikit-learn model; give a fitted one.") from None
    if not hasattr(model, "predict"):
        raise ByreError("The model has no `predict`; give a regression, or a search with refit=True.")
    if (inputs := getattr(model, "n_features_in_", points.shape[1])) != points.shape[1]:
        raise ByreError(
            f"The model takes {inputs} points, and {compiled.task.name} keeps {points.shape[1]}; "
            "make [spectrum] match what it was fitted on."
        )
    if (given := _apply(model, points[:2]).shape[1]) != outputs:
        wanted = ", ".join(compiled.channels) if outputs > 1 else "one"
        raise ByreError(f"The model gives {given} values; the task needs {wanted}.")


def _apply(model: Any, inputs: Vector) -> Vector:
    columns = getattr(model, "feature_names_in_", None)
    given = inputs if columns is None else pd.DataFrame(inputs, columns=columns)
    return np.asarray(model.predict(given), np.float64).reshape(len(inputs), -1)


def _places(compiled: CompiledSpectra, names: list[str]) -> Order | None:
    """The kept point that each name of a wavelength stands for. None unless they are all there, once."""
    grid = compiled.grid
    found = np.array([position for _, position in positions(names)])
    nearest = np.abs(found[:, None] - grid).argmin(axis=1)
    close = np.abs(found - grid[nearest]) <= np.abs(np.gradient(grid))[nearest] / 2
    places = (np.cumsum(compiled.kept) - 1)[nearest[close & compiled.kept[nearest]]]
    return places if sorted(places) == list(range(compiled.kept.sum())) else None


def _named_order(compiled: CompiledSpectra, model: Any) -> Order | None:
    """None if the model's columns were not named by wavelength."""
    names = list(getattr(model, "feature_names_in_", ()))
    found = [position for _, position in positions(names)]
    if (places := _places(compiled, names)) is not None:
        return places
    if len(found) == len(names) > 0 and min(found) > 1:  # x0, x1 and so on are only numbered
        raise ByreError(
            f"The model was fitted on wavelengths from {names[0]} to {names[-1]}, which are not those of "
            f"{compiled.task.name}; make [spectrum] match them."
        )
    return None


def _likely_order(
    compiled: CompiledSpectra, model: Any, data: Path, points: Vector, known: Vector, labels: Vector
) -> Order:
    """The table's, the task's, or its reverse: by the laboratory values, or else by the model's own mean."""
    forward = np.arange(points.shape[1])
    in_file = _places(compiled, read_header(data, table_format(compiled.task.table)))
    orders = list(np.unique([forward, forward[::-1], forward if in_file is None else in_file], axis=0))
    evidence = []
    if (has := ~np.isnan(labels).any(axis=1)).sum() > 2:
        # An offset is left out, as the table may be another instrument's.
        spread = labels[has].std(axis=0).clip(1e-12)
        errors = [(_apply(model, known[has][:, order]) - labels[has]) / spread for order in orders]
        evidence.append([error.var(axis=0).mean() for error in errors])
    first = getattr(model, "best_estimator_", model)
    while isinstance(first, Pipeline):
        first = first[0]
    for name in ("mean_", "_x_mean"):
        if np.shape(mean := np.asarray(getattr(first, name, ()))) == forward.shape:
            evidence.append([np.linalg.norm(points.mean(axis=0)[order] - mean) for order in orders])
    for misses in evidence:
        if _CLEARLY * min(misses) < sorted(misses)[1]:
            return orders[int(np.argmin(misses))]
    if in_file is None or (in_file == forward).all():
        return forward
    raise ByreError(
        f"{data} has its wavelengths in another order than the task, and nothing shows which the model "
        "takes; fit it on a DataFrame with wavelengths as its columns, or add laboratory values to the table."
    )
