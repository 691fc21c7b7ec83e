"""The way from a file to typed columns: source, header, selection, grid, then numbers and times."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.tables.cells import Cells, to_text
from byre.tables.grid import Grid
from byre.tables.header import Header, find_header
from byre.tables.numbers import NumberReader
from byre.tables.selection import select
from byre.tables.source import load
from byre.tables.spec import DEFAULT_FORMAT, Column, Format
from byre.tables.spelling import to_names
from byre.tables.times import join_halves, to_times
from byre.tables.zones import to_utc

Values = dict[str, NDArray[Any]]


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
        numbers = NumberReader(header, format.decimal)
        split = self._split(grid, present, numbers.expects_point())
        values = self._texts(split, present)
        values |= self._times(split, present, format, labels=list(values.values()))
        values |= self._numbers(split, present, numbers)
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

    def _split(self, grid: Grid, columns: list[Column], expects_point: bool) -> pd.DataFrame:
        """The columns by position: plain numbers as floats, which is the quick way, and all else as text."""
        positions = {at for found in self._positions.values() for at in found}
        textual = {at for column in columns if column.kind != "number" for at in self._positions[column.name]}
        numeric = positions - textual
        if numeric and expects_point:
            try:
                split = grid.read(positions, numeric)
            except ValueError:
                pass  # Some cell is no plain number. Reading it as text converts or reports it.
            else:
                if not any(np.isinf(split[at].to_numpy()).any() for at in numeric):
                    return split
        return grid.read(positions)

    def _cells(self, written: "pd.Series[Any]", name: str) -> Cells:
        return Cells(written, partial(self.where, column=name))

    def _of_kind(self, split: pd.DataFrame, columns: list[Column], kind: str) -> dict[str, "pd.Series[Any]"]:
        return {
            column.name: split[self._positions[column.name][0]] for column in columns if column.kind == kind
        }

    def _texts(self, split: pd.DataFrame, columns: list[Column]) -> Values:
        return {
            name: convert(self._cells(written, name))
            for kind, convert in (("name", to_names), ("text", to_text))
            for name, written in self._of_kind(split, columns, kind).items()
        }

    def _numbers(self, split: pd.DataFrame, columns: list[Column], reader: NumberReader) -> Values:
        found = self._of_kind(split, columns, "number")
        plain = {name: column.to_numpy() for name, column in found.items() if column.dtype == np.float64}
        return plain | reader.convert(
            {name: self._cells(found[name], name) for name in found if name not in plain}
        )

    def _times(
        self, split: pd.DataFrame, columns: list[Column], format: Format, labels: list[NDArray[Any]]
    ) -> Values:
        values = {}
        for name, written in self._of_kind(split, columns, "time").items():
            for clock in self._positions[name][1:]:
                written = join_halves(self._cells(written, name), self._cells(split[clock], name))
            self._raw[name] = written
            cells = self._cells(written, name)
            values[name] = to_utc(cells, to_times(cells, format.day_first), format.timezone, labels)
        return values
