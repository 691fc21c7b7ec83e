"""Reads numbers with either decimal mark, and refuses to guess what "1,234" means."""

import re
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from byre.tables.cells import Cells, by_shape

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"
# Could be a number of thousands or one with three decimals. A leading zero shows that it is the latter.
_TWO_WAYS = re.compile(rf"[+\-{_MINUS}]?[1-9]\d{{0,2}}[.,]\d{{3}}")


def _pattern(decimal: str) -> re.Pattern[str]:
    mark, group = re.escape(decimal), f"[{_OTHER_MARK[decimal]}{_SPACERS}]"
    whole = rf"(\d+|\d{{1,3}}({group}\d{{2}})*({group}\d{{3}})+)"
    return re.compile(rf"'?[+\-{_MINUS}]?({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?")


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}
_TO_PLAIN = {
    mark: str.maketrans({mark: ".", _MINUS: "-"} | dict.fromkeys(other + _SPACERS))
    for mark, other in _OTHER_MARK.items()
}
_LEADING_ZERO = re.compile(rf"[+\-{_MINUS}]?0\d*([.,])\d+")


def marks_shown(values: Iterable[str]) -> set[str]:
    """The decimal marks that some value can be read with in one way only."""
    marks: set[str] = set()
    for value in values:
        if match := _LEADING_ZERO.fullmatch(value):
            marks.add(match[1])
        elif len(fits := _fitting(value)) == 1:
            marks.update(fits)
    return marks


def _fitting(value: str) -> list[str]:
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(value)]


def to_numbers(cells: Cells, decimal: str | None, file_mark: Callable[[], str | None]) -> NDArray[np.float64]:
    """`decimal` is the user's word. `file_mark` gives the mark that the rest of the file uses, if it shows."""
    if all(value.lower() in _TRUTH for value in cells.values if value):
        return cells.spread(np.array([_TRUTH.get(value.lower(), np.nan) for value in cells.values]))
    numbers = np.full(len(cells.values), np.nan)
    for shape, group in by_shape(cells.values):
        fits = _fitting(shape)
        if not fits:
            raise cells.error(group[0], "is not a number; correct it, or leave the cell empty")
        mark = fits[0]
        if decimal and decimal not in fits:
            raise cells.error(group[0], f"does not fit table.decimal={decimal}; correct one or the other")
        if len(fits) > 1 and ("." in shape or "," in shape):
            mark = decimal or _settle(cells, group, file_mark)
        plain = "\0".join(cells.values[group]).translate(_TO_PLAIN[mark]).split("\0")
        numbers[group] = np.array(plain, object).astype(np.float64)
    if len(huge := np.flatnonzero(np.isinf(numbers))):
        raise cells.error(huge[0], "is too large a number; correct it, or leave the cell empty")
    return cells.spread(numbers)


def _settle(cells: Cells, group: NDArray[np.intp], file_mark: Callable[[], str | None]) -> str:
    """The decimal mark of values shaped like 1,234: the column's, or else the file's."""
    marks = column_marks(cells)
    mark = marks.pop() if len(marks) == 1 else None if marks else file_mark()
    if mark is None:
        index = next((at for at in group if _TWO_WAYS.fullmatch(cells.values[at])), group[0])
        raise cells.error(
            index,
            "could have a decimal mark or a thousands separator; "
            "name the decimal mark with --set table.decimal=, or --set table.decimal=.",
        )
    return mark


def column_marks(cells: Cells) -> set[str]:
    """The decimal marks that a column shows. The least value of a shape has a leading zero if any has."""
    return marks_shown(min(cells.values[group]) for _, group in by_shape(cells.values))
