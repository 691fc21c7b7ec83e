"""Decides where in a file each column that was asked for comes from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from byre.errors import ByreError
from byre.tables.cells import MISSING
from byre.tables.header import HEADER_SEARCH_ROWS, Header
from byre.tables.names import Names, key, listed
from byre.tables.spec import Column, Format
from byre.tables.times import (
    are_clock_numbers,
    has_one_other_date,
    is_clock_alone,
    is_date_alone,
    is_date_or_day_number,
)

_DATE_PARTS = (("year", "jahr", "jaar"), ("month", "monat", "maand"), ("day", "tag", "dag"))


@dataclass(frozen=True)
class Origin:
    """The positions of a column in the file, and how several are joined; or its one value for all rows.

    `way` is one of the ways in `Format.columns`, or for a time, its second half: "clock" or "milking".
    """

    column: Column
    positions: tuple[int, ...] = ()
    way: str = ""
    constant: str = ""


def headers_for(column: Column, format: Format) -> list[Column]:
    """The column, or what the settings say that the file has in its place."""
    given = format.columns.get(column.name)
    if given is None:
        return [column]
    headers = [given] if isinstance(given, str) else next(iter(given.values()))
    return [replace(column, name=header, aliases=()) for header in headers if header]


def select(header: Header, columns: Sequence[Column], format: Format) -> list[Origin]:
    """The origin of each column that exists."""
    origins, missing = [], []
    in_name = _in_file_name(header, format)
    # Which time the file's "Date" and "Time" stand for is certain only if just one is needed.
    needed_times = [column for column in columns if column.kind == "time" and column.required]
    for column in columns:
        parts = headers_for(column, format)
        found = [at for part in parts for at in _find(header, part)]
        given = format.columns.get(column.name, "")
        way = "" if isinstance(given, str) else next(iter(given))
        if way and column.kind != "number":
            raise ByreError(
                f"{column.name!r} is not a number, so it cannot be joined from several; give one column"
            )
        if column.kind == "time":
            found, way = _with_other_half(header, found, needed_times == [column], format)
        absent = [part.name for part in parts if not header.names.find(part)]
        if found and (column.kind == "time" or not absent):
            origins.append(Origin(column, tuple(found), way))
        elif constant := _constant(header, column, format, in_name):
            origins.append(Origin(column, constant=constant))
        elif column.required or found:
            if column.kind == "time":
                refuse_a_date_in_parts(header)
            missing += absent or [column.name]
    if missing:
        raise _missing(header, missing, {at for origin in origins for at in origin.positions})
    if len(
        {len(origin.positions) for origin in origins if origin.way == "each"} - {len(format.milking_times)}
    ):
        example = format.advice("milking_times", ["05:00", "13:00", "21:00"])
        raise ByreError(f"The columns under `each` need a time for each milking; give them as in {example}")
    return origins


def refuse_a_date_in_parts(header: Header, time: str | None = None) -> None:
    """Unless `time` is the header of another column, which holds the whole date."""
    parts = [header.names.find(Column(words[0], "text", aliases=words[1:])) for words in _DATE_PARTS]
    names = [header.names.cells[found[0]] for found in parts if found]
    if all(parts) and time in (None, *names):
        raise ByreError(
            f"{header.source.place(header.line)}: the date is split over the columns {listed(names)}; "
            "export it as one column, or join them with a spreadsheet's DATE()"
        )


def _find(header: Header, column: Column) -> list[int]:
    found = header.names.find(column)
    if len(found) > 1:
        raise ByreError(
            f"{header.source.place(header.line)}: columns {found[0] + 1} and {found[1] + 1} "
            f"could both be {column.name!r}; rename or delete one"
        )
    return found


def _in_file_name(header: Header, format: Format) -> dict[str, str]:
    """The parts of the file's name that a pattern such as "bolus_{cow}_*" picks out, by their keys."""
    if not format.file_name:
        return {}
    names = re.findall(r"\{([^{}]+)\}", format.file_name)
    texts = (re.escape(text).replace(r"\*", ".*") for text in re.split(r"\{[^{}]+\}", format.file_name))
    path = header.source.path
    stem = path.name.removesuffix(".gz").rpartition(".")[0] or path.name
    pattern = re.compile("(.+?)".join(texts), re.IGNORECASE)
    if not (match := pattern.fullmatch(stem) or pattern.fullmatch(path.name)):
        raise ByreError(
            f"{path}: its name does not fit file_name, {format.file_name!r}; rename it, or change that"
        )
    return dict(zip(map(key, names), match.groups(), strict=True))


def _constant(header: Header, column: Column, format: Format, in_name: dict[str, str]) -> str:
    """A value for the whole file, from its name or from a title row such as "Animal name: Daisy"."""
    for part in (column, *headers_for(column, format)):
        for name in (part.name, *part.aliases):
            if key(name) in in_name:
                return in_name[key(name)]
    if column.kind == "name" and (column.required or column.name in format.columns):
        labels = Names(list(header.details))
        for part in headers_for(column, format):
            if found := labels.find(part):
                return list(header.details.values())[found[0]]
    return ""


def _with_other_half(
    header: Header, found: list[int], is_the_time: bool, format: Format
) -> tuple[list[int], str]:
    if format.milking and found and is_the_time:
        if not (milking := _find(header, Column(format.milking, "text"))):
            raise _missing(header, [format.milking], set(found))
        return [*found, *milking], "milking"
    names = header.names
    pairs = [
        [date, clock]
        for date, clock in names.date_clock_pairs()
        if _holds(header, date, is_date_or_day_number)
        and (
            _holds(header, clock, is_clock_alone)
            or are_clock_numbers(names.cells[clock], _first_cells(header, clock))
            or has_one_other_date(_first_cells(header, clock), _first_cells(header, date))
        )
    ]
    if not found:
        return (pairs[0], "clock") if is_the_time and len(pairs) == 1 else ([], "")
    at = found[0]
    pairs = [pair for pair in pairs if at in pair]
    if not pairs and _holds(header, at, is_clock_alone):
        pairs = [[date, at] for date in range(len(names.cells)) if _holds(header, date, is_date_alone)]
        pairs = [pair for pair in pairs if pair[0] == at - 1] or pairs
    elif not pairs and at + 1 < len(names.cells) and names.is_clock(at + 1):
        pairs = [[at, at + 1]] * (
            _holds(header, at, is_date_alone) and _holds(header, at + 1, is_clock_alone)
        )
    return (pairs[0], "clock") if len(pairs) == 1 else (found, "")


def _holds(header: Header, position: int, test: Callable[[str], bool]) -> bool:
    """Whether most of the column's first values pass, so that one bad cell is still reported as such."""
    passed = [test(cell) for cell in _first_cells(header, position)]
    return 2 * sum(passed) > len(passed)


def _first_cells(header: Header, position: int) -> list[str]:
    cells = (row[position].strip() for row in header.sample if position < len(row))
    return [cell for cell in cells if cell not in MISSING]


def _missing(header: Header, missing: list[str], taken: set[int]) -> ByreError:
    fact = f"{header.source.place(max(header.line, 1))}: no column {missing[0]!r}"
    if len(missing) > 1:
        fact += f" (nor {listed(missing[1:])})"
    nearest = header.names.nearest(missing[0], taken)
    setting = header.source.format.advice("columns", nearest or "HEADER", of=missing[0])
    if nearest:
        return ByreError(f"{fact}; did you mean {nearest!r}? Make the two names agree, or use {setting}")
    present = listed([cell[:40] for cell in header.names.cells if cell])
    fix = f"add it, or give its header with {setting}"
    fix += "" if taken else f" (a header row must be among the first {HEADER_SEARCH_ROWS} rows)"
    return ByreError(f"{fact} among {present}; {fix}")
