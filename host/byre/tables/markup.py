"""The tables in a web page or in Excel's XML, both of which herd programs save under the name .xls."""

import re
from html.parser import HTMLParser

_ROWS, _CELLS = ("tr", "row"), ("td", "th", "cell")
_MOST_SPANNED = 20_000


def read(text: str) -> list[list[list[str]]]:
    """The rows of each table, or nothing if the text is not such a page."""
    if not re.match(r"\s*<", text):
        return []
    parser = _Parser()
    parser.feed(text)
    parser.close()
    return [rows for table in parser.tables if (rows := table.finished())]


class _Table:
    def __init__(self) -> None:
        self.rows: list[list[list[str]]] = []  # a cell is the parts of its text
        self.cell: list[str] | None = None
        self._spans: dict[int, tuple[int, list[str]]] = {}  # by column: the last row of a tall cell, and it

    def add_cell(self, attributes: dict[str, str | None]) -> None:
        def number(name: str, default: int) -> int:
            value = attributes.get(name) or ""
            return min(int(value), _MOST_SPANNED) if value.isdecimal() and len(value) < 9 else default

        row = self.rows[-1]
        while len(row) < number("ss:index", 0) - 1 or self._spans.get(len(row), (0,))[0] >= len(self.rows):
            last, above = self._spans.get(len(row), (0, []))
            row.append(above if last >= len(self.rows) else [])
        self.cell = []
        self._spans[len(row)] = len(self.rows) + number("ss:mergedown", number("rowspan", 1) - 1), self.cell
        row += [self.cell, *[[]] * number("ss:mergeacross", number("colspan", 1) - 1)]
        del row[_MOST_SPANNED + 1 :]

    def finished(self) -> list[list[str]]:
        rows = [[" ".join("".join(cell).split()) for cell in row] for row in self.rows]
        width = max(map(len, rows), default=0)
        return [row + [""] * (width - len(row)) for row in rows]


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.tables: list[_Table] = []
        self._open: list[_Table] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "table":
            self.tables.append(_Table())
            self._open.append(self.tables[-1])
        elif self._open and tag in _ROWS:
            self._open[-1].rows.append([])
        elif self._open and tag in _CELLS and self._open[-1].rows:
            self._open[-1].add_cell(dict(attrs))
        elif tag == "br":
            self.handle_data(" ")

    def handle_endtag(self, tag: str) -> None:
        if self._open and tag == "table":
            self._open.pop()
        elif self._open and tag in (*_CELLS, *_ROWS):
            self._open[-1].cell = None

    def handle_data(self, data: str) -> None:
        if self._open and (cell := self._open[-1].cell) is not None:
            cell.append(data)
