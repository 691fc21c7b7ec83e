"""The rows of a workbook's sheets, as the text that a person sees in them."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from byre.errors import ByreError
from byre.tables.spec import Format

MAX_SHEET_CELLS = 50_000_000
_ZIP_MAGIC = b"PK\x03\x04"
MAGICS = (_ZIP_MAGIC, b"\xd0\xcf\x11\xe0")

_PERCENT_STYLE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')
_DECIMAL_COMMA = re.compile(r"\s*-?[\d.]+,(\d\d?|\d{4,})\s*")
_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")
_LITERALS = re.compile(r'"[^"]*"|\\.')  # a % among these is only shown, and does not multiply


def read(path: Path, data: bytes, format: Format, most_bytes: int) -> list[tuple[str, Iterator[list[str]]]]:
    """The name and rows of each sheet that could be meant."""
    try:
        has_merges, has_percents = True, False
        if data.startswith(_ZIP_MAGIC):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                if sum(member.file_size for member in archive.infolist()) > most_bytes:
                    raise ByreError(f"{path} unpacks to more than the limit for a workbook; save it as CSV")
                members = archive.namelist()
                has_merges = any(member.startswith("xl/") for member in members)  # not in an ods file
                has_percents = "xl/styles.xml" in members and bool(
                    _PERCENT_STYLE.search(archive.read("xl/styles.xml"))
                )
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            sheets = {name: _rows(path, book, name, has_merges) for name in _names(path, book, format)}
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError):
        raise _damaged(path) from None
    for rows in sheets.values():
        _mark_thousands(rows, format)
    if has_percents:
        _mark_percents(path, data, sheets)
    return [(name, (list(map(_text, row)) for row in rows)) for name, rows in sheets.items()]


def _damaged(path: Path) -> ByreError:
    return ByreError(
        f"{path} is a damaged or password-protected workbook, or another kind of archive; "
        "unpack it, or save it again as xlsx or CSV"
    )


def _names(path: Path, book: CalamineWorkbook, format: Format) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if (wanted := format.sheet) is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]
    if not names:
        known = ", ".join(repr(sheet.name) for sheet in sheets)
        choice = format.advice("sheet", "NAME")
        raise ByreError(f"{path} has no sheet {wanted!r}; choose from {known} with {choice}")
    return names


def _rows(path: Path, book: CalamineWorkbook, name: str, has_merges: bool) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_SHEET_CELLS:
        raise ByreError(
            f"{path}, sheet {name!r} spans more than {MAX_SHEET_CELLS:,} cells, the limit; save it as CSV"
        )
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    # A cell that is merged downwards, such as a cow's number beside her days, holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(cell != "" for cell in row):
                row[left] = rows[top][left]
    return rows


def _mark_thousands(rows: list[list[Any]], format: Format) -> None:
    """Beside the text "38,5", the text "1.200" is over a thousand, while a number cell's 1.2 is not."""
    texts = {cell for row in rows for cell in row if isinstance(cell, str)}
    has_commas = format.decimal == "," or (not format.decimal and any(map(_DECIMAL_COMMA.fullmatch, texts)))
    if has_commas and (grouped := set(filter(_THOUSANDS.fullmatch, texts))):
        for row in rows:
            row[:] = [f"{cell.strip()},0" if cell in grouped else cell for cell in row]


def _mark_percents(path: Path, data: bytes, sheets: dict[str, list[list[Any]]]) -> None:
    """A cell that shows 72% holds 0.72. Only this slower library tells which cells those are."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for name, rows in sheets.items():
                (sheet := book[name]).reset_dimensions()
                for row, styled in zip(rows, sheet.iter_rows(), strict=False):
                    for at, cell in enumerate(styled[: len(row)]):
                        if type(row[at]) in (int, float) and "%" in _LITERALS.sub(
                            "", cell.number_format or ""
                        ):
                            row[at] = f"{row[at] * 100:.12g}%"
    except Exception:  # openpyxl has no error class of its own for a file that it cannot read
        raise _damaged(path) from None


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
