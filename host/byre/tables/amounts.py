"""Brings a column's numbers to the unit that was asked for, and joins the columns of several milkings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables.cells import MISSING, Cells
from byre.tables.header import Header
from byre.tables.names import Names
from byre.tables.numbers import SIXTIETHS, Amounts, NumberReader
from byre.tables.spec import Column, Format
from byre.tables.units import conversion, is_same, is_unit

Numbers = NDArray[np.float64]


class Scale:
    """The unit of a file's column: a cell's own goes first, then the setting's, then the header's."""

    def __init__(self, header: Header, position: int, column: Column, format: Format) -> None:
        self._column, self._format = column, format
        name = header.names.cells[position]
        names = Names([name])
        chosen = [each for each in format.units if names.find(Column(each, "text"))] or [column.name]
        self._stated = format.units.get(chosen[0]) or header.unit(position)
        self.unit = column.unit or self._stated  # that the numbers end in
        found = conversion(self._stated, self.unit, column.kg_per_litre) if self._stated else None
        # A task that names this very header has said what it holds, whatever is in its brackets.
        is_named = name == column.name and self._stated in name and chosen[0] not in format.units
        if self._stated and not found and not is_named:
            raise ByreError(
                f"{header.source.place(header.line)}, column {name!r}: {self._stated!r} is no unit "
                f"that converts to {self.unit!r}; say what the numbers are in, "
                f"as in {self._advice(self.unit)}"
            )
        if self.unit == "%" and header.source.has_typed_numbers and chosen[0] not in format.units:
            self._check_percents(header, position)
        self._stated_to_wanted = found or (1.0, 0.0)

    def _check_percents(self, header: Header, position: int) -> None:
        """A cell that shows 72% holds 0.72, and only an xlsx file says which cells are shown so."""
        cells = {row[position] for row in header.sample if position < len(row)} - MISSING - {"0", "1"}
        is_xlsx = header.source.path.suffix.lower() == ".xlsx"
        if cells and not is_xlsx and all(cell.startswith("0.") and cell[2:].isdigit() for cell in cells):
            raise ByreError(
                f"{header.source.place(header.line)}, column {header.names.cells[position]!r}: {min(cells)} "
                f"could be a fraction that is shown as a percentage; say which with "
                f"{self._advice('fraction', '%')}"
            )

    def of_plain(self, numbers: Numbers) -> Numbers:
        return _converted(numbers, self._stated_to_wanted)

    def of_cells(self, cells: Cells, amounts: Amounts, reader: NumberReader) -> Numbers:
        """One number for each distinct cell."""
        numbers, units = amounts
        converted = self.of_plain(numbers).copy()
        for unit in dict.fromkeys(units[units != ""]):
            indices = np.flatnonzero(units == unit)
            if unit == SIXTIETHS:
                if any(is_same(self._stated, each) for each in ("h", "min")):
                    continue
                cells.reject(indices, f"could be hours or minutes; say which with {self._advice('h', 'min')}")
            elif not is_unit(unit) and not is_same(unit, self.unit):
                reader.reject_words(cells, indices)
            else:
                self.unit = self.unit or unit
                if found := conversion(unit, self.unit, self._column.kg_per_litre):
                    converted[indices] = _converted(numbers[indices], found)
                    continue
                cells.reject(indices, f"is in a unit that does not convert to {self.unit!r}; correct it")
            converted[indices] = np.nan
        return converted

    def _advice(self, *units: str) -> str:
        return self._format.advice("units", *units, of=self._column.name)


def _converted(numbers: Numbers, found: tuple[float, float]) -> Numbers:
    if found == (1.0, 0.0):
        return numbers
    with np.errstate(over="ignore", invalid="ignore"):
        exact = numbers * found[0] + found[1]
        # 103.1 F is 39.5 C, and must not pass that limit by a rounding error.
        return np.where(np.abs(exact) < 1e9, exact.round(9), exact)


def joined(parts: Sequence[Numbers], way: str) -> Numbers:
    """A sum needs every part: one milking alone would look like half the yield."""
    if len(parts) == 1:
        return parts[0]
    stacked = np.column_stack(parts)
    if way == "each":
        return stacked.ravel()
    if way == "sum":
        return stacked.sum(axis=1)
    if way == "max":
        return np.fmax.reduce(stacked, axis=1)
    with np.errstate(invalid="ignore"):
        return np.nansum(stacked, axis=1) / (~np.isnan(stacked)).sum(axis=1)
