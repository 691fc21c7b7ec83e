"""Makes one name and one unit for each column out of a header that takes several rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from byre.tables.cells import MISSING
from byre.tables.times import is_clock_alone, is_dated
from byre.tables.units import is_unit

Row = Sequence[str]
_MOST_ROWS_BELOW = 3
_ROWS_JUDGED = 30
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
_DECIMAL = re.compile(r"[+-]?(\d*[.,]\d+|\d{0,7})")
_NOT_A_UNIT = re.compile(r"[ydmhsjt]{2,4}([-/.: ][ydmhsjt]{2,4})+|TS|RN|[-#]*", re.IGNORECASE)
_BRACKETED = re.compile(r"[(\[](.*)[)\]]")


@dataclass(frozen=True)
class Stack:
    """The header that rows `first` to `last` make."""

    first: int
    last: int
    names: Row
    units: Row


def stack(rows: Sequence[Row], at: int) -> Stack:
    """The header that row `at` is part of."""
    first, last, names, units = at, at, [cell.strip() for cell in rows[at]], list[str]()
    if at and _lacks_names(names, rows[at + 1 :]) and _heads_groups(rows[at - 1], names):
        first, names = at - 1, _joined(rows[at - 1], names)
    for row in rows[at + 1 : at + 1 + _MOST_ROWS_BELOW]:
        cells = [cell.strip() for cell in row]
        if len(cells) < 2 or has_value(cells) or row == rows[at]:
            break
        is_units = _are_units(cells, rows[last + 2 :])
        if not is_units and not _is_above_values(cells, rows[last + 2 :]):
            break
        if is_units and not units:
            units = ["" if cell in MISSING or _NOT_A_UNIT.fullmatch(cell) else _bare(cell) for cell in cells]
        elif (
            not units and all(cells) and _are_units([*rows[last + 2 : last + 3], ["0"]][0], rows[last + 3 :])
        ):
            first, names = last + 1, cells  # units stand right below the names
        elif not units and _lacks_names(names, [cells]):
            is_whole = not _lacks_names(cells, [names]) and first == last
            first, names = (last + 1, cells) if is_whole else (first, _joined(names, cells))
        last += 1
    return Stack(first, last, names, units)


def has_value(row: Row) -> bool:
    return any(_is_value(cell.strip()) for cell in row)


def is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has a date where the rows below have theirs."""
    dated = {at for at, cell in enumerate(row[:100]) if _is_date(cell)}
    return bool(dated) and (not below or not dated.isdisjoint(_dated(below)))


def are_titles(rows: Sequence[Row], below: Sequence[Row]) -> bool:
    """Whether they are unlike the rows `below`, which have dates."""
    if not rows or len(rows[0]) >= 20:  # a spectrum's header is all numbers
        return False
    return bool(_dated(below)) and not any(is_data(row, below) for row in rows)


def _is_date(cell: str) -> bool:
    return not _DECIMAL.fullmatch(cell := cell.strip()) and is_dated(cell)


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or is_dated(cell) or is_clock_alone(cell)


def _dated(rows: Sequence[Row]) -> list[int]:
    """The columns that mostly hold dates."""
    columns = zip_longest(*(row[:100] for row in rows[:_ROWS_JUDGED]), fillvalue="")
    return [at for at, cells in enumerate(columns) if 2 * sum(_is_date(cell) for cell in cells) >= len(cells)]


def _bare(cell: str) -> str:
    return match[1].strip() if (match := _BRACKETED.fullmatch(cell)) else cell


def _are_units(cells: Row, below: Sequence[Row]) -> bool:
    if has_value(cells):
        return False
    filled = [cell for cell in cells if cell not in MISSING]
    known = [
        cell
        for cell in filled
        if is_unit(cell) or _BRACKETED.fullmatch(cell) or _NOT_A_UNIT.fullmatch(cell) or cell == "UTC"
    ]
    if _is_above_values(cells, below):
        return 2 * len(known) >= len(filled)
    return len(known) == len(filled) and (len(filled) > 1 or set(cells) <= {"-", ""})


def _is_above_values(cells: Row, below: Sequence[Row]) -> bool:
    """Whether a row without values is no reading: the others have dates, or it is blank where they begin."""
    return bool(_dated(below)) or (not cells[0] and bool(below) and all(row[0].strip() for row in below[:9]))


def _lacks_names(names: Row, others: Sequence[Row]) -> bool:
    """Whether a name is there twice, or is blank in a column that `others` fill."""
    filled = [name for name in names if name]
    return len(set(filled)) < len(filled) or any(
        not name and cell.strip() for row in others[:1] for name, cell in zip(names, row, strict=False)
    )


def _heads_groups(upper: Row, lower: Row) -> bool:
    """A title has one cell, or values. A row of groups names what `lower` leaves blank or repeats."""
    return len(upper) == len(lower) and not has_value(upper) and sum(bool(cell.strip()) for cell in upper) > 1


def _joined(upper: Row, lower: Row) -> list[str]:
    """A group's name stands over its first column only: "Milk", "" over "AM", "PM" gives "Milk PM" too."""
    names, group = [], ""
    for above, below in zip_longest(map(str.strip, upper), lower, fillvalue=""):
        group = above or (group if below else "")
        names.append(group if group == below else f"{group} {below}".strip())
    return names
