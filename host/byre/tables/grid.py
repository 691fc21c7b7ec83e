"""Splits the rows below a header into cells, and knows the line that each came from."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice, repeat

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables.cells import MISSING
from byre.tables.header import Header

MAX_ROWS = 20_000_000

_MAX_FOOTER_ROWS = 20
_UNIT = re.compile(
    r"[(\[][^\d(\[].*[)\]]|(°|deg ?)[CF]|%|pH|pp[mb]|UTC|[ydmhs]{2,4}([-/.: ][ydmhs]{2,4})+"
    r"|([kmµ]?[glms]|min|h|d|days?|cm|cells)(/\w+[²³]?)?",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)


class Grid:
    """The data rows of a table. pandas pads short rows and hides line numbers, so rows are measured here."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._name = header.source.name
        stream = io.BytesIO(header.source.data)
        header_line = list(islice(stream, header.last_line))[-1]
        self._body = stream.read()
        if self._body.count(b"\n") > MAX_ROWS:
            raise ByreError(
                f"{self._name} has more than {MAX_ROWS:,} rows, the limit; export a shorter period"
            )
        measure = self._measure_quoted if b'"' in self._body else self._measure_plain
        self._starts, widths, self._is_data = measure()
        self._drop_repeated_headers(header_line)
        self._drop_units_row()
        self._drop_footer()
        if not self._is_data.any():
            raise ByreError(
                f"{self._name} has no rows below its header on line {header.last_line}; export it again"
            )
        self.lines: NDArray[np.int64] = self._starts[:-1][self._is_data] + header.last_line + 1
        self._check_widths(widths[self._is_data])
        self._keep_data_rows()
        self._check_overflow(int(widths[self._is_data].max()))

    def read(self, positions: Collection[int], numeric: Collection[int] = ()) -> pd.DataFrame:
        """Columns by position, as text. Those in `numeric` come as floats, or raise ValueError."""
        return pd.read_csv(
            io.BytesIO(self._body),
            sep=self._header.delimiter,
            header=None,
            names=range(self._width),
            index_col=False,
            usecols=list(positions),
            dtype={at: np.float64 if at in numeric else object for at in positions},
            na_values=dict.fromkeys(numeric, MISSING),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
        )

    def _measure_plain(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
        """Each row's first line (and then the end), its number of cells, and whether any is filled."""
        delimiter = self._header.delimiter.encode()
        widths = np.fromiter(map(bytes.count, io.BytesIO(self._body), repeat(delimiter)), np.int64) + 1
        content = map(bytes.lstrip, io.BytesIO(self._body), repeat(delimiter + b" \t\n"))
        return np.arange(len(widths) + 1), widths, np.fromiter(map(bool, content), np.bool_)

    def _measure_quoted(self) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
        # The added line is a row of its own, unless a quote that was never closed swallows it.
        text = io.StringIO(self._body.decode().removesuffix("\n") + "\n\n")
        reader = csv.reader(text, delimiter=self._header.delimiter, skipinitialspace=True)
        starts, widths, filled = [0], [], []
        try:
            for row in reader:
                starts.append(reader.line_num)
                widths.append(len(row))
                filled.append(bool("".join(row).strip()))
        except csv.Error:
            raise self._open_quote(starts[-1]) from None
        if widths[-1]:
            raise self._open_quote(starts[-2])
        return np.array(starts[:-1]), np.array(widths[:-1]), np.array(filled[:-1])

    def _open_quote(self, start: int) -> ByreError:
        line = start + self._header.last_line + 1
        return ByreError(f"{self._name}, line {line}: a quotation mark is never closed; close or remove it")

    def _drop_repeated_headers(self, header_line: bytes) -> None:
        """Exports that were joined end to end repeat their header."""
        if self._body.startswith(header_line) or b"\n" + header_line in self._body:
            repeated = np.fromiter(map(header_line.__eq__, io.BytesIO(self._body)), np.bool_)
            self._is_data &= ~repeated[self._starts[:-1]]

    def _drop_units_row(self) -> None:
        first = [cell.strip() for row in self._header.sample[:1] for cell in row]
        units = [cell for cell in first if cell not in MISSING]
        if (
            len(first) > 1
            and all(map(_UNIT.fullmatch, units))
            and (len(units) > 1 or set(first) <= {"-", ""})
        ):
            self._is_data[np.argmax(self._is_data)] = False

    def _drop_footer(self) -> None:
        """Drops a closing row of totals, and closing notes of one cell that a blank row or "#" sets apart."""
        if sum(map(bool, self._header.names.cells)) < 2:
            return
        tail_lines = int(self._starts[-1] - self._starts[max(len(self._is_data) - _MAX_FOOTER_ROWS, 0)])
        tail = self._body[-(1 << 20) :].decode(errors="ignore").removesuffix("\n").split("\n")[-tail_lines:]
        for back, line in enumerate(reversed(tail), 1):
            row = len(self._is_data) - back
            if row < 0 or self._starts[row + 1] - self._starts[row] > 1:
                return
            cells = [cell for part in line.split(self._header.delimiter) if (cell := part.strip(' "'))]
            if not cells or self._is_summary(cells[0]) or (len(cells) == 1 and cells[0][0] in "#`"):
                self._is_data[row:] = False
            elif len(cells) > 1 or not re.search(r"[^\W\d_]{3}", cells[0]):
                return

    def _is_summary(self, label: str) -> bool:
        # A word that other rows use too is a value: a herd's hygiene can be "Average".
        return bool(_SUMMARY.fullmatch(label)) and self._body.count(label.encode()) == 1

    def _check_widths(self, widths: NDArray[np.int64]) -> None:
        cells = self._header.names.cells
        named = max(at for at, cell in enumerate(cells) if cell) + 1
        # Some programs end every data row with a delimiter. On a few rows only, it is a cell split in two.
        usual = int(np.bincount(widths).argmax())
        wrong = np.flatnonzero((widths < named) | (widths > max(len(cells), usual)))
        if len(wrong):
            raise self._ragged(wrong[0], int(widths[wrong[0]]))
        self._width = int(widths.max())

    def _keep_data_rows(self) -> None:
        if not self._is_data.all():
            keep = np.repeat(self._is_data, np.diff(self._starts)).tolist()
            self._body = b"".join(
                line for line, kept in zip(io.BytesIO(self._body), keep, strict=True) if kept
            )

    def _check_overflow(self, width: int) -> None:
        beyond = range(len(self._header.names.cells), width)
        if beyond:
            filled = np.flatnonzero((self.read(beyond).fillna("") != "").any(axis=1))
            if len(filled):
                raise self._ragged(filled[0], width)

    def _ragged(self, row: int, width: int) -> ByreError:
        expected = len(self._header.names.cells)
        fix = (
            "complete or delete the row"
            if width < expected
            else f"put quotes round any value that holds {self._header.delimiter!r}, or name the extra column"
        )
        return ByreError(
            f"{self._name}, line {self.lines[row]}: the row has {width} cell{'s' * (width != 1)} "
            f"but the header has {expected}; {fix}"
        )
