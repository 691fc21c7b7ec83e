"""The rows that were read, held compactly, with the place in a file of each."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.tables.cells import Fault
from byre.tables.source import Source
from byre.tables.spec import Column, Format, Order
from byre.tables.spelling import in_commonest_spelling

_EMPTY: dict[str, Any] = {"number": np.nan, "time": np.datetime64("NaT", "ms")}


@dataclass(frozen=True)
class Packed:
    """A column whose rows are `values[codes]`. A sensor gives few distinct values, so codes are small."""

    codes: NDArray[Any] | None
    values: NDArray[Any]
    filled: NDArray[Any] | None = None  # in a column that is mostly empty, the rows that `values` are for

    @classmethod
    def of(cls, codes: NDArray[np.intp], values: NDArray[Any]) -> "Packed":
        return cls(codes.astype(np.min_scalar_type(len(values))), values)

    @classmethod
    def of_rows(cls, rows: NDArray[Any]) -> "Packed":
        """Of numbers or times."""
        if len(rows) > 4096:
            if 10 * len(filled := np.flatnonzero(~np.isnan(rows))) < len(rows):
                return cls(None, rows[filled], filled.astype(np.int32))
            codes, values = pd.factorize(rows.view(np.int64))
            if 2 * len(values) < len(rows):
                return cls.of(codes, values.view(rows.dtype))
        return cls(None, rows.copy())

    def write_to(self, rows: NDArray[Any]) -> None:
        values = self.values if self.codes is None else self.values[self.codes]
        rows[slice(None) if self.filled is None else self.filled] = values


@dataclass(frozen=True)
class Bookmark:
    """How far a file has been read, and what it has shown. `asdict` of it can be stored as JSON."""

    offset: int = 0
    line: int = 0
    fingerprint: int = 0
    decimal_marks: str = ""
    date_orders: dict[str, Order] = field(default_factory=dict)  # by column
    last_cells: dict[str, str] = field(default_factory=dict)  # by position, for `fill_down`


@dataclass(frozen=True)
class Piece:
    """The rows of one chunk of one file. The dictionaries are by the names that were asked for."""

    source: Source
    lines: Sequence[int] | NDArray[np.intp]
    headers: dict[str, str]  # as a message names them
    columns: dict[str, Packed]
    written_times: dict[str, Packed]
    units: dict[str, str]
    details: dict[str, str]
    faults: list[Fault]
    bookmark: Bookmark = field(default_factory=Bookmark)
    waits: bool = False


class Table:
    """`frame` has the requested columns that exist, under the requested names, with a row for each data row.

    Text is stripped, numbers are float64, and times are UTC as datetime64[ms]. Missing is NaN or NaT.
    `table[name]` gives one column, with text as categories, and needs far less memory than `frame`.
    """

    def __init__(self, pieces: Sequence[Piece], columns: Sequence[Column]) -> None:
        self.pieces = pieces
        self._kinds = {
            column.name: column.kind
            for column in columns
            if any(column.name in each.columns for each in pieces)
        }
        self._starts = [0, *accumulate(len(piece.lines) for piece in pieces)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __contains__(self, name: object) -> bool:
        return name in self._kinds

    def __getitem__(self, name: str) -> "pd.Series[Any]":
        if (kind := self._kinds[name]) not in _EMPTY:
            packed = [piece.columns.get(name) for piece in self.pieces]
            return pd.Series(self._categories(packed, respelt=kind == "name"), name=name)
        rows = np.full(len(self), _EMPTY[kind])
        for start, piece in zip(self._starts, self.pieces, strict=False):
            if name in piece.columns:
                piece.columns[name].write_to(rows[start : start + len(piece.lines)])
        return pd.Series(rows, name=name, copy=False)

    @cached_property
    def frame(self) -> pd.DataFrame:
        columns = {name: np.asarray(self[name]) for name in self}
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self)))

    def where(self, row: int, column: str) -> str:
        """The place of a cell as the user sees it: "FILE, line N, column 'x'"."""
        at = bisect_right(self._starts, row) - 1
        piece = self.pieces[at]
        return place(
            piece.source, piece.lines[row - self._starts[at]], piece.headers.get(column, repr(column))
        )

    def raw(self, column: str) -> "pd.Series[Any]":
        """A time column's cells as written. A date and a time in two columns are joined by a space."""
        return pd.Series(np.asarray(self.written(column)), name=column, dtype=object)

    def written(self, column: str) -> pd.Categorical:
        """`raw`, in less memory."""
        return self._categories([piece.written_times.get(column) for piece in self.pieces])

    @property
    def faults(self) -> list[Fault]:
        """What was read past: bad cells and rows under `skip_bad`, and doubts too small to stop for."""
        kinds: dict[tuple[Path, str, str], Fault] = {}
        for piece in self.pieces:
            for fault in piece.faults:
                kind = piece.source.path, fault.column, fault.message.rpartition("; ")[2][:20]
                first = kinds.get(kind, replace(fault, count=0))
                kinds[kind] = replace(first, count=first.count + fault.count)
        return list(kinds.values())

    @property
    def units(self) -> dict[str, str]:
        """The unit that each number column is in, where the caller or the file has named one."""
        return {name: unit for piece in self.pieces for name, unit in piece.units.items() if unit}

    @property
    def details(self) -> dict[str, str]:
        """What the first file's title rows say, such as {"Animal name": "Daisy"}."""
        return self.pieces[0].details

    @property
    def bookmark(self) -> Bookmark:
        return self.pieces[-1].bookmark

    @property
    def waits(self) -> bool:
        """Whether a `growing` file's last line was left for later, as it has no line end yet."""
        return self.pieces[-1].waits

    @property
    def settled(self) -> dict[str, str]:
        """The settings that these rows showed, and that a shorter export from the same program may need."""
        marks = {mark for piece in self.pieces for mark in piece.bookmark.decimal_marks}
        orders = {order for piece in self.pieces for order in piece.bookmark.date_orders.values()}
        found: dict[str, set[Any]] = {"date_order": orders, "decimal": marks}
        return {setting: min(values) for setting, values in found.items() if len(values) == 1}

    @property
    def name(self) -> str:
        paths = list(dict.fromkeys(piece.source.path for piece in self.pieces))
        return f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 1 else str(paths[0])

    def format_of(self, row: int) -> Format:
        """The settings with which a row's file was read."""
        return self.pieces[bisect_right(self._starts, row) - 1].source.format

    def files(self) -> NDArray[Any]:
        """For each row, the number of its file."""
        numbers = pd.factorize(np.array([str(piece.source.path) for piece in self.pieces], object))[0]
        return np.repeat(numbers.astype(np.min_scalar_type(numbers.max())), np.diff(self._starts))

    def _categories(self, parts: Sequence[Packed | None], respelt: bool = False) -> pd.Categorical:
        known = [part.values if part else np.array([np.nan], object) for part in parts]
        numbers, texts = pd.factorize(np.concatenate(known))
        codes = np.empty(len(self), np.int32)
        offsets = accumulate(map(len, known), initial=0)
        for part, offset, start, end in zip(parts, offsets, self._starts, self._starts[1:], strict=False):
            codes[start:end] = numbers[offset:][part.codes] if part else -1
        if respelt:
            uses = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
            spelt = np.array(in_commonest_spelling(texts.tolist(), uses.tolist()), object)
            numbers, texts = pd.factorize(spelt, sort=True)
            codes = np.r_[numbers, -1].astype(np.int32)[codes]
        return pd.Categorical.from_codes(codes, pd.Index(texts), validate=False)


def place(source: Source, line: int, header: str) -> str:
    return f"{source.place(line)}, {'row' if source.rows_are == 'column' else 'column'} {header}"
