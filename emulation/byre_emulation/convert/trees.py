"""Distil any fitted classifier into a node's trees: their leaves are fitted to its probabilities."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from byre.coordinator.phases import CONSENSUS, NEWCOMER, Outcome, Vector
from byre.errors import ByreError
from byre.system.scratch import scratch_folder
from byre.task import compile_task, load_task
from byre.task.rows import YES_NO
from byre.windowed import Compiled
from byre.windowed.learning.memory import Memory
from byre.windowed.learning.optimiser import reached_leaves
from byre.windowed.learning.scaling import LEAF_STEP, Head, Scaling
from byre.windowed.readings import Readings, load_readings
from byre.windowed.task.forest import LEVELS_PER_SCALE
from byre_emulation.convert.conversion import Conversion
from byre_emulation.windowed.scoring import Scores, score
from byre_node.kernels.numbers import PARAMETER_ZERO
from byre_node.kernels.readings import TOP

_MOST_WINDOWS = 20_000
_CHECKED = 5  # one window in this many is left out of the fit, to measure agreement
_RIDGE = 0.05


class Classifier(Protocol):
    """If it has `predict_proba`, that is used."""

    classes_: Any

    def predict(self, inputs: Any, /) -> Any: ...


def distil(
    classifier: Classifier, inputs: Any, task: str | Path, data: str | Path, overrides: Iterable[str] = ()
) -> Conversion:
    """`inputs` is what the classifier takes, with a row for each data row of the table `data`.

    The trees learn to say, of the window that ends at a row, what the classifier says of that row.
    """
    compiled = compile_task(load_task(task, overrides), str(task))
    if compiled.task.model.kind != "trees":
        raise ByreError(f'{task}: only trees can be distilled into; add the override "model.kind=trees".')
    readings = load_readings(compiled, Path(data), labelled=False)
    if not readings.rows.max() < inputs.shape[0]:
        raise ByreError(f"There are {inputs.shape[0]:,} inputs, and {data} has more rows; give one for each.")
    taught = _probabilities(compiled, classifier, inputs)
    blank = _convert(
        compiled, Scaling.declared(compiled), np.zeros(compiled.parameters), Head.blank(compiled).bias
    )
    windows = _score(blank, readings)
    if len(windows.at) < 4 * _CHECKED:
        raise ByreError(f"{data} has {len(windows.at)} windows; give {4 * _CHECKED} or more.")
    taught = taught[readings.rows[windows.at]]
    checked = np.arange(len(taught)) % _CHECKED == 0
    fitted = np.flatnonzero(~checked)[:: 1 + len(taught) // _MOST_WINDOWS]

    features, present = windows.features[fitted].astype(float), windows.features[fitted] <= TOP
    scaling = _scaling(compiled, features, present)
    levels = np.where(present, 64 + LEVELS_PER_SCALE * (features - scaling.centre) / scaling.scale, 64)
    design = reached_leaves(compiled, levels.clip(0, 127).astype(np.int64), present)
    result = _convert(compiled, scaling, *_fit(design, taught[fitted]))
    ours = _score(result, readings)
    classes = ours.probabilities >= 0.5 if compiled.task.classes == 2 else ours.classes
    agreement = float(np.mean((classes == taught.argmax(axis=1))[checked]))
    return replace(result, agreement={compiled.task.target_name: agreement})


def _probabilities(compiled: Compiled, classifier: Classifier, inputs: Any) -> Vector:
    """In the order of the task's classes."""
    names = compiled.task.target.classes
    places = {name.casefold(): i for i, name in enumerate(names)} if names else YES_NO
    if not hasattr(classifier, "classes_"):
        raise ByreError("The classifier has no classes; call its `fit` first.")
    if hasattr(classifier, "predict_proba"):
        theirs = classifier.predict_proba(inputs)
    else:
        theirs = np.equal.outer(np.asarray(classifier.predict(inputs)), np.asarray(classifier.classes_))
    ours = np.zeros((len(theirs), compiled.task.classes))
    for label, column in zip(classifier.classes_, np.transpose(theirs), strict=True):
        word = f"{label:g}" if isinstance(label, float) else str(label).casefold()
        if word not in places:
            raise ByreError(f"The classifier's class {word!r} is not one of {', '.join(places)}; rename it.")
        ours[:, places[word]] += column
    return ours


def _scaling(compiled: Compiled, features: Vector, present: NDArray[np.bool_]) -> Scaling:
    scaling = Scaling.declared(compiled)
    for i, (column, known) in enumerate(zip(features.T, present.T, strict=True)):
        if known.any():
            low, scaling.centre[i], high = np.quantile(column[known], [0.16, 0.5, 0.84])
            scaling.scale[i] = (high - low) / 2 or column[known].std()
    return scaling.rounded()


def _fit(design: sparse.csr_array, taught: Vector) -> tuple[Vector, Vector]:
    """The leaves by output, and the biases, that minimise cross-entropy. Two classes share one output."""
    outputs = 1 if taught.shape[1] == 2 else taught.shape[1]

    def loss(flat: Vector) -> tuple[float, Vector]:
        leaves, bias = flat[:-outputs].reshape(outputs, -1), flat[-outputs:]
        logits = np.pad(design @ leaves.T + bias, ((0, 0), (taught.shape[1] - outputs, 0)))
        logs = special.log_softmax(logits, axis=1)
        residuals = (np.exp(logs) - taught)[:, -outputs:]
        gradient = np.r_[(residuals.T @ design + _RIDGE * leaves).ravel(), residuals.sum(axis=0)]
        return _RIDGE / 2 * np.sum(leaves**2) - np.sum(taught * logs), gradient

    count, most = outputs * design.shape[1], 127 * LEAF_STEP
    bounds = [(-most, most)] * count + [(-8, 8)] * outputs
    flat = optimize.minimize(
        loss, np.zeros(count + outputs), jac=True, bounds=bounds, options={"maxiter": 200}
    ).x
    return flat[:count], flat[count:]


def _convert(compiled: Compiled, scaling: Scaling, leaves: Vector, bias: Vector) -> Conversion:
    head = replace(Head.blank(compiled), bias=bias, threshold=compiled.task.alerts.threshold, ready=True)
    centre, scale, tail = scaling.centre.tolist(), scaling.scale.tolist(), scaling.pack(head)
    memory = Memory(
        centre=centre, scale=scale, trained_scale=scale, models={CONSENSUS: leaves.tolist()}, ready=True
    )
    outcome = Outcome(
        memory=memory.model_dump(mode="json"),
        models={CONSENSUS: np.rint(leaves / LEAF_STEP + PARAMETER_ZERO).astype(int).tolist()},
        holdings={NEWCOMER: (CONSENSUS, tail.hex())},
    )
    return Conversion({}, len(leaves) + len(tail), compiled, outcome)


def _score(conversion: Conversion, readings: Readings) -> Scores:
    with scratch_folder("distil") as scratch:
        return score(conversion.save(scratch), readings, lambda *_: None, with_features=True)
