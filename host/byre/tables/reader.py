"""The way from a file to typed columns: source, header, selection, grid, then numbers and times."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.tables.cells import Cells, to_text
from byre.tables.grid import Grid
from byre.tables.header import Header, find_header
from byre.tables.numbers import column_marks, marks_shown, to_numbers
from byre.tables.selection import select
from byre.tables.source import load
from byre.tables.spec import DEFAULT_FORMAT, Column, Format
from byre.tables.times import to_times
from byre.tables.zones import to_utc


def read_table(path: str | Path, columns: Sequence[Column], format: Format = DEFAULT_FORMAT) -> "Table":
    """Reads `columns` from a CSV, gzip or workbook file, or raises a ByreError that names the place."""
    return Table(_header(path, columns, format), columns, format)


def read_header(path: str | Path, format: Format = DEFAULT_FORMAT) -> list[str]:
    """The names of a file's columns, in order. Columns without a name are left out."""
    return [cell for cell in _header(path, (), format).names.cells if cell]


def _header(path: str | Path, columns: Sequence[Column], format: Format) -> Header:
    return find_header(load(Path(path), format.sheet), columns, str(path))


class Table:
    """`frame` has the requested columns that exist, under the requested names, with a row for each data row.

    Text is stripped, numbers are float64, and times are UTC as datetime64[ms]. Missing is NaN or NaT.
    """

    def __init__(self, header: Header, columns: Sequence[Column], format: Format) -> None:
        self._name = header.source.name
        self._headers = header.names.cells
        self._positions = select(header, columns)
        grid = Grid(header)
        self._lines = grid.lines
        self._raw: dict[str, pd.Series[Any]] = {}
        present = [column for column in columns if column.name in self._positions]
        values = self._convert(header, self._split(header, grid, present, format), present, format)
        self.frame = pd.DataFrame(
            {column.name: values[column.name] for column in present}, index=pd.RangeIndex(len(grid.lines))
        )

    def where(self, row: int, column: str) -> str:
        """The place of a cell as the user sees it: "FILE, line N, column 'x'"."""
        names = [self._headers[at] for at in self._positions.get(column, ())] or [column]
        return f"{self._name}, line {self._lines[row]}, column {' + '.join(map(repr, names))}"

    def raw(self, column: str) -> "pd.Series[Any]":
        """A time column's cells as written. A date and a time in two columns are joined by a space."""
        return self._raw[column].str.strip().rename(column)

    def _split(self, header: Header, grid: Grid, columns: list[Column], format: Format) -> pd.DataFrame:
        """The columns by position: plain numbers as floats, which is the quick way, and all else as text."""
        positions = {at for found in self._positions.values() for at in found}
        textual = {at for column in columns if column.kind != "number" for at in self._positions[column.name]}
        numeric = positions - textual
        if numeric and _usual_mark(header, format) == ".":
            try:
                cells = grid.read(positions, numeric)
            except ValueError:
                pass  # Some cell is no plain number. Reading it as text converts or reports it.
            else:
                if not np.isinf(cells[list(numeric)].to_numpy()).any():
                    return cells
        return grid.read(positions)

    def _convert(
        self, header: Header, split: pd.DataFrame, columns: list[Column], format: Format
    ) -> dict[str, NDArray[Any]]:
        def cells_of(column: Column) -> Cells:
            first, *others = (split[at] for at in self._positions[column.name])
            written = _join_date_and_clock(first, others[0]) if others else first
            if column.kind == "time":
                self._raw[column.name] = written
            return Cells(written, partial(self.where, column=column.name))

        @cache
        def file_mark() -> str | None:
            marks = _sample_marks(header) or {
                mark
                for column in columns
                if column.kind == "number"
                for mark in column_marks(cells_of(column))
            }
            return marks.pop() if len(marks) == 1 else None

        values: dict[str, NDArray[Any]] = {
            column.name: to_text(cells_of(column)) for column in columns if column.kind == "text"
        }
        labels = list(values.values())
        for column in columns:
            first = split[self._positions[column.name][0]]
            if column.kind == "time":
                cells = cells_of(column)
                values[column.name] = to_utc(
                    cells, to_times(cells, format.day_first), format.timezone, labels
                )
            elif column.kind == "number" and first.dtype == np.float64:
                values[column.name] = first.to_numpy()
            elif column.kind == "number":
                values[column.name] = to_numbers(cells_of(column), format.decimal, file_mark)
        return values


def _sample_marks(header: Header) -> set[str]:
    return marks_shown({cell.strip() for row in header.sample for cell in row[:100]})


def _usual_mark(header: Header, format: Format) -> str | None:
    """The decimal mark to try first. Semicolons come from countries where 1.234 may be a thousand and more."""
    if header.source.sheet is not None:
        return "."
    if format.decimal:
        return format.decimal
    marks = _sample_marks(header)
    return "." if marks == {"."} or (not marks and header.delimiter != ";") else None


def _join_date_and_clock(date: "pd.Series[Any]", clock: "pd.Series[Any]") -> "pd.Series[Any]":
    return date.str.strip() + " " + clock.str.strip()
