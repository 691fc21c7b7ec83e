"""A column's cells as text, with each distinct value held, and so converted, only once."""

import re
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pandas import factorize

from byre.errors import ByreError

_DASHES = {"", "-", "--", "---", "\u2013", "\u2014", "?", "."}
_NOT_AVAILABLE = {"NA", "na", "N/A", "n/a", "n.a.", "N.A.", "#N/A", "#NV", "<NA>"}
MISSING = frozenset(_DASHES | _NOT_AVAILABLE | {"NaN", "nan", "NAN", "NaT", "NULL", "null", "Null", "\\N"})
# These are missing only where a number or a time should be: as text, "None" may be a diagnosis.
NO_VALUE = re.compile(
    r"-?nan|none|nil|[(<]?(null|blank|empty|leer)[)>]?|missing|unknown|undefined|invalid"
    r"|no ?(data|value|reading)"
    r"|not (available|measured|recorded)|n[./ ]?[abcdmrv]\.?|k\.? ?a\.?|n\.?v\.?t\.?|s[./]?[do]\.?"
    r"|fehlt|keine? (daten|wert)|onbekend|geen|manquant|sin datos"
    r"|#[a-z/0]{2,8}[!?]|#n[/.]?[abdv]|[-*?_.]+%?|[-*_]+[.,:/][-*_.,:/]+"
    r"|0000-00-00( 00:00:00)?|00[./]00[./]0+",
    re.IGNORECASE,
)

# The ways in which a spreadsheet or `write_csv` dresses text: 1217.0, ="007" and '=text.
_DRESSED = re.compile(r"""(\d+)[.,]00?|="(.*)"|'('*\s*[=+\-@].*)""", re.DOTALL)


@dataclass(frozen=True)
class Fault:
    """Something that was read past. The message names the first of `count` rows that have it."""

    message: str
    count: int = 1
    column: str = ""


class BadCell(ByreError):
    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


@dataclass
class Faults:
    """Decides whether a bad cell or row stops the reading, and lists those that did not."""

    skip_bad: bool = False
    found: list[Fault] = field(default_factory=list)

    def add(self, fault: Fault) -> None:
        if not self.skip_bad:
            raise BadCell(fault.message, fault.column)
        self.found.append(fault)


@dataclass(frozen=True)
class Cells:
    """`values` holds the distinct cells, stripped, in order of first use; "" stands for a missing one."""

    codes: NDArray[np.intp]
    values: NDArray[np.object_]
    column: str
    where: Callable[[int], str]
    faults: Faults

    def spread(self, converted: NDArray[Any]) -> NDArray[Any]:
        """From one entry for each distinct value to one for each row."""
        spread: NDArray[Any] = converted[self.codes]
        return spread

    def fault(self, indices: ArrayLike, complaint: str) -> Fault:
        """About the rows that hold any of `values[indices]`."""
        rows = np.flatnonzero(np.isin(self.codes, indices))
        value = self.values[self.codes[rows[0]]]
        shown = value if len(value) <= 60 else value[:57] + "..."
        return Fault(f"{self.where(int(rows[0]))}: {shown!r} {complaint}", len(rows), self.column)

    def reject(self, indices: ArrayLike, complaint: str) -> None:
        """Raises, unless there are none or bad cells are skipped. The caller then takes them as missing."""
        if np.size(indices):
            self.faults.add(self.fault(indices, complaint))


def distinct(written: NDArray[Any], missing: Collection[str]) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """The codes and values of `Cells`."""
    codes, values = factorize(written)
    return codes, np.array(["" if cell in missing else cell for cell in map(str.strip, values)], object)


def to_text(cells: Cells) -> NDArray[np.object_]:
    return np.array([undress(value) or np.nan for value in cells.values], object)


def undress(value: str) -> str:
    match = _DRESSED.fullmatch(value)
    # macOS stores an accent apart from its letter, which would make two farms of one "Müller".
    return unicodedata.normalize("NFC", match[match.lastindex or 0].strip() if match else value)


def by_shape(values: NDArray[np.object_]) -> list[tuple[str, NDArray[np.intp]]]:
    """Groups values that differ only in their digits, as ("00/00/0000", indices), in order of first use.

    A column has few shapes, so a pattern is matched once for each shape and not once for each cell.
    """
    joined = "\0".join(values).encode().translate(bytes.maketrans(b"123456789", b"0" * 9))
    codes, shapes = factorize(np.array(joined.split(b"\0"), object))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return [(shape.decode(), group) for shape, group in zip(shapes, groups, strict=True) if shape]
