"""A table's rows as spectra: on the task's grid, checked, and sorted by node."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.spectra.compiler import CompiledSpectra
from byre.tables import Column, read_header, read_table
from byre.task.rows import ONLY_NODE, AnimalRows, Where, refuse, refuse_empty, table_format

_log = logging.getLogger(__name__)

# Such as "960", "960,5", "X960.5", "960 nm", "9.6e+02" or "1,002.5".
_THOUSANDS = re.compile(r"(?<=\d)(?:[ '](?=\d{3}\b)|[.,](?=\d{3}[.,]\d))")
_POSITION = re.compile(r"(?:x|w[ln]?_?|nm_?)?(\d{1,9}(?:[.,]\d+)?(?:e\+0?\d)?) ?(?:nm|cm\S*)?", re.IGNORECASE)
TOLERANCE = 0.25  # of a step: headers are often rounded


class OtherGrid(ByreError):
    """A table's wavelengths are not the task's."""


@dataclass(frozen=True)
class Spectra(AnimalRows):
    raw: NDArray[np.float32]  # as the spectrometer gave them, at the points that are kept
    labels: NDArray[np.float64]  # a column for each target; NaN where unknown
    time_texts: NDArray[Any]  # as the table has them


def prepared(compiled: CompiledSpectra, raw: NDArray[Any]) -> NDArray[np.float64]:
    """The points as a model sees them: absorbances, if the task asks for those."""
    values = np.asarray(raw, dtype=np.float64)
    return -np.log10(values) if compiled.task.spectrum.to_absorbance else values


def load_spectra(compiled: CompiledSpectra, path: Path, labelled: bool = True, farms: bool = True) -> Spectra:
    """With `labelled` False the targets' columns are not read, and with `farms` False, nor is the node's."""
    names, targets = compiled.task.table, compiled.task.targets
    layout = table_format(names)
    points = _point_columns(compiled, read_header(path, layout), path)
    columns = [Column(names.node, "name")] if farms and names.node else []
    columns += [Column(names.subject, "name", required=False)] if names.subject else []
    columns += [Column(names.time, "time", required=False)] if names.time else []
    labels = [target.column or name for name, target in targets.items()]
    if labelled:
        columns += [
            Column(column, "number", aliases=(name,)) for column, name in zip(labels, targets, strict=True)
        ]
    table = read_table(path, columns + [Column(name, "number") for name in points], layout)
    frame, count = table.frame, len(table.frame)
    if not count:
        raise ByreError(f"{path} has no data rows; give a table of spectra.")
    if names.node in frame:
        refuse_empty(frame[names.node], table.where)
    if labelled and names.subject and names.subject not in frame:
        _log.warning("%s has no column %r, so each row counts as another animal.", path, names.subject)
    values = frame.reindex(columns=labels).to_numpy(np.float64)
    for column, cells, target in zip(labels, values.T, targets.values(), strict=True):
        _check_range(cells, target.range, table.where, column, "change the target's range")
    raw = frame[points].to_numpy(np.float64)
    _check_points(compiled, raw, points, table.where, path)

    timed = names.time is not None and names.time in frame
    times = (
        frame[names.time].to_numpy("datetime64[ms]").astype(np.int64).clip(0) if timed else np.zeros(count)
    )
    numbered = pd.Series([f"row {row}" for row in range(count)])
    spectra = Spectra(
        str(path),
        np.arange(count),
        pd.Categorical(frame[names.node] if names.node in frame else np.full(count, ONLY_NODE)),
        pd.Categorical(frame[names.subject].fillna(numbered) if names.subject in frame else numbered),
        times.astype(np.int64),
        raw.astype(np.float32),
        values,
        table.raw(names.time or "").fillna("").to_numpy() if timed else np.full(count, ""),
    )
    # Rows of one time go by their content, so that the order of a file's rows changes nothing.
    order = np.lexsort((*raw.T[:3], spectra.times_ms, spectra.nodes.codes))
    return spectra[order[~frame.duplicated().to_numpy()[order]] if labelled else order]


def positions(header: list[str]) -> Iterator[tuple[str, float]]:
    """The columns that are named by a wavelength or a wavenumber, each with it."""
    for name in header:
        if match := _POSITION.fullmatch(_THOUSANDS.sub("", name)):
            yield name, float(match[1].replace(",", "."))


def _point_columns(compiled: CompiledSpectra, header: list[str], path: Path) -> list[str]:
    """The name of the column for each point that is kept. Dropped points may be absent."""
    settings, grid, kept = compiled.task.spectrum, compiled.grid, compiled.kept
    found = list(positions(header))
    steps = np.abs(np.diff(grid))
    nearest_steps = np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])
    columns: dict[int, str] = {}
    fault = ""
    for name, position in found:
        place = int(np.argmin(np.abs(grid - position)))
        off = abs(position - grid[place]) / nearest_steps[place]
        if kept[place] and (grid.min() <= position <= grid.max() or off <= 0.5):
            if off > TOLERANCE or place in columns:
                fault = fault or f"{name!r} is not a point of it, or is there twice"
            columns[place] = name
    if not found and not compiled.task.table.transposed:
        advice = table_format(compiled.task.table).advice("transposed", True)
        raise OtherGrid(
            f"{path} is on another wavelength grid, as no column is named by a wavelength; name them so or, "
            f"if each column is a sample, use {advice}."
        )
    if missing := [place for place in np.flatnonzero(kept) if place not in columns]:
        fault = fault or f"there is none for {grid[missing[0]]:g}"
    if fault:
        ends = f" from {found[0][1]:g} to {found[-1][1]:g}" if found else ""
        raise OtherGrid(
            f"{path} is on another wavelength grid: it has {len(found):,} columns{ends}, the task has "
            f"{settings.points:,} points from {settings.first:g} to {settings.last:g} {settings.unit}, and "
            f"{fault}; export the task's grid, or train a task with this one in [spectrum]."
        )
    return [columns[place] for place in sorted(columns)]


def _check_points(
    compiled: CompiledSpectra, raw: NDArray[Any], names: list[str], where: Where, path: Path
) -> None:
    settings = compiled.task.spectrum
    for name, position, cells in zip(names, compiled.grid[compiled.kept], raw.T, strict=True):
        drop = f"add [{position - 0.1:.1f}, {position + 0.1:.1f}] to spectrum.drop"
        if np.isnan(cells).all():
            raise ByreError(f"{path}: the column {name!r} is empty; fill it in, or {drop}.")
        refuse(np.isnan(cells), where, name, lambda _: "the cell is empty; fill it in, or remove the row")
        if settings.to_absorbance and (cells <= 0).any():
            row = int(np.argmax(cells <= 0))
            raise ByreError(
                f"{where(row, name)}: a transmittance of {cells[row]:g} is not above zero, so it has no "
                f"absorbance; remove the row, or {drop}."
            )
        _check_range(prepared(compiled, cells), settings.range, where, name, "change spectrum.range")


def _check_range(cells: NDArray[Any], ends: tuple[float, float], where: Where, column: str, fix: str) -> None:
    advice = f"is outside {ends[0]:g} to {ends[1]:g}; check the unit, or {fix}"
    refuse((cells < ends[0]) | (cells > ends[1]), where, column, lambda row: f"{cells[row]:g} {advice}")
