"""Turns the chunks of one file into typed columns, and remembers the habits that they show."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.tables.amounts import Scale, joined
from byre.tables.cells import MISSING, Cells, Faults, distinct, to_text, undress
from byre.tables.grid import Grid
from byre.tables.header import Header
from byre.tables.names import key
from byre.tables.numbers import NumberReader
from byre.tables.order import DateOrder
from byre.tables.selection import Origin, select
from byre.tables.source import Chunk
from byre.tables.spec import Column, Format
from byre.tables.spelling import to_names
from byre.tables.table import Bookmark, Packed, Piece, place
from byre.tables.times import join_halves, to_times
from byre.tables.zones import stated_zone, to_utc

# A milking's place in the day, by what exports call it.
_MILKINGS = dict.fromkeys(("am", "morning", "morgen", "morgens", "früh", "ochtend", "matin"), 0)
_MILKINGS |= dict.fromkeys(("pm", "evening", "afternoon", "abend", "abends", "avond", "soir"), -1)


class Converter:
    def __init__(self, header: Header, columns: Sequence[Column], format: Format, after: Bookmark) -> None:
        self.header, self.format = header, format
        self.missing = MISSING | {word.strip() for word in format.missing}
        self.origins = select(header, columns, format)
        self.numbers = NumberReader(header, format, after.decimal_marks)
        self.scales = {
            (origin.column.name, at): Scale(header, at, origin.column, format)
            for origin in self.of_kind("number")
            for at in origin.positions
        }
        self.orders, self.zones = {}, {}
        for origin in self.of_kind("time"):
            name, cells = origin.column.name, header.names.cells
            notes = [note for at in origin.positions for note in (header.unit(at), cells[at]) if note]
            self.orders[name] = DateOrder(format, after.date_orders.get(name))
            self.zones[name] = stated_zone(header.source.place(header.line), notes, header.details, format)
        self.headers = {
            origin.column.name: " + ".join(repr(header.names.cells[at]) for at in origin.positions)
            for origin in self.origins
            if origin.positions
        }
        # What a piece keeps of the source, to name places with.
        self._source = replace(header.source, head="", held=None)

    def of_kind(self, *kinds: str) -> list[Origin]:
        return [origin for origin in self.origins if origin.column.kind in kinds]

    def convert(self, chunk: Chunk, last_cells: dict[str, str]) -> tuple[Piece, bool]:
        """The piece, and whether it ends in the hour that a clock change repeats."""
        rows = _Rows(self, chunk, dict(last_cells))
        texts = rows.texts()
        times, written, ends_in_doubt = rows.times(list(texts.values()))
        columns = texts | times | rows.numbers()
        orders = {name: each.order for name, each in self.orders.items() if each.order}
        marks = "".join(sorted(self.numbers.shown))
        line = chunk.line + chunk.text.count(b"\n") - (chunk.is_unfinished and not self.format.growing)
        lines: Any = rows.lines
        if len(lines) and rows.each == 1 and lines[-1] - lines[0] == len(lines) - 1:
            lines = range(lines[0], lines[-1] + 1)
        piece = Piece(
            self._source,
            lines,
            self.headers,
            columns,
            written,
            {name: scale.unit for (name, _), scale in self.scales.items()},
            self.header.details,
            rows.faults.found,
            Bookmark(chunk.end, line, 0, marks, orders, rows.last_cells),
            chunk.is_unfinished and self.format.growing and self.header.source.held is None,
        )
        return piece, ends_in_doubt


class _Rows:
    """One chunk, as it is converted. With columns for `each` milking, a row of the file gives several."""

    def __init__(self, file: Converter, chunk: Chunk, last_cells: dict[str, str]) -> None:
        self._file, self.last_cells = file, last_cells
        self.faults = Faults(file.format.skip_bad)
        grid = Grid(file.header, chunk, self.faults)
        self.each = max([len(origin.positions) for origin in file.origins if origin.way == "each"], default=1)
        self._lines, self.lines = grid.lines, np.repeat(grid.lines, self.each)
        self._split = self._read(grid)

    def _read(self, grid: Grid) -> pd.DataFrame:
        """The columns by position: plain numbers as floats, which is the quick way, and all else as text."""
        file = self._file
        positions = {at for origin in file.origins for at in origin.positions}
        numeric = positions - {
            at for origin in file.of_kind("text", "name", "time") for at in origin.positions
        }
        if numeric and file.numbers.expects_point():
            try:
                split = grid.read(positions, numeric, file.missing)
            except ValueError:
                pass  # Some cell is no plain number. Reading it as text converts or reports it.
            else:
                if not any(np.isinf(split[at].to_numpy()).any() for at in numeric):
                    return split
        return grid.read(positions)

    def _cells(self, origin: Origin, at: int | None = None) -> Cells:
        file, name = self._file, origin.column.name
        if origin.constant:
            codes, values = distinct(np.full(len(self._lines), origin.constant, object), ())
        else:
            at = origin.positions[0] if at is None else at
            codes, values = distinct(self._split[at].to_numpy(object, na_value=""), file.missing)
            if file.format.fill_down and origin.column.kind in ("name", "time") and len(codes):
                filled = pd.Series(values[codes], dtype=object).replace("", None).ffill()
                codes, values = distinct(filled.fillna(self.last_cells.get(str(at), "")).to_numpy(), ())
                self.last_cells[str(at)] = values[codes[-1]]
        header = repr(file.header.names.cells[at] if at is not None else name)
        return Cells(
            codes, values, name, lambda row: place(file.header.source, self._lines[row], header), self.faults
        )

    def texts(self) -> dict[str, Packed]:
        columns = {}
        for origin in (*self._file.of_kind("name"), *self._file.of_kind("text")):
            cells = self._cells(origin)
            values = to_names(cells) if origin.column.kind == "name" else to_text(cells)
            columns[origin.column.name] = Packed.of(np.repeat(cells.codes, self.each), values)
        return columns

    def numbers(self) -> dict[str, Packed]:
        file = self._file
        origins = {origin.column.name: origin for origin in file.of_kind("number") if origin.positions}
        parts: dict[tuple[str, int], NDArray[np.float64]] = {}
        written = {}
        for (name, at), scale in file.scales.items():
            if (cells := self._split[at]).dtype == np.float64:
                parts[name, at] = scale.of_plain(cells.to_numpy())
            else:
                written[name, at] = self._cells(origins[name], at)
        for (part, own), amounts in zip(
            written.items(), file.numbers.convert(list(written.values())), strict=True
        ):
            parts[part] = own.spread(file.scales[part].of_cells(own, amounts, file.numbers))
        columns = {}
        for name, origin in origins.items():
            numbers = joined([parts[name, at] for at in origin.positions], origin.way)
            if len(numbers) < len(self.lines):  # a figure for the day goes with its last milking
                numbers = joined([*[np.full(len(numbers), np.nan)] * (self.each - 1), numbers], "each")
            columns[name] = Packed.of_rows(numbers)
        return columns

    def times(self, texts: list[Packed]) -> tuple[dict[str, Packed], dict[str, Packed], bool]:
        """The times, the same as written, and whether the last is in the hour that a clock change repeats."""
        file, columns, written, ends_in_doubt = self._file, {}, {}, False
        for origin in file.of_kind("time"):
            name, cells = origin.column.name, self._time_cells(origin)
            labels = [np.asarray(text.codes, np.intp) for text in texts[:4]]
            as_written = to_times(cells, file.orders[name])
            times, is_doubtful = to_utc(cells, as_written, file.zones[name], labels, file.format)
            columns[name], written[name] = Packed.of_rows(times), Packed.of(cells.codes, cells.values)
            ends_in_doubt |= is_doubtful
        return columns, written, ends_in_doubt

    def _time_cells(self, origin: Origin) -> Cells:
        file, date = self._file, self._cells(origin)
        if self.each > 1:
            date = replace(date, codes=np.repeat(date.codes, self.each))
            turns = np.tile(np.arange(self.each), len(self._lines))
            clock = replace(date, codes=turns, values=np.array(file.format.milking_times, object))
        elif origin.way:
            clock = self._cells(origin, origin.positions[1])
            clock = self._milking_times(clock) if origin.way == "milking" else clock
        else:
            return date
        codes, values = join_halves(date, clock)
        header = file.headers.get(date.column, repr(date.column))
        return replace(
            date,
            codes=codes,
            values=values,
            where=lambda row: place(file.header.source, self.lines[row], header),
        )

    def _milking_times(self, milkings: Cells) -> Cells:
        format = self._file.format
        times = format.milking_times
        known = {key(str(number)): time for number, time in enumerate(times, 1)}
        known |= {word: times[at] for word, at in _MILKINGS.items()}
        clocks = np.array([known.get(key(undress(value)), "") for value in milkings.values], object)
        example = format.advice("milking_times", ["05:00", "13:00", "21:00"])
        milkings.reject(
            np.flatnonzero((clocks == "") & (milkings.values != "")),
            f"is not a milking from 1 to {len(times)}; correct it, or give a time for each as in {example}",
        )
        return replace(milkings, values=clocks)
