"""Turns a file (text, gzip or workbook) into delimited UTF-8 text."""

import csv
import gzip
import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from byre.errors import ByreError

MAX_BYTES = 1 << 30
MAX_SHEET_CELLS = 50_000_000

_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


@dataclass(frozen=True)
class Source:
    """The text of a file, or of one sheet. Lines end in a bare line feed."""

    name: str
    data: bytes
    sheet: str | None = None


def load(path: Path, sheet: str | None) -> list[Source]:
    """Gives the one text of a file, or a text for each sheet of a workbook that could be meant."""
    data = _read_bytes(path)
    if data.startswith((_ZIP_MAGIC, _XLS_MAGIC)):
        return _sheets(path, data, sheet)
    # A table has too few words to judge by: weighing them, the detector takes a Latin-1 "Søren" for Urdu and
    # some UTF-8 for Latin-1. With a sample of one character, it goes by which encodings can decode the file.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=10.0, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise ByreError(
            f"{path} holds bytes that are not text, and is no workbook; save it as CSV (UTF-8) or xlsx"
        )
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joined exports keep a byte-order mark at each seam, and DOS programs end a file with Ctrl-Z.
    return [Source(str(path), text.replace("\ufeff", "").removesuffix("\x1a").encode())]


def _read_bytes(path: Path) -> bytes:
    if path.is_dir():
        raise ByreError(f"{path} is a folder; name a CSV or xlsx file in it")
    try:
        _check_size(path, path.stat().st_size)
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            # In pieces, because neither a pipe nor a gzip file tells its size beforehand.
            data = io.BytesIO()
            while piece := stream.read(1 << 22):
                data.write(piece)
                _check_size(path, data.tell())
    except FileNotFoundError:
        raise ByreError(f"{path} does not exist; check the path") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise ByreError(f"{path} is a gzip file that is cut short or damaged; copy it again") from None
    except OSError as error:
        raise ByreError(f"{path} cannot be read ({error.strerror}); check the path and its rights") from None
    return data.getvalue()


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise ByreError(
            f"{path} holds more than {MAX_BYTES >> 20:,} MiB unpacked, the limit for a table; "
            "export fewer columns or a shorter period"
        )


def _sheets(path: Path, data: bytes, wanted: str | None) -> list[Source]:
    try:
        if data.startswith(_ZIP_MAGIC):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                _check_size(path, sum(member.file_size for member in archive.infolist()))
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            return [_sheet(path, book, name) for name in _sheet_names(path, book, wanted)]
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise ByreError(
            f"{path} is a damaged or password-protected workbook, or another kind of archive; "
            "unpack it, or save it again as xlsx or CSV"
        ) from None


def _sheet_names(path: Path, book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets if sheet.name.strip().casefold() == wanted.strip().casefold()]
    if not names:
        known = ", ".join(repr(sheet.name) for sheet in sheets)
        raise ByreError(f"{path} has no sheet {wanted!r}; choose from {known} with --set table.sheet=NAME")
    return names


def _sheet(path: Path, book: CalamineWorkbook, name: str) -> Source:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    place = f"{path}, sheet {name!r}"
    if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MAX_SHEET_CELLS:
        raise ByreError(f"{place} spans more than {MAX_SHEET_CELLS:,} cells, the limit; save it as CSV")
    text = io.StringIO()
    # The empty area stays, so that line numbers in messages are the sheet's row numbers.
    rows = sheet.to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
    return Source(place, text.getvalue().encode(), name)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell).replace("\n", " ").replace("\r", "")
