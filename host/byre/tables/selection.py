"""Decides which of a file's columns hold each column that was asked for."""

from collections.abc import Callable, Sequence

from byre.errors import ByreError
from byre.tables.cells import MISSING
from byre.tables.header import HEADER_SEARCH_ROWS, Header
from byre.tables.names import listed
from byre.tables.spec import Column
from byre.tables.times import is_clock_alone, is_date_alone


def select(header: Header, columns: Sequence[Column]) -> dict[str, tuple[int, ...]]:
    """The position of each column that exists, or two for a time that is split into date and clock."""
    positions: dict[str, tuple[int, ...]] = {}
    # Which time the file's "Date" and "Time" stand for is certain only if just one is needed.
    needed_times = [column for column in columns if column.kind == "time" and column.required]
    for column in columns:
        found = header.names.find(column)
        if len(found) > 1:
            raise ByreError(
                f"{header.source.name}, line {header.last_line}: columns {found[0] + 1} and {found[1] + 1} "
                f"could both be {column.name!r}; rename or delete one"
            )
        if column.kind == "time":
            found = _with_other_half(header, found, needed_times == [column])
        if found:
            positions[column.name] = tuple(found)
    missing = [column.name for column in columns if column.required and column.name not in positions]
    if missing:
        raise _missing(header, missing, {at for found in positions.values() for at in found})
    return positions


def _with_other_half(header: Header, found: list[int], is_the_time: bool) -> list[int]:
    pairs = [
        [date, clock]
        for date, clock in header.names.date_clock_pairs()
        if _holds(header, date, is_date_alone) and _holds(header, clock, is_clock_alone)
    ]
    if not found:
        return pairs[0] if is_the_time and len(pairs) == 1 else []
    pairs = [pair for pair in pairs if found[0] in pair]
    if not pairs and _holds(header, found[0], is_clock_alone):
        dates = [at for at in range(len(header.names.cells)) if _holds(header, at, is_date_alone)]
        pairs = [[date, found[0]] for date in dates]
    return pairs[0] if len(pairs) == 1 else found


def _holds(header: Header, position: int, test: Callable[[str], bool]) -> bool:
    """Whether most of the column's first values pass, so that one bad cell is still reported as such."""
    cells = (row[position].strip() for row in header.sample if position < len(row))
    passed = [test(cell) for cell in cells if cell not in MISSING]
    return 2 * sum(passed) > len(passed)


def _missing(header: Header, missing: list[str], taken: set[int]) -> ByreError:
    fact = f"{header.source.name}, line {header.last_line}: no column {missing[0]!r}"
    if len(missing) > 1:
        fact += f" (nor {listed(missing[1:])})"
    if nearest := header.names.nearest(missing[0], taken):
        return ByreError(f"{fact}; did you mean {nearest!r}? Make the two names agree")
    present = listed([cell[:40] for cell in header.names.cells if cell])
    fix = "add or rename it" if taken else f"a header row must be among the first {HEADER_SEARCH_ROWS} rows"
    return ByreError(f"{fact} among {present}; {fix}")
