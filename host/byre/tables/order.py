"""Decides the order of day, month and year in dates such as 03/04/26, or says that it is left open."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from byre.tables.cells import Cells
from byre.tables.spec import Ambiguous, Format, Order

Numbers = NDArray[np.int64]
FIRST_YEAR, LAST_YEAR = 1900, 2200


def days_since_1970(
    year: Numbers, month: Numbers, day: Numbers, is_short: bool
) -> tuple[Numbers, NDArray[np.bool_]]:
    """And whether the calendar has that date. A year that `is_short` has two digits."""
    if is_short:
        year = year + np.where(year < 69, 2000, 1900)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (start.astype("datetime64[D]").astype(np.int64) for start in (months, months + 1))
    valid = (year >= FIRST_YEAR) & (year <= LAST_YEAR) & (month >= 1) & (month <= 12)
    return first + day - 1, valid & (day >= 1) & (day <= following - first)


@dataclass(frozen=True)
class Numbered:
    """Dates of one shape that are three numbers, and their places among a column's distinct values."""

    indices: NDArray[np.intp]
    a: Numbers
    b: Numbers
    c: Numbers
    mark: str
    is_short: bool  # the last number has two digits

    def days(self, order: Order) -> tuple[Numbers, NDArray[np.bool_]]:
        parts = dict(zip(order, (self.a, self.b, self.c), strict=True))
        return days_since_1970(parts["y"], parts["m"], parts["d"], self.is_short)


class DateOrder:
    """What one column of one file has shown so far. `order` is set once it is certain."""

    def __init__(self, format: Format, shown: Order | None = None) -> None:
        self._format = format
        self.order = format.date_order or shown
        self._short: set[tuple[int, int, int]] = set()  # the dates that have a year of two digits
        self._day_first = format.day_first

    def settle(self, cells: Cells, dates: Sequence[Numbered]) -> Order:
        if self.order or not dates:
            return self.order or "dmy"
        short = [each for each in dates if each.is_short]
        for each in short:
            self._short.update(zip(each.a.tolist(), each.b.tolist(), each.c.tolist(), strict=True))
        is_year_last = self._is_year_last(cells, short) if short else True
        indices, a, b = (
            np.concatenate([getattr(each, part) for each in dates]) for part in ("indices", "a", "b")
        )
        if self._day_first is None:
            self._day_first = self._shows_day_first(cells, indices, a, b)
        if self._day_first is not None:
            order: Order = "dmy" if self._day_first else "mdy"
            self.order = order if is_year_last else None
            return order
        # No country writes the month first with points.
        if len(doubtful := indices[(a != b) & (a <= 12)]) and any(each.mark != "." for each in dates):
            raise _ask(cells, doubtful, f"could have the day or the month first; {self._say_which()}")
        return "dmy"

    def _say_which(self) -> str:
        return f"say which with {self._format.advice('day_first', True, False)}"

    def _shows_day_first(
        self, cells: Cells, indices: NDArray[np.intp], a: Numbers, b: Numbers
    ) -> bool | None:
        day_first, month_first = indices[(a > 12) & (b <= 12)], indices[(b > 12) & (a <= 12)]
        if len(day_first) and len(month_first):
            earlier, later = sorted((day_first.min(), month_first.min()))
            fact = f"and {cells.values[earlier]!r} put day and month in opposite orders"
            raise _ask(cells, later, f"{fact}; write all dates alike, or {self._say_which()}")
        return bool(len(day_first)) if len(day_first) or len(month_first) else None

    def _is_year_last(self, cells: Cells, short: Sequence[Numbered]) -> bool:
        """False if it is only taken to be. Read in the wrong order, days in a row become years in a row."""
        a, b, c = np.array(list(self._short)).T
        seen = Numbered(np.arange(len(a)), a, b, c, "", True)
        spans = {}
        for order in ("dmy", "mdy", "ymd"):
            days, valid = seen.days(order)  # type: ignore[arg-type]
            if valid.mean() > 0.9:
                spans[order] = np.ptp(days[valid])
        first = spans.pop("ymd", np.inf)
        last = min(spans.values(), default=np.inf)
        marks = {each.mark for each in short}
        if first == np.inf:
            return True
        if self._format.day_first is not None or marks == {"."}:
            if 10 * first >= last:
                return bool(last < first)
        elif last < first and "-" not in marks:
            return True
        orders = self._format.advice("date_order", "ymd", *(spans or ["dmy"]))
        raise _ask(cells, short[0].indices, f"could have the year first or last; say which with {orders}")

    def are_swapped(
        self,
        cells: Cells,
        texts: Sequence[Numbered],
        dates: Sequence[tuple[NDArray[np.intp], Numbers, Numbers]],
    ) -> bool:
        """`dates` are the indices, months and days of those written as 2026-01-03, as a date cell is.

        A spreadsheet that expects the other order makes a wrong date of 01/03/2026, and leaves 13/03/2026
        as text.
        """
        if self._format.swapped_dates is not None or not texts or not dates:
            return bool(self._format.swapped_dates)
        indices, months, days = map(np.concatenate, zip(*dates, strict=True))
        is_left_as_text = all((np.maximum(each.a, each.b) > 12).all() for each in texts)
        if is_left_as_text and (days <= 12).all() and (days != months).any():
            raise _ask(
                cells,
                indices[days != months],
                f"is a date cell among dates left as text, such as {cells.values[texts[0].indices[0]]!r}, "
                "so a spreadsheet has likely swapped its day and month; export again, or swap back with "
                + self._format.advice("swapped_dates", True),
            )
        return False


def _ask(cells: Cells, indices: NDArray[np.intp], question: str) -> Ambiguous:
    return Ambiguous(cells.fault(indices, question).message)
