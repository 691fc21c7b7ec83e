"""Writes a CSV file whole or not at all, and keeps its text from running as a formula."""

import re
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from byre.errors import ByreError
from byre.system.files import whole

_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Writes UTF-8, gzipped if the name ends in .gz. `read_table` gives the same text back."""
    target = Path(path).resolve()
    safe = pd.DataFrame({at: _guard_column(column) for at, (_, column) in enumerate(frame.items())})
    # A pipe or a device, such as /dev/stdout, cannot be replaced, and need not be.
    in_place = Path(path).exists() and not Path(path).is_file()
    zipped: Any = {"method": "gzip", "mtime": 0, "compresslevel": 4} if target.suffix == ".gz" else None
    try:
        with nullcontext(Path(path)) if in_place else whole(target) as partial, partial.open("wb") as file:
            header = [_guard(str(name)) for name in frame.columns]
            safe.to_csv(file, header=header, index=False, lineterminator="\n", compression=zipped)
    except OSError as error:
        raise ByreError(
            f"{path} cannot be written ({error.strerror}); free space or choose another path"
        ) from None


def _guard_column(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if column.dtype.kind != "O":
        return column
    texts = (cell for cell in column.unique() if isinstance(cell, str))
    changes = {text: guarded for text in texts if (guarded := _guard(text)) != text}
    return column.astype(object).map(lambda cell: changes.get(cell, cell)) if changes else column


def _guard(text: str) -> str:
    """A leading apostrophe makes a spreadsheet take the cell as text."""
    # The CSV writer leaves a lone carriage return unquoted, and a spreadsheet would start a row there.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
