"""A column's cells as text, with each distinct value held, and so converted, only once."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError

MISSING = frozenset(
    [
        "",
        "-",
        "--",
        "---",
        "\u2013",
        "\u2014",
        "?",
        ".",
        "NA",
        "na",
        "N/A",
        "n/a",
        "n.a.",
        "N.A.",
        "#N/A",
        "#NV",
    ]
) | {"<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null", "Null", "\\N"}

# The ways in which a spreadsheet or `write_csv` dresses text: 1217.0, ="007" and '=text.
_DRESSED = re.compile(r"""(\d+)[.,]00?|="(.*)"|'('*\s*[=+\-@].*)""", re.DOTALL)


class Cells:
    """`values` holds the distinct cells, stripped, in order of first use; "" stands for a missing one."""

    def __init__(self, column: "pd.Series[Any]", where: Callable[[int], str]) -> None:
        self.codes, distinct = pd.factorize(column.to_numpy(object, na_value=""))
        self.values = np.array(["" if cell in MISSING else cell for cell in map(str.strip, distinct)], object)
        self.where = where

    def spread(self, converted: NDArray[Any]) -> NDArray[Any]:
        """From one entry for each distinct value to one for each row."""
        spread: NDArray[Any] = converted[self.codes]
        return spread

    def error(self, index: int, complaint: str) -> ByreError:
        """An error at the first row that holds `values[index]`."""
        value = self.values[index]
        shown = value if len(value) <= 60 else value[:57] + "..."
        return ByreError(f"{self.where(int(np.argmax(self.codes == index)))}: {shown!r} {complaint}")


def to_text(cells: Cells) -> NDArray[np.object_]:
    return cells.spread(np.array([undress(value) or np.nan for value in cells.values], object))


def undress(value: str) -> str:
    match = _DRESSED.fullmatch(value)
    # macOS stores an accent apart from its letter, which would make two farms of one "Müller".
    return unicodedata.normalize("NFC", match[match.lastindex or 0].strip() if match else value)


def by_shape(values: NDArray[np.object_]) -> list[tuple[str, NDArray[np.intp]]]:
    """Groups values that differ only in their digits, as ("00/00/0000", indices), in order of first use.

    A column has few shapes, so a pattern is matched once for each shape and not once for each cell.
    """
    joined = "\0".join(values).encode().translate(bytes.maketrans(b"123456789", b"0" * 9))
    codes, shapes = pd.factorize(np.array(joined.split(b"\0"), object))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return [(shape.decode(), group) for shape, group in zip(shapes, groups, strict=True) if shape]
