"""Reads numbers with either decimal mark, and refuses to guess what "1,234" means."""

import re
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from byre.tables.cells import NO_VALUE, Cells, by_shape
from byre.tables.header import Header
from byre.tables.spec import Ambiguous, Format
from byre.tables.units import is_unit

# For each distinct cell: its number, and the unit that it has after it, or "".
Amounts = tuple[NDArray[np.float64], NDArray[np.object_]]
SIXTIETHS = ":"  # in place of a unit, for 1:30, which may be hours or minutes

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
_BEFORE_A_UNIT = re.compile(rf"[+\-{_MINUS}]?[\d.,{_SPACERS}]*\d(?:[eE][+-]?\d+)?(?=\s*([^\W\d]|[%°]))")
_SECONDS = re.compile(r"\d{1,4}:\d\d(:\d\d([.,]\d+)?|[.,]\d+)")  # 1:02:30, or 2:30.5 with minutes first
_HOURS_AND_MINUTES = re.compile(r"\d{1,4} ?h ?\d\d? ?m(in)?")
_SIXTIETHS = re.compile(r"\d{1,4}:\d\d")
# A number that starts with 0, such as 0,125, can't have a thousands separator.
_LEADING_ZERO = re.compile(rf"[+\-{_MINUS}]?0\d*([.,])\d+")


def _marks_shown(values: Iterable[str]) -> set[str]:
    """The decimal marks that some value can be read with in one way only."""
    marks: set[str] = set()
    for value, _ in map(_apart, values):
        if match := _LEADING_ZERO.fullmatch(value):
            marks.add(match[1])
        elif len(fits := _fitting(value)) == 1:
            marks.update(fits)
    return marks


def is_number(value: str) -> bool:
    """Whether it is a number, with or without a unit, or a length of time."""
    number, unit = _apart(value)
    is_duration = _SECONDS.fullmatch(value) or _HOURS_AND_MINUTES.fullmatch(value)
    return bool(is_duration or (_fitting(number) and (not unit or is_unit(unit))))


def _apart(value: str) -> tuple[str, str]:
    """The number, and whatever follows it."""
    match = _BEFORE_A_UNIT.match(value)
    return (match[0], value[match.end() :].strip()) if match and not _fitting(value) else (value, "")


def _fitting(value: str) -> list[str]:
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(value)]


class NumberReader:
    """Converts the number columns of one file, since one column can show the decimal mark of another."""

    def __init__(self, header: Header, format: Format, shown: str = "") -> None:
        """`shown` are the decimal marks that the file's earlier rows showed."""
        self._format, self._header = format, header
        self._is_typed = header.source.has_typed_numbers
        sample = {cell.strip() for row in header.sample for cell in row[:100]}
        self._sample_marks = _marks_shown(sample)
        self._column_marks: dict[str, set[str]] = {}
        self.shown = set(shown)

    def expects_point(self) -> bool:
        """Whether 1.234 is safely a little over one. With semicolons it may well be over a thousand."""
        if self._is_typed or self._format.decimal:
            return self._is_typed or self._format.decimal == "."
        marks = self._sample_marks | self.shown
        return marks == {"."} or (not marks and self._header.delimiter != ";")

    def convert(self, columns: Sequence[Cells]) -> list[Amounts]:
        shapes = [by_shape(cells.values) for cells in columns]
        for cells, groups in zip(columns, shapes, strict=True):
            # Of the values of one shape, the least has a leading zero if any has.
            marks = _marks_shown(min(cells.values[group]) for _, group in groups)
            self._column_marks.setdefault(cells.column, set()).update(marks)
            self.shown |= marks
        return [
            self._column(cells, groups, self._column_marks[cells.column] or self.shown)
            for cells, groups in zip(columns, shapes, strict=True)
        ]

    def _column(self, cells: Cells, shapes: list[tuple[str, NDArray[np.intp]]], shown: set[str]) -> Amounts:
        numbers, units = np.full(len(cells.values), np.nan), np.full(len(cells.values), "", object)
        if all(shape.lower() in _TRUTH for shape, _ in shapes):
            return np.array([_TRUTH.get(value.lower(), np.nan) for value in cells.values]), units
        for shape, group in shapes:
            number, unit = _apart(shape)
            if _SECONDS.fullmatch(shape) or _SIXTIETHS.fullmatch(shape):
                numbers[group] = [_duration(value) for value in cells.values[group]]
                units[group] = "s" if _SECONDS.fullmatch(shape) else SIXTIETHS
            elif _HOURS_AND_MINUTES.fullmatch(shape):
                parts = (re.findall(r"\d+", value) for value in cells.values[group])
                numbers[group], units[group] = [60 * int(hours) + int(rest) for hours, rest in parts], "min"
            elif not _fitting(number):
                words = np.array([not NO_VALUE.fullmatch(value) for value in cells.values[group]])
                self.reject_words(cells, group[words])
            elif mark := self._mark(cells, number, group, shown):
                written = cells.values[group]
                if unit:
                    units[group] = [value[len(number) :].strip() for value in written]
                    written = np.array([value[: len(number)] for value in written], object)
                plain = "\0".join(written).translate(_TO_PLAIN[mark]).split("\0")
                numbers[group] = np.array(plain, object).astype(np.float64)
        huge = np.flatnonzero(np.isinf(numbers))
        cells.reject(huge, "is too large a number; correct it, or leave the cell empty")
        numbers[huge] = np.nan
        return numbers, units

    def reject_words(self, cells: Cells, indices: NDArray[np.intp]) -> None:
        if len(indices):
            setting = self._format.advice("missing", [cells.values[indices.min()][:60]])
            cells.reject(indices, f"is not a number; correct it or, if it means no reading, use {setting}")

    def _mark(self, cells: Cells, shape: str, group: NDArray[np.intp], shown: set[str]) -> str | None:
        """The decimal mark of the values of one shape. `shown` are the marks that other numbers show."""
        fits, decimal = _fitting(shape), self._format.decimal
        if "." in fits and "," not in shape and (self._is_typed or "." not in shape):
            return "."
        if decimal and decimal not in fits:
            cells.reject(
                group, f"does not fit {self._format.advice('decimal', decimal)}; correct one of them"
            )
            return None
        if decimal or len(fits) == 1:
            return decimal or fits[0]
        if len(shown) == 1:
            return min(shown)
        # Columns that were not asked for may hold anything, so they never make a mark a thousands separator.
        if not shown and "." in shape and self.expects_point():
            return "."
        if not shown and "," in shape and self._sample_marks == {","}:
            return ","
        choice = f"name the decimal mark with {self._format.advice('decimal', ',', '.')}"
        raise Ambiguous(
            cells.fault(group, f"could have a decimal mark or a thousands separator; {choice}").message
        )


def _duration(value: str) -> float:
    """In seconds or, for 1:30, in the unit of its first part."""
    total = reduce(lambda high, low: high * 60 + low, map(float, value.replace(",", ".").split(":")))
    return total if _SECONDS.fullmatch(value) else total / 60
