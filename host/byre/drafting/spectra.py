"""The draft of a task for spectra."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.drafting import vocabulary
from byre.drafting.channels import generous_range
from byre.drafting.columns import Columns
from byre.drafting.text import Text, round_up
from byre.drafting.vocabulary import words
from byre.errors import ByreError
from byre.spectra import tuning
from byre.spectra.table import TOLERANCE

_USUAL_COMPONENTS = 32  # under the default of model.max_components, with some to spare
_MOST_GAPS = 32


def write(text: Text, found: Columns, label: str | None) -> None:
    rows = found.rows
    known = [
        name
        for name in found.numbers
        if vocabulary.COMPOSITION.fullmatch(words(found.title_and_unit(name)[0]))
    ]
    targets = [found.column(label)] if label else known[:8] or found.numbers[:1]
    if not targets or targets[0] not in found.numbers:
        layout, line = (", one in each column,", "row") if found.names.transposed else ("", "column")
        raise ByreError(
            f"{found.source} holds spectra{layout} but no laboratory values to predict; "
            f"add a {line} for each, such as 'fat', or name one with --label NAME."
        )
    found.write_table(text)

    filled = [name for name in found.points if rows[name].notna().any()]
    positions = np.unique([found.points[name] for name in filled])
    if len(positions) < 2:
        raise ByreError(f"{found.source}: the columns of the spectrum are empty; export them again.")
    values = np.column_stack([rows[name] for name in filled])
    text.section("spectrum")
    text.guess(f"the {len(filled)} columns with a number for a name are a spectrum of absorbances.")
    text.comment(
        "For transmittances, add to_absorbance = true. The range is your spectra's with a wide margin."
    )
    text.set(**_grid(positions), unit="cm-1" if positions[-1] > 2600 else "nm")
    text.set(range=generous_range(values[~np.isnan(values)], with_outliers=True))
    subject = found.names.subject
    animals = pd.factorize(rows[subject])[0] if subject else np.arange(len(rows))
    tuned = tuning.tune(values, np.column_stack([rows[name] for name in targets]), animals)
    if tuned:
        text.comment("Whether to divide each point by its deviation, as cross-validation on your file chose.")
        text.set(scale=tuned.scale)

    for column in targets:
        title, unit = found.title_and_unit(column)
        name = words(title).replace(" ", "_") or "value"
        text.section("targets", name)
        text.guess(f"{column!r} is a laboratory's value to predict.")
        text.set(column=column if column != name else None, unit=unit)
        text.set(range=generous_range(rows[column].dropna().to_numpy(), with_outliers=True))

    text.section("model")
    text.set(kind="pls")
    if tuned and tuned.components > _USUAL_COMPONENTS:
        text.set(max_components=tuning.MOST_COMPONENTS)
    text.section("privacy")
    text.comment(
        "With noise, the shared model is rough, and each farm has to rely on its own laboratory samples "
        'alone. With three farms or more, epsilon = "off" and masking = true give the exact model, and the '
        "coordinator sees only totals. See docs/reference/spectra.md."
    )
    text.set(epsilon=8)
    most = rows[found.names.node].value_counts().max() if found.names.node else len(rows)
    text.section("history")
    text.set(kilobytes=min(65536, round(round_up(max(1000, most * (len(filled) + 64) / 256)))))


def _grid(positions: NDArray[np.float64]) -> dict[str, Any]:
    """Even steps, less the bands that were cut out; or, where no such grid fits, the positions themselves."""
    steps = np.diff(positions)
    is_gap = steps > 1.5 * np.median(steps)
    step = steps[~is_gap].mean()
    points = round((positions[-1] - positions[0]) / step) + 1
    places = (positions - positions[0]) / (positions[-1] - positions[0]) * (points - 1)
    is_even = (np.abs(places - places.round()) < TOLERANCE).all() and (
        np.diff(places.round())[~is_gap] == 1
    ).all()
    if not is_even or is_gap.sum() > _MOST_GAPS:
        return {"positions": positions.tolist()}
    gaps = [
        [round(positions[at] + step / 2, 2), round(positions[at + 1] - step / 2, 2)]
        for at in np.flatnonzero(is_gap)
    ]
    return {"first": positions[0], "last": positions[-1], "points": points, "drop": gaps or None}
