"""Splits a chunk's rows into cells, and knows the line that each came from."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import chain, islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.tables.cells import Fault, Faults
from byre.tables.header import Header
from byre.tables.source import Chunk

_MAX_FOOTER_ROWS = 20
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totaal|totale|sum|summe|som|gesamt\w*|average|avg|mean|median"
    r"|durchschnitt|mittelwert|gemiddelde?|moyenne|promedio|percent"
    r"|min(imum)?|max(imum)?|count|anzahl|aantal|std\.? ?dev)\b[\s:=\d.,]*",
    re.IGNORECASE,
)
_RULE_MARKS = b"=-_*~+"


class Grid:
    """The data rows of a chunk. pandas pads short rows and hides line numbers, so rows are measured here."""

    def __init__(self, header: Header, chunk: Chunk, faults: Faults) -> None:
        self._header, self._faults = header, faults
        self._delimiter = header.delimiter.encode()
        skipped = max(header.last_line - chunk.line, 0)
        self._first_line = chunk.line + skipped + 1
        self._body = chunk.text[sum(map(len, islice(io.BytesIO(chunk.text), skipped))) :]
        if b"\0" in self._body:
            self._remove_nuls(chunk.is_unfinished and not header.source.format.growing)
        if b'"' in self._body:
            self._quote_ditto_marks()
        self._edges = np.r_[0, np.flatnonzero(np.frombuffer(self._body, np.uint8) == ord("\n")) + 1]
        # For each line, the number of cells in the row that starts on it. It is 0 where no data row does.
        self._widths = self._measure_quoted() if b'"' in self._body else self._measure_plain()
        self._drop_blanks_and_rules()
        self._drop_repeated_headers()
        if chunk.is_last:
            self._drop_footer(chunk.is_unfinished)
        self._check_widths()
        self._keep_data_rows()

    def read(
        self, positions: Collection[int], numeric: Collection[int] = (), missing: Collection[str] = ()
    ) -> pd.DataFrame:
        """Columns by position, as text. Those in `numeric` come as floats, or raise ValueError."""
        dtypes = {at: np.float64 if at in numeric else object for at in positions}
        if not len(self.lines) or not positions:
            return pd.DataFrame({at: pd.Series(dtype=dtype) for at, dtype in dtypes.items()})
        present = [at for at in positions if at < self._width]
        split = pd.read_csv(
            io.BytesIO(self._body),
            sep=self._header.delimiter,
            header=None,
            names=range(self._width),
            index_col=False,
            usecols=present or [0],
            dtype=dtypes,
            na_values=dict.fromkeys(numeric, missing),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
        return split.reindex(columns=list(positions))

    def _line(self, at: int) -> bytes:
        return self._body[self._edges[at] : self._edges[at + 1]]

    def _fault(self, at: int, complaint: str, count: int = 1) -> Fault:
        return Fault(f"{self._header.source.place(self._first_line + at)}: {complaint}", count)

    def _is_whole_row(self, line: bytes) -> bool:
        return line.count(self._delimiter) + 1 >= max(len(self._header.names.cells), 2)

    def _remove_nuls(self, is_unfinished: bool) -> None:
        """Some programs pad a cell with NULs. A power cut leaves them too, perhaps after half a row."""
        lines = self._body.split(b"\n")
        for at, line in enumerate(lines):
            before, nul, after = line.rpartition(b"\0")
            is_new_row = self._is_whole_row(after) and not after.lstrip(b'"').startswith(self._delimiter)
            if nul and (is_new_row or (is_unfinished and at == len(lines) - 2 and not after)):
                if before.strip(b"\0"):
                    self._faults.found.append(
                        self._fault(at, "a row was cut short, as by a power cut; it is left out")
                    )
                lines[at] = after
        self._body = b"\n".join(lines).replace(b"\0", b"")

    def _quote_ditto_marks(self) -> None:
        """A quotation mark alone in a cell is a ditto mark, and opens nothing."""
        edge = re.escape(self._delimiter)
        if not re.search(rb'"(?<![^%s\n]")(?![^%s\n])' % (edge, edge), self._body):
            return
        lines = self._body.split(b"\n")
        for at, line in enumerate(lines):
            cells = line.split(self._delimiter)
            if len(cells) == len(self._header.names.cells) > 1 and 0 < line.count(b'"') == cells.count(b'"'):
                lines[at] = line.replace(b'"', b'""""')
        self._body = b"\n".join(lines)

    def _measure_plain(self) -> NDArray[np.intp]:
        self._continues = np.zeros(len(self._edges) - 1, np.bool_)
        delimiters = np.flatnonzero(np.frombuffer(self._body, np.uint8) == self._delimiter[0])
        return np.diff(np.searchsorted(delimiters, self._edges)) + 1

    def _measure_quoted(self) -> NDArray[np.intp]:
        lines = self._body.decode().split("\n")[:-1]
        widths, self._continues = np.zeros(len(lines), np.intp), np.zeros(len(lines), np.bool_)
        start = 0
        while start < len(lines):
            start = self._measure_from(lines, start, widths) + 1
            if start <= len(lines):
                complaint = (
                    "a quotation mark is never closed, and would swallow the rows below; close or remove it"
                )
                self._faults.add(self._fault(start - 1, complaint))
        return widths

    def _measure_from(self, lines: list[str], first: int, widths: NDArray[np.intp]) -> int:
        """Measures rows up to one with a stray quotation mark, and returns its line, or else the end."""
        # The added line is a row of its own, unless a quote that was never closed swallows it.
        rest = chain((lines[at] for at in range(first, len(lines))), [""])
        reader = csv.reader(rest, delimiter=self._header.delimiter, skipinitialspace=True)
        start = first
        try:
            for row in reader:
                if (end := first + reader.line_num) > len(lines):
                    break
                if end - start > 1:
                    if sum(self._is_whole_row(self._line(at)) for at in range(start, end)) > 1:
                        break
                    self._continues[start + 1 : end] = True
                widths[start], start = len(row), end
        except csv.Error:
            pass
        return start

    def _drop_blanks_and_rules(self) -> None:
        filler = self._delimiter + b' \t\n"'
        firsts = np.frombuffer(self._body, np.uint8)[self._edges[:-1]]
        is_single = ~np.r_[self._continues[1:], False][: len(firsts)]
        edges = self._edges.tolist()
        for at in np.flatnonzero(np.isin(firsts, list(filler + _RULE_MARKS)) & is_single).tolist():
            line = self._body[edges[at] : edges[at + 1]]
            if not line.lstrip(filler + _RULE_MARKS) and re.search(rb"^[^=_*~+-]*$|[=_*~-]{3}", line):
                self._widths[at] = 0

    def _drop_repeated_headers(self) -> None:
        """Exports that were joined end to end repeat their header, and perhaps the titles above it."""
        lengths = np.diff(self._edges)
        for text in islice(io.StringIO(self._header.source.head), self._header.last_line):
            line = text.encode()
            if self._body.startswith(line) or b"\n" + line in self._body:
                alike = np.flatnonzero(lengths == len(line)).tolist()
                self._widths[[at for at in alike if self._line(at) == line]] = 0

    def _drop_footer(self, is_unfinished: bool) -> None:
        """Drops closing rows of totals, and closing notes of one cell."""
        if sum(map(bool, self._header.names.cells)) < 2:
            return
        count = end = len(self._widths)
        for at in reversed(range(max(count - _MAX_FOOTER_ROWS, 0), count)):
            parts = self._line(at).decode().split(self._header.delimiter)
            cells = [cell for part in parts if (cell := part.strip(' "\n'))]
            if self._continues[at]:
                return
            if not cells or not self._widths[at] or self._is_summary(cells[0]):
                self._widths[at:end] = 0
            elif len(cells) == 2 < len(self._header.names.cells) and cells[0][0].isalpha():
                if cells[0].endswith(":"):  # such as "Records:", and its value
                    self._widths[at] = 0
                end = at  # it may be a reading, so a blank row above it does not drop it
            elif len(cells) > 1 or not (cells[0][0] in "#`" or re.search(r"[^\W\d_]{3}", cells[0])):
                return
            # One word with nothing to set it apart may be a row that was cut short.
            elif cells[0][0] in "#`" or (" " in cells[0] and len(parts) == 1 and not is_unfinished):
                self._widths[at:end] = 0

    def _is_summary(self, label: str) -> bool:
        """A word that the first rows or others use too is a value: a cow can be called Max."""
        if not _SUMMARY.fullmatch(label) or self._body.count(label.encode()) > 1:
            return False
        return self._header.source.head.count(label) <= 1

    def _check_widths(self) -> None:
        cells = self._header.names.cells
        named = max(at for at, cell in enumerate(cells) if cell) + 1 if any(cells) else 0
        # Some programs end every data row with a delimiter. On a few rows only, it is a cell split in two.
        usual = Counter(map(len, self._header.sample or [cells])).most_common(1)[0][0]
        # Some loggers fill their last columns, such as a serial number, in the first row only.
        if len(self._header.sample) > 9 and len(self._header.sample[0]) >= named:
            named = min(named, max(usual, 2))
        widths = self._widths
        is_wrong = (widths > 0) & ((widths < named) | (widths > max(len(cells), usual)))
        for at in np.flatnonzero((widths > len(cells)) & ~is_wrong).tolist():
            end = at + 1
            while end < len(widths) and self._continues[end]:
                end += 1
            beyond = self._line(end - 1).rsplit(self._delimiter, widths[at] - len(cells))[1:]
            is_wrong[at] = bool(b"".join(beyond).strip(b' "\n'))
        if len(wrong := np.flatnonzero(is_wrong)):
            width = widths[wrong[0]]
            fix = (
                "complete or delete the row"
                if width < len(cells)
                else f"put quotes round any value with {self._header.delimiter!r}, or name the extra column"
            )
            fact = f"the row has {width} cell{'s' * int(width != 1)} but the header has {len(cells)}"
            self._faults.add(self._fault(wrong[0], f"{fact}; {fix}", len(wrong)))
            widths[wrong] = 0

    def _keep_data_rows(self) -> None:
        starts = np.flatnonzero(self._widths)
        self.lines: NDArray[np.intp] = starts + self._first_line
        self._width = int(self._widths.max(initial=0))
        owners = np.maximum.accumulate(np.where(self._continues, 0, np.arange(len(self._widths))))
        if not (is_kept := self._widths[owners] > 0).all():
            kept = np.repeat(is_kept, np.diff(self._edges))
            self._body = np.frombuffer(self._body, np.uint8)[kept].tobytes()
