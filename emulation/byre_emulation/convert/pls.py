"""A fitted `PLSRegression`, or any model that is linear in the spectrum, as a node's int16 scorer."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from byre.coordinator.phases import NEWCOMER, Outcome
from byre.errors import ByreError
from byre.spectra.basis import USUAL_THRESHOLD, random_directions, whiten
from byre.spectra.compiler import PROBES, CompiledSpectra
from byre.spectra.federation import Space
from byre.spectra.rows import Row, pack_model
from byre.spectra.table import load_spectra, prepared
from byre.task import compile_task, load_task
from byre_emulation.convert.conversion import Conversion
from byre_emulation.convert.points import predictor
from byre_emulation.spectra.scoring import score_with
from byre_node.spectra.task import TOP_VALUE

_LEAST_LINEAR = 0.99


def from_pls(
    model: Any,
    task: str | Path,
    data: str | Path,
    overrides: Iterable[str] = (),
) -> Conversion:
    """`model` has the task's targets as its outputs, in order; or give a model for each target by name.

    It may be in a Pipeline or a search. It must take a spectrum as the task prepares it, in absorbance if
    declared and with no dropped band, though the points may be in the table's order or reversed.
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
    predict, step = predictor(compiled, model, Path(data), points), points.std(axis=0).mean()
    around, original = predict(mean + step * np.eye(len(mean) + 1, len(mean), -1)), predict(points)
    slopes = (around[1:] - around[0]) / step
    linear = r2_score(original, around[0] + (points - mean) @ slopes, multioutput="raw_values").min()
    if not linear >= _LEAST_LINEAR:
        raise ByreError(
            f"The model is not linear in the spectrum, and a node's would agree with it to an R2 of only "
            f"{linear:.2f}; fit it with linear steps alone, such as scaling, smoothing, derivatives and PLS."
        )
    rows = []
    for channel, slope, middle in zip(compiled.channels.values(), slopes.T, around[0], strict=True):
        gain = TOP_VALUE / (channel.range[1] - channel.range[0])
        direction = np.pad(slope * gain * compiled.level, padding)
        rows.append(Row(direction, centre, (middle - channel.range[0]) * gain))

    deviations = levels.std(axis=0)
    space = Space(len(levels), centre, 1.0 * (deviations > 0.5), deviations)
    vectors = random_directions(space, min(PROBES, max(1, len(levels) // 8)))
    probes = whiten(space, vectors, vectors @ (levels - centre).T @ (levels - centre) / len(levels))
    packed = pack_model(compiled.id, probes.rows(), USUAL_THRESHOLD, rows)
    ours = score_with(compiled, packed, spectra, lambda *_: None).values
    agreement = r2_score(original, ours, multioutput="raw_values").tolist()
    outcome = Outcome(memory={"ready": True}, models={0: list(packed)}, holdings={NEWCOMER: (0, "")})
    return Conversion(dict(zip(compiled.channels, agreement, strict=True)), len(packed), compiled, outcome)
