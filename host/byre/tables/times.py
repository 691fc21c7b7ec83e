"""Reads dates and times as they are written: the wall-clock time, and its UTC offset if it has one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pandas import factorize

from byre.tables.cells import NO_VALUE, Cells, by_shape
from byre.tables.names import key
from byre.tables.order import FIRST_YEAR, LAST_YEAR, DateOrder, Numbered, days_since_1970
from byre.tables.spec import Order

DAY_MS = 86_400_000
_NO_TIME = np.iinfo(np.int64).min  # NaT, as an integer
_SPREADSHEET_EPOCH_DAYS = 25_569
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_OTHER_MONTHS = {"mrz": 3, "mrt": 3, "mai": 5, "mei": 5, "okt": 10, "dez": 12}  # German and Dutch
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
_MIDNIGHT = re.compile(r"[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? ?[aA][mM])$")
# Spreadsheets and databases put the day that they count from before a time of day that has no date.
_DUMMY_DATE = re.compile(
    r"^((1899-12-3[01]|19(00|04|70)-01-0[01]|0001-01-01)|(3[01][./-]12|12[/-]3[01])[./-]1899"
    r"|0?[01][./-]0?[01][./-]19(00|04|70))[ T]"
)
_ANY_DATE = re.compile(r"^\d{1,4}([-/.])\d\d?\1\d{1,4}([ T]|$)")
_DAY_NUMBER = re.compile(r"[3-6]\d{4}")
_PART_OF_A_DAY = re.compile(r"0[.,]\d+")
_DIGITS_OF_A_CLOCK = re.compile(r"([01]\d|2[0-3])[0-5]\d([0-5]\d)?|0([.,]\d+)?")
_CLOCK_ALONE = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*([a-z]{1,4}|[+-][\d:]+)?", re.I)
_TO_SHAPE = str.maketrans("123456789", "0" * 9)
_COUNT = re.compile(r"(0+)([.,]0+)?")
# Milliseconds in one unit of a Unix time, by its number of digits.
_UNIX_UNIT_MS = {9: 1e3, 10: 1e3, 13: 1.0, 16: 1e-3, 19: 1e-6}
_NO_DATE = "has no date; add it, here or in a column named 'date'"
_NOT_A_TIME = "is not a date or time; write it like 2024-05-13 14:30, or as Unix seconds"


@dataclass(frozen=True)
class Written:
    """One entry for each distinct value. Those that state their offset are in UTC; the rest are `naive`."""

    times: NDArray[np.datetime64]
    naive: NDArray[np.bool_]


def is_dated(value: str) -> bool:
    """Whether it has the shape of a date, with or without a time of day."""
    return _pattern_of(value.translate(_TO_SHAPE)) is not None


@lru_cache(maxsize=1024)
def _pattern_of(shape: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(shape) for pattern in _PATTERNS)), None)


def is_date_alone(value: str) -> bool:
    return bool(_DATE_ALONE.fullmatch(_MIDNIGHT.sub("", value)))


def is_clock_alone(value: str) -> bool:
    return bool(_CLOCK_ALONE.fullmatch(_DUMMY_DATE.sub("", value)))


def is_date_or_day_number(value: str) -> bool:
    return is_date_alone(value) or bool(_DAY_NUMBER.fullmatch(value))


def are_clock_numbers(header: str, clocks: Sequence[str]) -> bool:
    """Whether they are all times of day as 0630, as a spreadsheet's part of a day, or as the hour."""
    if key(header) in ("hour", "stunde", "uur"):
        return bool(clocks) and all(
            clock.isdecimal() and len(clock) < 3 and int(clock) <= 24 for clock in clocks
        )
    return bool(clocks) and all(map(_DIGITS_OF_A_CLOCK.fullmatch, clocks))


def has_one_other_date(clocks: Sequence[str], dates: Sequence[str]) -> bool:
    """Whether times of day carry some fixed date, such as that of the export, in place of their own."""
    carried = {match[0].strip(" T") if (match := _ANY_DATE.match(clock)) else None for clock in clocks}
    own = {_MIDNIGHT.sub("", date) for date in dates}
    return (
        len(carried) == 1 and None not in carried and carried != own and any(":" in each for each in clocks)
    )


def join_halves(date: Cells, clock: Cells) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """The codes and values of a date and a clock together. With either half missing, so is the time."""
    dates, clocks = list(map(_as_date, date.values)), list(map(_as_clock, clock.values))
    codes, pairs = factorize(date.codes * len(clocks) + clock.codes)
    halves = ((dates[pair // len(clocks)], clocks[pair % len(clocks)]) for pair in pairs.tolist())
    return codes, np.array([f"{day} {time}" if day and time else "" for day, time in halves], object)


def _as_date(value: str) -> str:
    if _DAY_NUMBER.fullmatch(value):
        return str(np.datetime64(int(value) - _SPREADSHEET_EPOCH_DAYS, "D"))
    return "" if NO_VALUE.fullmatch(value) else _MIDNIGHT.sub("", value)


def _as_clock(value: str) -> str:
    if _PART_OF_A_DAY.fullmatch(value):
        seconds = round(float(value.replace(",", ".")) * DAY_MS / 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    # A workbook gives the dummy date alone for midnight.
    return "" if not value or NO_VALUE.fullmatch(value) else _ANY_DATE.sub("", value) or "00:00"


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

    def numbered(self) -> Numbered:
        a, b, c = (self.number(name) for name in ("a", "b", "year"))
        return Numbered(self.group, a, b, c, self.found["mark"], len(self.found["year"]) == 2)


def to_times(cells: Cells, dates: DateOrder) -> Written:
    times_ms = np.full(len(cells.values), _NO_TIME)
    naive = np.zeros(len(cells.values), np.bool_)
    dated = []
    for shape, group in by_shape(cells.values):
        if NO_VALUE.fullmatch(shape) or shape == "00000000":  # some programs write zeros for no date
            group = group[cells.values[group] != shape]
        count = _COUNT.fullmatch(shape)
        if not len(group):
            continue
        if count and len(count[1]) not in (8, 12, 14):
            times_ms[group], naive[group] = _from_count(cells, group, len(count[1]))
        elif match := _pattern_of(shape):
            dated.append(_Fields(match, cells, group))
        elif is_clock_alone(shape):
            cells.reject(group, _NO_DATE)
        else:
            cells.reject(group, _NOT_A_TIME)
    numbered = [fields.numbered() for fields in dated if "a" in fields.found]
    order = dates.settle(cells, numbered)
    in_full = [fields for fields in dated if "month" in fields.found and "day" in fields.found]
    is_swapped = dates.are_swapped(
        cells, numbered, [(fields.group, fields.number("month"), fields.number("day")) for fields in in_full]
    )
    for fields in dated:
        days, is_date = _days(fields, order, is_swapped and fields in in_full)
        clock_ms, is_clock = _clock_ms(fields)
        early = fields.group[days <= 2 - _SPREADSHEET_EPOCH_DAYS]
        is_dummy = np.isin(fields.group, [at for at in early if is_clock_alone(cells.values[at])])
        cells.reject(fields.group[is_dummy], _NO_DATE)
        first = {"d": "day", "m": "month", "y": "year"}[order[0]]
        how = f" with the {first} first" if "a" in fields.found else ""
        valid = is_date & is_clock & ~is_dummy
        cells.reject(fields.group[~valid & ~is_dummy], f"is not a real date or time{how}; correct it")
        times_ms[fields.group[valid]] = (days * DAY_MS + clock_ms)[valid]
        naive[fields.group[valid]] = "zone" not in fields.found and "sign" not in fields.found
    return Written(times_ms.view("datetime64[ms]"), naive)


def _from_count(
    cells: Cells, group: NDArray[np.intp], digits: int
) -> tuple[NDArray[np.int64], NDArray[np.bool_] | bool]:
    """A Unix time, a spreadsheet's day number or a year, and whether it is naive."""
    counts = np.array([float(value.replace(",", ".")) for value in cells.values[group]])
    if digits in _UNIX_UNIT_MS:
        return np.rint(counts * _UNIX_UNIT_MS[digits]).astype(np.int64), False
    is_day_number = (counts >= 30_000) & (counts < 70_000)
    is_year = (counts >= FIRST_YEAR) & (counts <= LAST_YEAR) & (counts % 1 == 0)
    cells.reject(group[~(is_day_number | is_year)], _NOT_A_TIME)
    times_ms = np.full(len(group), _NO_TIME)
    times_ms[is_day_number] = np.rint((counts[is_day_number] - _SPREADSHEET_EPOCH_DAYS) * DAY_MS)
    years = (counts[is_year].astype(np.int64) - 1970).astype("datetime64[Y]")
    times_ms[is_year] = years.astype("datetime64[ms]").astype(np.int64)
    return times_ms, is_day_number | is_year


def _days(fields: _Fields, order: Order, is_swapped: bool) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Days since 1970, and whether the calendar has that date."""
    if "a" in fields.found:
        return fields.numbered().days(order)
    name = fields.found.get("name", "?").lower()
    named = _OTHER_MONTHS.get(name) or next(
        (number for number, full in enumerate(_MONTHS, 1) if full.startswith(name)), 0
    )
    day, month = fields.number("day", default=1), fields.number("month", default=named)
    if is_swapped:
        day, month = np.where(day <= 12, month, day), np.where(day <= 12, day, month)
    return days_since_1970(fields.number("year"), month, day, len(fields.found["year"]) == 2)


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
