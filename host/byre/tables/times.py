"""Reads dates and times as they are written: the wall-clock time, and its UTC offset if it has one."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.tables.cells import Cells, by_shape

DAY_MS = 86_400_000
_NO_TIME = np.iinfo(np.int64).min  # NaT, as an integer
_FIRST_YEAR, _LAST_YEAR = 1900, 2200
_SPREADSHEET_EPOCH_DAYS = 25_569
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}

# These match shapes, in which every digit is 0. `a` and `b` are the day and the month, in either order.
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DATES = (
    r"(?P<year>0000)[-/.](?P<month>00?)(?:[-/.](?P<day>00?)|$)",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)",
    r"(?P<a>00?)(?P<mark>[-/.]) ?(?P<b>00?)(?P=mark) ?(?P<year>0000|00)(?!0)",
    r"(?P<day>00?)(?:st|nd|rd|th|\.)?[-/ ]?(?P<name>[a-z]{3,9})\.?,?[-/ ]?(?P<year>0000|00)(?!0)",
    r"(?P<name>[a-z]{3,9})\.?[- ]+(?P<day>00?)(?:st|nd|rd|th)?,?[- ](?P<year>0000)",
)
_CLOCK = (
    r"(?P<hour>00|0(?!0))(?:[:.h]?(?P<minute>00)(?:[:.]?(?P<second>00)(?:[.,](?P<fraction>0+))?)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
    rf"\s*(?P<zone>{'|'.join(_ZONE_HOURS)})?\s*(?:(?P<sign>[+-])(?P<zone_hour>00?)(?::?(?P<zone_minute>00))?)?"
)
_PATTERNS = [re.compile(rf"{_WEEKDAY}{date}(?:(?:[t_]|,?\s+(?:at )?)?{_CLOCK})?", re.I) for date in _DATES]
_DATE_ALONE = re.compile(r"(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{8}|[\w ,./-]*[a-z]{3}[\w ,./-]*\d\d)", re.I)
_MIDNIGHT = re.compile(r"[ T]0?0:00(:00(\.0+)?)?$")
_CLOCK_ALONE = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*([a-z]{1,4}|[+-][\d:]+)?", re.I)
_COUNT = re.compile(r"(0+)([.,]0+)?")
# Milliseconds in one unit of a Unix time, by its number of digits.
_UNIX_UNIT_MS = {9: 1e3, 10: 1e3, 13: 1.0, 16: 1e-3, 19: 1e-6}
_NOT_A_TIME = "is not a date or time; write it like 2024-05-13 14:30, or as Unix seconds"


@dataclass(frozen=True)
class Written:
    """One entry for each distinct value. Those that state their offset are in UTC; the rest are `naive`."""

    times: NDArray[np.datetime64]
    naive: NDArray[np.bool_]


def is_dated(value: str) -> bool:
    """Whether it has the shape of a date, with or without a time of day."""
    return any(pattern.fullmatch(re.sub(r"[1-9]", "0", value)) for pattern in _PATTERNS)


def is_date_alone(value: str) -> bool:
    return bool(_DATE_ALONE.fullmatch(_MIDNIGHT.sub("", value)))


def is_clock_alone(value: str) -> bool:
    return bool(_CLOCK_ALONE.fullmatch(value))


def join_halves(date: Cells, clock: Cells) -> "pd.Series[Any]":
    """Joins a date column and a clock column. With either half missing, the time is missing."""
    dates = date.spread(np.array([_MIDNIGHT.sub("", value) for value in date.values], object))
    clocks = clock.spread(clock.values)
    return pd.Series(np.where((dates != "") & (clocks != ""), dates + " " + clocks, ""), dtype=object)


class _Fields:
    """The numbers in values of one shape, which all have them at the same places."""

    def __init__(self, match: re.Match[str], cells: Cells, group: NDArray[np.intp]) -> None:
        self.match, self.group = match, group
        self.found = {name: text for name, text in match.groupdict().items() if text}
        text = "".join(cells.values[group]).encode("ascii", "replace")
        self._characters = np.frombuffer(text, np.uint8).reshape(len(group), -1)

    def number(self, name: str, default: int = 0, digits: int = 4) -> NDArray[np.int64]:
        if name not in self.found:
            return np.full(len(self.group), default)
        start, end = self.match.span(name)
        number = np.zeros(len(self.group), np.int64)
        for at in range(start, min(end, start + digits)):
            number = number * 10 + (self._characters[:, at] - ord("0"))
        return number


def to_times(cells: Cells, day_first: bool | None) -> Written:
    times_ms = np.full(len(cells.values), _NO_TIME)
    naive = np.zeros(len(cells.values), np.bool_)
    dated = []
    for shape, group in by_shape(cells.values):
        count = _COUNT.fullmatch(shape)
        if count and len(count[1]) not in (8, 12, 14):
            times_ms[group], naive[group] = _from_count(cells, group, len(count[1]))
        elif match := next(filter(None, (pattern.fullmatch(shape) for pattern in _PATTERNS)), None):
            dated.append(_Fields(match, cells, group))
        elif is_clock_alone(shape):
            raise cells.error(group[0], "has no date; add it, here or in a column named 'date'")
        else:
            raise cells.error(group[0], _NOT_A_TIME)
    if day_first is None:
        day_first = _find_day_first(cells, [fields for fields in dated if "a" in fields.found])
    for fields in dated:
        days, is_date = _days(fields, day_first)
        clock_ms, is_clock = _clock_ms(fields)
        if not (valid := is_date & is_clock).all():
            order = f" with the {'day' if day_first else 'month'} first" if "a" in fields.found else ""
            raise cells.error(
                fields.group[np.argmin(valid)], f"is not a real date or time{order}; correct it"
            )
        times_ms[fields.group] = days * DAY_MS + clock_ms
        naive[fields.group] = "zone" not in fields.found and "sign" not in fields.found
    return Written(times_ms.view("datetime64[ms]"), naive)


def _from_count(cells: Cells, group: NDArray[np.intp], digits: int) -> tuple[NDArray[np.int64], bool]:
    """A Unix time, a spreadsheet's day number or a year, and whether it is naive."""
    counts = np.array([float(value.replace(",", ".")) for value in cells.values[group]])
    if digits in _UNIX_UNIT_MS:
        return np.rint(counts * _UNIX_UNIT_MS[digits]).astype(np.int64), False
    is_day_number = (counts >= 30_000) & (counts < 70_000)
    if is_day_number.all():
        return np.rint((counts - _SPREADSHEET_EPOCH_DAYS) * DAY_MS).astype(np.int64), True
    is_year = (counts >= _FIRST_YEAR) & (counts <= _LAST_YEAR) & (counts % 1 == 0)
    if is_year.all():
        years = (counts.astype(np.int64) - 1970).astype("datetime64[Y]")
        return years.astype("datetime64[ms]").astype(np.int64), True
    raise cells.error(group[np.argmin(is_day_number | is_year)], _NOT_A_TIME)


def _find_day_first(cells: Cells, dated: list[_Fields]) -> bool:
    if not dated:
        return True
    for fields in dated:
        if fields.found["mark"] == "-" and len(fields.found["year"]) == 2:
            raise cells.error(
                fields.group[0],
                "could have the year first or last; write the year in full or, if it is last, "
                "use --set table.day_first=true or --set table.day_first=false",
            )
    indices = np.concatenate([fields.group for fields in dated])
    a, b = (np.concatenate([fields.number(name) for fields in dated]) for name in "ab")
    day_first, month_first = indices[(a > 12) & (b <= 12)], indices[(b > 12) & (a <= 12)]
    if len(day_first) and len(month_first):
        earlier, later = sorted((day_first.min(), month_first.min()))
        raise cells.error(
            later,
            f"and {cells.values[earlier]!r} put day and month in opposite orders; write all dates alike",
        )
    if len(day_first) or len(month_first):
        return bool(len(day_first))
    open_to_doubt = indices[(a != b) & (a <= 12)]
    # No country writes the month first with points.
    if len(open_to_doubt) and any(fields.found["mark"] != "." for fields in dated):
        raise cells.error(
            open_to_doubt.min(),
            "could have the day or the month first; "
            "say which with --set table.day_first=true or --set table.day_first=false",
        )
    return True


def _days(fields: _Fields, day_first: bool) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Days since 1970, and whether the calendar has that date."""
    year = fields.number("year")
    if len(fields.found["year"]) == 2:
        year += np.where(year < 69, 2000, 1900)
    if "a" in fields.found:
        day, month = (fields.number(name) for name in ("ab" if day_first else "ba"))
    else:
        name = fields.found.get("name", "?").lower()
        named = next((number for number, full in enumerate(_MONTHS, 1) if full.startswith(name)), 0)
        day, month = fields.number("day", default=1), fields.number("month", default=named)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in (months, months + 1))
    valid = (year >= _FIRST_YEAR) & (year <= _LAST_YEAR) & (month >= 1) & (month <= 12)
    return first + day - 1, valid & (day >= 1) & (day <= following - first)


def _clock_ms(fields: _Fields) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Milliseconds since midnight less any UTC offset, and whether a clock can show that time."""
    hour, minute, second = (fields.number(name) for name in ("hour", "minute", "second"))
    valid = (minute < 60) & (second <= 60) & ((hour < 24) | ((hour == 24) & (minute + second == 0)))
    if half := fields.found.get("half"):
        valid &= hour <= 12
        hour = hour % 12 + 12 * (half.lower() == "p")
    offset_min = fields.number("zone_hour") * 60 + fields.number("zone_minute")
    valid &= offset_min <= 14 * 60
    if "sign" in fields.found:
        offset_min *= -1 if fields.found["sign"] == "-" else 1
    else:
        offset_min += 60 * _ZONE_HOURS[fields.found.get("zone", "z").lower()]
    # Rounded, since a spreadsheet's 14:30 can come out as 14:29:59.9999.
    tenths_ms = fields.number("fraction") * 10 ** max(4 - len(fields.found.get("fraction", "")), 0)
    return ((hour * 60 + minute - offset_min) * 60 + second) * 1000 + (tenths_ms + 5) // 10, valid
