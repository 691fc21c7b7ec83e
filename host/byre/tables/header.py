"""Finds a table's delimiter and its header, below any title rows."""

import csv
import io
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from byre.errors import ByreError
from byre.tables import header_rows
from byre.tables.cells import MISSING
from byre.tables.names import Names, key
from byre.tables.source import Source, transposed
from byre.tables.spec import Column
from byre.tables.units import split_header

MAX_COLUMNS = 20_000
HEADER_SEARCH_ROWS = 200

# Rarest in ordinary text first: that one wins a tie.
_DELIMITERS = "\t;|,"
_SAMPLE_CELLS = 40_000
_EXCEL_HINT = re.compile(r'"?sep=([\t;|,])"?\n')


@dataclass(frozen=True)
class Header:
    """A header, on lines `line` to `last_line` (counted from 1), and the first rows below it."""

    source: Source
    delimiter: str
    line: int
    last_line: int
    names: Names
    sample: list[list[str]]
    matches: int = 0
    unit_row: Sequence[str] = ()
    details: dict[str, str] = field(default_factory=dict)  # from title rows, such as "Animal name: Daisy"

    def unit(self, position: int) -> str:
        """The unit or time zone that the header states for a column."""
        below = self.unit_row[position] if position < len(self.unit_row) else ""
        return split_header(self.names.cells[position])[1] or below


def find_header(sources: Sequence[Source], columns: Sequence[Column]) -> Header:
    """Picks the sheet, delimiter and row that name most of `columns`, or else look most like a header."""
    path, format = sources[0].path, sources[0].format
    headers = [header for source in sources if (header := _best_header(source, columns))]
    if format.transposed:
        turned = [transposed(header.source, header.delimiter) for header in headers]
        headers = [header for source in turned if (header := _best_header(source, columns))]
    if not headers:
        raise ByreError(f"{path} is empty; a table needs a header row and a row for each reading")
    most = max(header.matches for header in headers)
    best = [header for header in headers if header.matches == most]
    best = [header for header in best if header.sample] or best
    best = [header for header in best if any(map(header_rows.has_value, header.sample))] or best  # no notes
    if len(best) > 1:
        sheets = ", ".join(repr(header.source.sheet) for header in best)
        choice = format.advice("sheet", "NAME")
        raise ByreError(f"{path} has several sheets ({sheets}); choose one with {choice}")
    header, cells = best[0], best[0].names.cells
    if len(cells) > MAX_COLUMNS:
        raise ByreError(f"{path} has more than {MAX_COLUMNS:,} columns, the limit; export fewer")
    if not most and header_rows.is_data(cells, header.sample):
        raise no_header(header)
    return header


def no_header(header: Header) -> ByreError:
    example = header.source.format.advice("header", ["cow", "time", "..."])
    return ByreError(
        f"{header.source.place(header.line)}: the first row holds readings, so the file has no header; "
        f"add one, or name its {len(header.names.cells)} columns in order, as in {example}"
    )


def _best_header(source: Source, columns: Sequence[Column]) -> Header | None:
    hint = _EXCEL_HINT.match(source.head)
    delimiters = source.delimiter or (hint[1] if hint else _DELIMITERS)
    text = source.head.replace("\0", "")
    text = text[hint.end() - 1 :] if hint else text
    candidates = []
    for delimiter in [mark for mark in delimiters if mark in text] or delimiters[-1]:
        lines, rows = _first_rows(text, delimiter)
        if rows:
            find = _named_by_user if source.format.header else _named_by_file
            header = find(source, delimiter, lines, rows, columns)
            candidates.append(replace(header, matches=_matches(header.names, columns)))
    return max(candidates, key=_merit, default=None)


def _named_by_user(
    source: Source, delimiter: str, lines: list[int], rows: list[list[str]], _: Sequence[Column]
) -> Header:
    names = source.format.header
    at = next((at for at, row in enumerate(rows) if len(row) >= len(names) and header_rows.has_value(row)), 0)
    above = lines[at - 1] if at else lines[0] - 1
    return Header(source, delimiter, above, above, Names(names), rows[at:], details=_details(rows[:at]))


def _named_by_file(
    source: Source, delimiter: str, lines: list[int], rows: list[list[str]], columns: Sequence[Column]
) -> Header:
    at = 0 if source.rows_are == "record" else _likeliest_header(rows)
    wanted = {key(name) for column in columns for name in (column.name, *column.aliases)}
    stack = header_rows.stack(rows, at)
    matches = _matches(Names(stack.names), columns)
    # The names that were asked for outweigh a row's shape.
    for other, row in enumerate(rows if matches < len(columns) else ()):
        if not wanted.isdisjoint(map(key, row)) and (count := _matches(Names(row), columns)) > matches:
            stack, matches = header_rows.stack(rows, other), count
    first, last = lines[stack.first], lines[stack.last]
    details = _details(rows[: stack.first])
    return Header(
        source, delimiter, first, last, Names(stack.names), rows[stack.last + 1 :], 0, stack.units, details
    )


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
    if rows[0][0] == "TOA5" and len(rows) > 1:  # Campbell Scientific's loggers describe themselves first
        return 1
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in rows]
    reach = statistics.median_low(cells[-1] for cells in filled)
    reaching = {at: len(cells) for at, cells in enumerate(filled) if cells[-1] >= reach}
    # Two rows that ran together are wider than the rest, and are no measure for the header.
    usual = statistics.median_high(map(len, rows))
    most = max((count for at, count in reaching.items() if len(rows[at]) <= usual), default=1)
    full = [at for at, count in reaching.items() if 3 * count >= 2 * most]
    # A title such as "Serial number,1001" can be as full as the header, but it holds a value.
    wordy = (at for at in full[:20] if not header_rows.has_value(rows[at]))
    below = next(wordy, full[0])
    return below if header_rows.are_titles(rows[full[0] : below], rows[below + 1 :]) else full[0]


def _details(titles: list[list[str]]) -> dict[str, str]:
    """A label and its value, in two cells or in one with a colon."""
    details: dict[str, str] = {}
    for row in titles:
        cells = [cell.strip() for cell in row if cell.strip()]
        cells = [part.strip() for part in cells[0].split(":", 1)] if len(cells) == 1 else cells
        for label, value in zip(cells[::2], cells[1::2], strict=False):
            if value not in MISSING:
                details.setdefault(label.strip("#: "), value)
    return details


def _matches(names: Names, columns: Sequence[Column]) -> int:
    return sum(bool(names.find(column)) for column in columns)


def _merit(header: Header) -> tuple[int, bool, float]:
    """The right delimiter gives the names asked for, several columns, and rows as wide as the header."""
    width = len(header.names.cells)
    alike = sum(len(row) == width for row in header.sample)
    # Rows above the header count against it: a decimal comma splits the data rows but not the true header.
    return header.matches, width > 1 and alike > 0, (alike + 1) / (len(header.sample) + max(header.line, 1))
