"""Matches the names that a caller asks for with the headers that people write."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from byre.tables.spec import Column
from byre.tables.units import is_same, split_header

_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")
_DATE_WORD = re.compile("date|datum|dato|fecha|data|day|tag|jour|termin")
_CLOCK_WORD = re.compile(
    "timeofday|timestamp|time|clock|uhrzeit|zeit|heure|hora|hour|stunde|uur|tijd|tid|ora"
)


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """What is left of a name without its letter case, spaces and punctuation."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    if _NUMBER.fullmatch(name):
        # A wavelength is the same whether it is written 960, 960.0 or 960,0.
        return repr(float(name.replace(",", ".")))
    return re.sub(r"[\W_]+", "", name) or name


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def _key_without_unit(name: str) -> str:
    return key(split_header(name)[0])


class Names:
    """A header row, indexed for look-up."""

    def __init__(self, cells: Sequence[str]) -> None:
        self.cells = [" ".join(cell.split()) for cell in cells]
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: dict[str, list[int]] = defaultdict(list)
        self._unitless: dict[str, list[int]] = defaultdict(list)
        for position, cell in enumerate(self.cells):
            if cell:
                self._exact[cell].append(position)
                self._loose[key(cell)].append(position)
                self._unitless[_key_without_unit(cell)].append(position)

    def find(self, column: Column) -> list[int]:
        """The positions that match best: none, one, or several that match equally well."""
        for name in (column.name, *column.aliases):
            if found := self._exact.get(name) or self._loose.get(key(name)) or self._unitless.get(key(name)):
                return found
        # A task may name "Temp [°C]" where this file has "Temp [°F]", or another logger's serial number.
        bare, unit = split_header(column.name)
        return [
            at
            for at in self._unitless.get(key(bare), [])
            if column.unit or column.kind == "time" or is_same(unit, split_header(self.cells[at])[1])
        ]

    def is_clock(self, position: int) -> bool:
        """Whether the header is a word for the time of day, and no more."""
        return bool(_CLOCK_WORD.fullmatch(_key_without_unit(self.cells[position])))

    def nearest(self, name: str, taken: set[int]) -> str | None:
        """The free header that the user most likely meant."""
        free = {key(cell): cell for at, cell in enumerate(self.cells) if cell and at not in taken}
        close = difflib.get_close_matches(key(name), free, n=1)
        return free[close[0]] if close else None

    def date_clock_pairs(self) -> list[tuple[int, int]]:
        """Headers that name the two halves of one time, such as "Start date" and "Start time"."""
        keys = [_key_without_unit(cell) for cell in self.cells]
        dates = [(at, _remainders(_DATE_WORD, name)) for at, name in enumerate(keys)]
        clocks = [(at, rest) for at, name in enumerate(keys) if (rest := _remainders(_CLOCK_WORD, name))]
        return [
            (date, clock) for clock, rest in clocks for date, other in dates if date != clock and rest & other
        ]


def _remainders(word: re.Pattern[str], name: str) -> set[str]:
    return {name[: match.start()] + name[match.end() :] for match in word.finditer(name)}
