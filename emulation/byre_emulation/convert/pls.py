"""A fitted `PLSRegression` as a node's int16 scorer."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import r2_score

from byre.coordinator.phases import NEWCOMER, Outcome, Vector
from byre.errors import ByreError
from byre.spectra.basis import USUAL_THRESHOLD, random_directions, whiten
from byre.spectra.compiler import PROBES, CompiledSpectra
from byre.spectra.federation import Space
from byre.spectra.rows import Row, pack_model
from byre.spectra.table import load_spectra, prepared
from byre.task import compile_task, load_task
from byre_emulation.convert.conversion import Conversion
from byre_emulation.spectra.scoring import score_with
from byre_node.spectra.task import TOP_VALUE


def from_pls(
    model: PLSRegression | Mapping[str, PLSRegression],
    task: str | Path,
    data: str | Path,
    overrides: Iterable[str] = (),
) -> Conversion:
    """`model` has the task's targets as its outputs, in order; or give a model for each target by name.

    It must take a spectrum as the task prepares it: in absorbance if declared, and with no dropped band.
    `data` is a table of typical spectra. They set what counts as unusual, and agreement is measured on them.
    """
    compiled = compile_task(load_task(task, overrides), str(task))
    if not isinstance(compiled, CompiledSpectra):
        raise ByreError(f"{task} is not a task for spectra; give one such as milk-nir.")
    spectra = load_spectra(compiled, Path(data), labelled=False, farms=False)
    points = prepared(compiled, spectra.raw)
    if not np.ptp(points, axis=0).any():
        raise ByreError(f"{data} has no two different spectra; give those that the model was fitted on.")
    mean, padding = points.mean(axis=0), (0, compiled.points - points.shape[1])
    levels = np.pad(points / compiled.level + compiled.zero_level, ((0, 0), padding))
    centre = levels.mean(axis=0)
    # The model is affine, so its values beside the mean give its coefficients, however it scales its inputs.
    around = _predict(compiled, model, mean + np.eye(len(mean) + 1, len(mean), -1))
    rows = []
    for channel, values in zip(compiled.channels.values(), around.T, strict=True):
        gain = TOP_VALUE / (channel.range[1] - channel.range[0])
        direction = np.pad((values[1:] - values[0]) * gain * compiled.level, padding)
        rows.append(Row(direction, centre, (values[0] - channel.range[0]) * gain))

    deviations = levels.std(axis=0)
    space = Space(len(levels), centre, 1.0 * (deviations > 0.5), deviations)
    vectors = random_directions(space, min(PROBES, max(1, len(levels) // 8)))
    probes = whiten(space, vectors, vectors @ (levels - centre).T @ (levels - centre) / len(levels))
    packed = pack_model(compiled.id, probes.rows(), USUAL_THRESHOLD, rows)
    ours = score_with(compiled, packed, spectra, lambda *_: None).values
    agreement = r2_score(_predict(compiled, model, points), ours, multioutput="raw_values").tolist()
    outcome = Outcome(memory={"ready": True}, models={0: list(packed)}, holdings={NEWCOMER: (0, "")})
    return Conversion(dict(zip(compiled.channels, agreement, strict=True)), len(packed), compiled, outcome)


def _predict(
    compiled: CompiledSpectra, model: PLSRegression | Mapping[str, PLSRegression], points: Vector
) -> Vector:
    names = list(compiled.channels)
    if isinstance(model, Mapping) and set(model) != set(names):
        raise ByreError(f"The models are for {', '.join(model)}; give one for each of {', '.join(names)}.")
    columns = []
    for each in [model[name] for name in names] if isinstance(model, Mapping) else [model]:
        if not hasattr(each, "coef_"):
            raise ByreError("The model is not a fitted PLSRegression; call its `fit` first.")
        if each.n_features_in_ != points.shape[1]:
            raise ByreError(
                f"The model takes {each.n_features_in_} points, and {compiled.task.name} keeps "
                f"{points.shape[1]}; make [spectrum] match what it was fitted on."
            )
        inputs = (
            pd.DataFrame(points, columns=each.feature_names_in_)
            if hasattr(each, "feature_names_in_")
            else points
        )
        columns.append(np.reshape(each.predict(inputs), (len(points), -1)))
    if (values := np.hstack(columns)).shape[1] != len(names):
        raise ByreError(f"The model gives {values.shape[1]} values; the task needs {', '.join(names)}.")
    return values
