"""One spelling for each farm and animal, however its name was typed or a spreadsheet dressed it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from byre.tables.cells import Cells, undress
from byre_node import tags

_GROUPED = re.compile(
    r"([1-9]\d{0,2}(?:([,'\u2019\u00a0\u202f])\d{3})+|[1-9]\d{0,2}(?:\.\d{3}){1,2})(?:[.,]00?)?"
)
_SCIENTIFIC = re.compile(r"([1-9])(?:[.,](\d+))?[eE]\+(\d\d?)")
_LONG_DIGITS = 7  # a spreadsheet rounds no shorter number


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case or spaces. "Pen 1 12" is not "Pen 11 2"."""
    return tags.fold(unicodedata.normalize("NFKC", _ungrouped(name)))


def respell(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """Each name as `known` spells it, if it is there."""
    spellings = {name_key(name): name for name in known}
    return [spellings.get(name_key(name), name) for name in names]


def to_names(cells: Cells) -> NDArray[np.object_]:
    """Each distinct name, without what a spreadsheet did to it."""
    names = np.array([_cleaned(value) or np.nan for value in cells.values], object)
    for is_bad, complaint in (
        (_is_rounded, "is a tag that a spreadsheet has rounded; export it again, with the column as text"),
        ('"'.__eq__, "is a ditto mark; write the name out"),
    ):
        cells.reject(bad := np.flatnonzero(list(map(is_bad, cells.values))), complaint)
        names[bad] = np.nan
    return names


def in_commonest_spelling(names: Sequence[str], uses: Sequence[int]) -> list[str]:
    """A full stop after a name that is also there without one was typed by habit."""
    plain = set(names)
    names = [name[:-1] if name.endswith(".") and name[:-1] in plain else name for name in names]
    return respell(names, [name for _, name in sorted(zip(uses, names, strict=True))])


@lru_cache(maxsize=1 << 14)
def _cleaned(name: str) -> str:
    return " ".join(_ungrouped(undress(name)).split())


def _is_rounded(name: str) -> bool:
    match = _SCIENTIFIC.fullmatch(name)
    return match is not None and int(match[3]) >= max(_LONG_DIGITS, len(match[2] or "") + 1)


def _ungrouped(name: str) -> str:
    """A spreadsheet takes the tag 4847 for a number, and may write 4,847 or 4.847E+03."""
    if (match := _SCIENTIFIC.fullmatch(name)) and len(tail := (match[2] or "").rstrip("0")) <= int(match[3]):
        return match[1] + tail.ljust(int(match[3]), "0")
    match = _GROUPED.fullmatch(name)
    return re.sub(r"\D", "", match[1]) if match else name
