"""One spelling for each farm and animal, however its name was typed or a spreadsheet dressed it."""

import re
import unicodedata
from collections.abc import Iterable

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
    """Each name in its commonest spelling."""
    for index, value in enumerate(cells.values):
        if (match := _SCIENTIFIC.fullmatch(value)) and int(match[3]) >= max(
            _LONG_DIGITS, len(match[2] or "") + 1
        ):
            advice = "export it again, with the column formatted as text"
            raise cells.error(index, f"is a tag that a spreadsheet has rounded; {advice}")
    names = [" ".join(_ungrouped(undress(value)).split()) for value in cells.values]
    uses = dict.fromkeys(names, 0)
    for name, count in zip(names, np.bincount(cells.codes).tolist(), strict=True):
        uses[name] += count
    names = respell(names, sorted(uses, key=lambda name: (uses[name], name)))
    return cells.spread(np.array([name or np.nan for name in names], object))


def _ungrouped(name: str) -> str:
    """A spreadsheet takes the tag 4847 for a number, and may write 4,847 or 4.847E+03."""
    if (match := _SCIENTIFIC.fullmatch(name)) and len(tail := (match[2] or "").rstrip("0")) <= int(match[3]):
        return match[1] + tail.ljust(int(match[3]), "0")
    match = _GROUPED.fullmatch(name)
    return re.sub(r"\D", "", match[1]) if match else name
