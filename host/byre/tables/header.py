"""Finds a table's delimiter and its header row, below any title rows."""

import csv
import io
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from byre.errors import ByreError
from byre.tables.names import Names, key
from byre.tables.source import Source
from byre.tables.spec import Column

MAX_COLUMNS = 20_000
HEADER_SEARCH_ROWS = 200

# Rarest in ordinary text first: that one wins a tie.
_DELIMITERS = "\t;|,"
_SAMPLE_BYTES = 1 << 20
_SAMPLE_CELLS = 40_000
_EXCEL_HINT = re.compile(rb'"?sep=([\t;|,])"?\n')


@dataclass(frozen=True)
class Header:
    """A header row, which ends on line `last_line` (counted from 1), and the first rows below it."""

    source: Source
    delimiter: str
    last_line: int
    names: Names
    sample: list[list[str]]
    matches: int


def find_header(sources: Sequence[Source], columns: Sequence[Column], path: str) -> Header:
    """Picks the sheet, delimiter and row that name most of `columns`, or else look most like a header."""
    headers = [header for source in sources if (header := _best_header(source, columns))]
    if not headers:
        raise ByreError(f"{path} is empty; a table needs a header row and a row for each reading")
    most = max(header.matches for header in headers)
    best = [header for header in headers if header.matches == most]
    best = [header for header in best if header.sample] or best
    if len(best) > 1:
        sheets = ", ".join(repr(header.source.sheet) for header in best)
        raise ByreError(f"{path} has several sheets ({sheets}); choose one with --set table.sheet=NAME")
    if len(best[0].names.cells) > MAX_COLUMNS:
        raise ByreError(f"{path} has more than {MAX_COLUMNS:,} columns, the limit; export fewer")
    return best[0]


def _best_header(source: Source, columns: Sequence[Column]) -> Header | None:
    if source.sheet is not None:
        delimiters = "\t"
    elif hint := _EXCEL_HINT.match(source.data):
        delimiters = hint[1].decode()
    else:
        delimiters = _DELIMITERS
    text = source.data[:_SAMPLE_BYTES].decode(errors="ignore")
    wanted = {key(name) for column in columns for name in (column.name, *column.aliases)}
    candidates = []
    for delimiter in [mark for mark in delimiters if mark in text] or delimiters[-1]:
        lines, rows = _first_rows(text, delimiter)
        if not rows:
            continue
        at = _likeliest_header(rows)
        matches = _matches(rows[at], columns)
        # The names that were asked for outweigh a row's shape.
        for other, row in enumerate(rows):
            if not wanted.isdisjoint(map(key, row)) and (count := _matches(row, columns)) > matches:
                at, matches = other, count
        header = Header(source, delimiter, lines[at], Names(rows[at]), rows[at + 1 :], matches)
        candidates.append(header)
    return max(candidates, key=_merit, default=None)


def _first_rows(text: str, delimiter: str) -> tuple[list[int], list[list[str]]]:
    """The first rows that are not blank, and the line that each ends on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    lines, rows, cells = [], [], 0
    try:
        for row in islice((row for row in reader if "".join(row).strip()), HEADER_SEARCH_ROWS):
            lines.append(reader.line_num)
            rows.append(row)
            if (cells := cells + len(row)) > _SAMPLE_CELLS:
                break
    except csv.Error:
        pass  # Likely the wrong delimiter. If it is the right one, reading the rows reports the place.
    return lines, rows


def _likeliest_header(rows: list[list[str]]) -> int:
    """The first row that is nearly as full as any, and reaches as far right as most do."""
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in rows]
    reach = statistics.median_low(cells[-1] for cells in filled)
    reaching = {at: len(cells) for at, cells in enumerate(filled) if cells[-1] >= reach}
    most = max(reaching.values())
    return next(at for at, count in reaching.items() if 3 * count >= 2 * most)


def _matches(row: list[str], columns: Sequence[Column]) -> int:
    names = Names(row)
    return sum(bool(names.find(column)) for column in columns)


def _merit(header: Header) -> tuple[int, bool, float]:
    """The right delimiter gives the names asked for, several columns, and rows as wide as the header."""
    width = len(header.names.cells)
    alike = sum(len(row) == width for row in header.sample)
    # Rows above the header count against it: a decimal comma splits the data rows but not the true header.
    return header.matches, width > 1 and alike > 0, (alike + 1) / (len(header.sample) + header.last_line)
