"""Turns wall-clock times into UTC, also in the hour that a clock change repeats."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables.cells import Cells
from byre.tables.times import Written

_MAX_SERIES_COLUMNS = 4
_SAME_NIGHT = np.timedelta64(3, "h")


def to_utc(
    cells: Cells, written: Written, timezone: str | None, labels: Sequence[NDArray[Any]]
) -> NDArray[np.datetime64]:
    """One time for each row. `labels` are the text columns, some of which tell one series from another."""
    if timezone is None:
        return cells.spread(written.times)
    early, late = (_localize(written, timezone, summer) for summer in (True, False))
    early, late = np.minimum(early, late), np.maximum(early, late)
    if len(skipped := np.flatnonzero(np.isnat(early) & written.naive)):
        raise cells.error(
            skipped[0],
            f"never happened in {timezone}, where the clocks went forward; correct it or, "
            "if the logger ignores summer time, name a fixed zone as in --set table.timezone=Etc/GMT-1",
        )
    times, twice = cells.spread(early), cells.spread(early < late)
    if not twice.any():
        return times
    return np.where(
        _second_pass(cells, cells.spread(written.times), twice, labels), cells.spread(late), times
    )


def _localize(written: Written, timezone: str, summer: bool) -> NDArray[np.datetime64]:
    wall = pd.DatetimeIndex(written.times)
    local = wall.tz_localize(ZoneInfo(timezone), ambiguous=np.full(len(wall), summer), nonexistent="NaT")
    return np.where(written.naive, local.tz_convert(None).to_numpy("datetime64[ms]"), written.times)


def _second_pass(
    cells: Cells, wall: NDArray[np.datetime64], twice: NDArray[np.bool_], labels: Sequence[NDArray[Any]]
) -> NDArray[np.bool_]:
    """Marks the rows from after the clocks went back.

    Which columns name a series is unknown here, so every choice is tried, finest first, down to none at all.
    """
    codes = [pd.factorize(label)[0] for label in labels[:_MAX_SERIES_COLUMNS]]
    rows = np.flatnonzero(~np.isnat(wall))
    second = np.zeros(len(wall), np.bool_)
    open_rows = twice.copy()
    for size in range(len(codes), -1, -1):
        for chosen in combinations(codes, size):
            for series in _series(rows, chosen, open_rows):
                for run, later in _settled_runs(wall[series], twice[series]):
                    still_open = open_rows[series[run]]
                    second[series[run][still_open]] = later[still_open]
                    open_rows[series[run]] = False
            if not open_rows.any():
                return second
    row = int(np.argmax(open_rows))
    raise ByreError(
        f"{cells.where(row)}: {cells.values[cells.codes[row]]!r} happened twice, as the clocks went back, "
        "and the order of the rows does not show which is meant; add its UTC offset, as in +01:00"
    )


def _series(
    rows: NDArray[np.intp], codes: Sequence[NDArray[np.intp]], wanted: NDArray[np.bool_]
) -> list[NDArray[np.intp]]:
    """`rows` in file order, split by `codes`, leaving out the series that have no `wanted` row."""
    ids = np.zeros(len(rows), np.intp)
    for code in codes:
        ids = pd.factorize(ids * (code.max() + 2) + code[rows] + 1)[0]
    kept = np.flatnonzero(np.isin(ids, ids[wanted[rows]]))
    kept = kept[np.argsort(ids[kept], kind="stable")]
    return np.split(rows[kept], np.flatnonzero(np.diff(ids[kept])) + 1)


def _settled_runs(
    wall: NDArray[np.datetime64], twice: NDArray[np.bool_]
) -> list[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
    """The runs of rows in the repeated hour where the clock turns back once, with the later rows marked."""
    rows = np.flatnonzero(twice)
    if not len(rows):
        return []
    steps = np.sign(np.diff(wall).astype(np.int64))
    newest_first = steps.sum() < 0
    steps_elsewhere_repeat = (steps[~twice[1:]] == 0).any()
    settled = []
    breaks = (np.diff(rows) > 1) | (abs(np.diff(wall[rows])) > _SAME_NIGHT)
    for run in np.split(rows, np.flatnonzero(breaks) + 1):
        inner = steps[run[:-1]]
        turns = np.flatnonzero(inner == (1 if newest_first else -1))
        # Hourly readings show the same time twice. So would two animals' series, but at other hours too.
        if inner.tolist() == [0] and not steps_elsewhere_repeat:
            turns = np.array([0])
        if len(turns) == 1:
            settled.append((run, (np.arange(len(run)) > turns[0]) != newest_first))
    return settled
