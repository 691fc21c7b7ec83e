"""Reads numbers with either decimal mark, and refuses to guess what "1,234" means."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from byre.tables.cells import Cells, by_shape
from byre.tables.header import Header

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"


def _pattern(decimal: str) -> re.Pattern[str]:
    mark, group = re.escape(decimal), f"[{_OTHER_MARK[decimal]}{_SPACERS}]"
    whole = rf"(\d+|\d{{1,3}}({group}\d{{2}})*({group}\d{{3}})+)"
    return re.compile(rf"'?[+\-{_MINUS}]?({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?")


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}
_TO_PLAIN = {
    mark: str.maketrans({mark: ".", _MINUS: "-"} | dict.fromkeys(other + _SPACERS))
    for mark, other in _OTHER_MARK.items()
}
# 0,125 is no number of thousands.
_LEADING_ZERO = re.compile(rf"[+\-{_MINUS}]?0\d*([.,])\d+")


def _marks_shown(values: Iterable[str]) -> set[str]:
    """The decimal marks that some value can be read with in one way only."""
    marks: set[str] = set()
    for value in values:
        if match := _LEADING_ZERO.fullmatch(value):
            marks.add(match[1])
        elif len(fits := _fitting(value)) == 1:
            marks.update(fits)
    return marks


def is_number(value: str) -> bool:
    return bool(_fitting(value))


def _fitting(value: str) -> list[str]:
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(value)]


class NumberReader:
    """Converts the number columns of one file, since one column can show the decimal mark of another."""

    def __init__(self, header: Header, decimal: str | None) -> None:
        self._decimal = decimal
        self._header = header
        self._is_workbook = header.source.sheet is not None
        self._sample_marks = _marks_shown({cell.strip() for row in header.sample for cell in row[:100]})

    def expects_point(self) -> bool:
        """Whether 1.234 is safely a little over one. With semicolons it may well be over a thousand."""
        if self._is_workbook or self._decimal:
            return self._is_workbook or self._decimal == "."
        return self._sample_marks == {"."} or (not self._sample_marks and self._header.delimiter != ";")

    def convert(self, columns: dict[str, Cells]) -> dict[str, NDArray[np.float64]]:
        shapes = {name: by_shape(cells.values) for name, cells in columns.items()}
        # Of the values of one shape, the least has a leading zero if any has.
        marks = {
            name: _marks_shown(min(cells.values[group]) for _, group in shapes[name])
            for name, cells in columns.items()
        }
        file_marks = set().union(*marks.values())
        return {
            name: cells.spread(self._column(cells, shapes[name], marks[name] or file_marks))
            for name, cells in columns.items()
        }

    def _column(
        self, cells: Cells, shapes: list[tuple[str, NDArray[np.intp]]], shown: set[str]
    ) -> NDArray[np.float64]:
        if all(value.lower() in _TRUTH for value in cells.values if value):
            return np.array([_TRUTH.get(value.lower(), np.nan) for value in cells.values])
        numbers = np.full(len(cells.values), np.nan)
        for shape, group in shapes:
            mark = self._mark(cells, shape, group[0], shown)
            plain = "\0".join(cells.values[group]).translate(_TO_PLAIN[mark]).split("\0")
            numbers[group] = np.array(plain, object).astype(np.float64)
        if len(huge := np.flatnonzero(np.isinf(numbers))):
            raise cells.error(huge[0], "is too large a number; correct it, or leave the cell empty")
        return numbers

    def _mark(self, cells: Cells, shape: str, first: int, shown: set[str]) -> str:
        """The decimal mark of the values of one shape. `shown` are the marks that other numbers show."""
        fits = _fitting(shape)
        if not fits:
            raise cells.error(first, "is not a number; correct it, or leave the cell empty")
        if "." in fits and "," not in shape and (self._is_workbook or "." not in shape):
            return "."
        if self._decimal and self._decimal not in fits:
            raise cells.error(first, f"does not fit table.decimal={self._decimal}; correct one or the other")
        if self._decimal or len(fits) == 1:
            return self._decimal or fits[0]
        if len(shown) == 1:
            return min(shown)
        # Columns that were not asked for may hold anything, so they never make a mark a thousands separator.
        if not shown and "." in shape and self.expects_point():
            return "."
        if not shown and "," in shape and self._sample_marks == {","}:
            return ","
        raise cells.error(
            first,
            "could have a decimal mark or a thousands separator; "
            "name the decimal mark with --set table.decimal=, or --set table.decimal=.",
        )
