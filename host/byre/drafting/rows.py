"""An export's rows, with each animal's together and in order of time."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import Format, Table


class Rows:
    """A row that does not say whose it is, or when, is left out. Columns are unpacked one at a time."""

    def __init__(self, table: Table, node: str | None, subject: str | None, time: str | None) -> None:
        self.table, self.node, self.subject, self.time = table, node, subject, time
        owners = [pd.Categorical(table[name]).codes for name in (node, subject) if name]
        times = table[time].to_numpy("datetime64[ms]") if time else np.zeros(len(table), "datetime64[ms]")
        is_placed = np.logical_and.reduce([~np.isnat(times), *(codes >= 0 for codes in owners)])
        order = np.lexsort((times, *reversed(owners))).astype(np.int32)
        self._order = order = order[is_placed[order]]
        is_first = np.zeros(len(order), np.bool_)
        for codes in owners:
            is_first[1:] |= np.diff(codes[order]) != 0
        self.series: NDArray[np.int32] = np.cumsum(is_first, dtype=np.int32)  # a number for each animal
        self.times_ms = times[order].view(np.int64)
        self._filled: dict[str, tuple[NDArray[np.bool_], NDArray[np.float64]]] = {}

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, name: str) -> "pd.Series[Any]":
        return pd.Series(self.table[name].array.take(self._order), name=name, copy=False)

    def filled(self, name: str) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        """Which rows have a number in this column, and those numbers."""
        if name not in self._filled:
            cells = self.table[name].to_numpy()
            is_filled = (~np.isnan(cells))[self._order]
            self._filled[name] = is_filled, cells[self._order[is_filled]]
        return self._filled[name]

    def steps(self, values: NDArray[Any], chosen: NDArray[np.bool_] | slice) -> NDArray[Any]:
        """From each of the chosen rows' `values` to the same animal's next."""
        return np.diff(values)[np.diff(self.series[chosen]) == 0]

    def clash_share(self, numbers: list[str]) -> float:
        """Of rows that have the animal and time of another, but a different number in some column."""
        repeats = np.flatnonzero((np.diff(self.series) == 0) & (np.diff(self.times_ms) == 0))
        clashes = np.zeros(len(repeats), np.bool_)
        for name in numbers[:8] if len(repeats) else ():
            values = self[name].to_numpy()
            clashes |= np.abs(values[repeats + 1] - values[repeats]) > 0
        return clashes.sum() / max(1, len(self))

    def check_names(self, format: Format) -> None:
        """Too few rows to draft from are left where a name or a date is written only when it changes."""
        if 2 * len(self) > len(self.table):
            return
        column = max(
            filter(None, (self.node, self.subject, self.time)), key=lambda name: self.table[name].isna().sum()
        )
        place = self.table.where(int(self.table[column].isna().argmax()), column)
        raise ByreError(
            f"{place}: the cell is empty, as most in its column are; fill them in or, if each is as in the "
            f"row above, use {format.advice('fill_down', True)}."
        )
