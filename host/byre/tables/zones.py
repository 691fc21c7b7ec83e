"""Turns wall-clock times into UTC, also in the hour that a clock change repeats."""

import re
from collections.abc import Sequence
from datetime import timedelta, timezone, tzinfo
from itertools import combinations
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tzlocal.windows_tz import win_tz

from byre.errors import ByreError
from byre.tables.cells import Cells, Fault
from byre.tables.spec import Format, is_zone
from byre.tables.times import Written

_ZONE_LABEL = re.compile(r"time ?zone|zeitzone|tijdzone|fuseau|zona horaria", re.IGNORECASE)
_OFFSET = re.compile(
    r"(?:(?<![a-z])(?:GMT|UTC)|^(?=[+-]))\s*(?:([+-])\s*(\d\d?)(?::?(\d\d))?)?", re.IGNORECASE
)
_ABBREVIATION = re.compile(r"(?<![A-Za-z])((A[CEW]|NZ|[BCEIJMP])[SD]T|[CEW]ES?T|MES?Z|GMT|UTC)(?![A-Za-z])")
_MAX_SERIES_COLUMNS = 4
_SAME_NIGHT = np.timedelta64(3, "h")


def stated_zone(
    place: str, header_notes: Sequence[str], details: dict[str, str], format: Format
) -> tzinfo | None:
    """The zone of a column's times: as its header says, or else the title rows, or else the settings."""
    titled = [value for label, value in details.items() if _ZONE_LABEL.search(label)]
    for note in (*header_notes, *titled):
        if match := _OFFSET.search(note):
            minutes = (int(match[2] or 0) * 60 + int(match[3] or 0)) * (1 if match[1] == "+" else -1)
            if abs(minutes) <= 14 * 60 and not note[match.end() :].strip(" )]"):
                return timezone(timedelta(minutes=minutes))
        if note in win_tz or ("/" in note and is_zone(note)):
            return ZoneInfo(win_tz.get(note, note))
        # "CET" may or may not follow summer time, and "CST" is on three continents.
        if not format.timezone and (note in titled or _ABBREVIATION.search(note)):
            raise ByreError(
                f"{place}: the times are said to be in {note!r}, which could be several zones; "
                f"name the zone as in {format.advice('timezone', 'Europe/Berlin')}"
            )
    return ZoneInfo(format.timezone) if format.timezone else None


def to_utc(
    cells: Cells, written: Written, zone: tzinfo | None, labels: Sequence[NDArray[np.intp]], format: Format
) -> tuple[NDArray[np.datetime64], bool]:
    """One time for each row, and whether the last row is in the repeated hour.

    `labels` are the codes of the text columns, some of which tell one series from another.
    """
    if zone is None:
        return cells.spread(written.times), False
    early, late = (_localize(written, zone, summer) for summer in (True, False))
    early, late = np.minimum(early, late), np.maximum(early, late)
    cells.reject(
        np.flatnonzero(np.isnat(early) & written.naive),
        f"never happened in {zone}, where the clocks went forward; correct it or, if the logger ignores "
        f"summer time, name a fixed zone as in {format.advice('timezone', 'Etc/GMT-1')}",
    )
    times, twice = cells.spread(early), cells.spread(early < late)
    if not twice.any():
        return times, False
    is_second = _second_pass(cells, cells.spread(written.times), twice, labels)
    return np.where(is_second, cells.spread(late), times), bool(twice[-1])


def _localize(written: Written, zone: tzinfo, summer: bool) -> NDArray[np.datetime64]:
    wall = pd.DatetimeIndex(written.times)
    local = wall.tz_localize(zone, ambiguous=np.full(len(wall), summer), nonexistent="NaT")
    return np.where(written.naive, local.tz_convert(None).to_numpy("datetime64[ms]"), written.times)


def _second_pass(
    cells: Cells, wall: NDArray[np.datetime64], twice: NDArray[np.bool_], labels: Sequence[NDArray[np.intp]]
) -> NDArray[np.bool_]:
    """Marks the rows from after the clocks went back.

    Which columns name a series is unknown here, so every choice is tried, finest first, down to none at all.
    """
    codes = labels[:_MAX_SERIES_COLUMNS]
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
    # Irregular times, such as a robot's visits, can't be settled by their order. Being an hour out is better
    # than losing the reading.
    message = (
        f"{cells.where(row)}: {cells.values[cells.codes[row]]!r} happened twice, as the clocks went back, "
        "and the order of the rows does not show which is meant; it is taken as the first, in summer time"
    )
    cells.faults.found.append(Fault(message, int(open_rows.sum()), cells.column))
    return second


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
