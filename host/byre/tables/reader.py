"""The way from files to a table: source, header, then the chunks, each converted to a piece."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from byre.errors import ByreError
from byre.tables.converter import Converter
from byre.tables.header import Header, find_header
from byre.tables.heap import give_back
from byre.tables.selection import headers_for
from byre.tables.source import CHUNK_BYTES, Chunk, fingerprint, load, measure
from byre.tables.spec import DEFAULT_FORMAT, Ambiguous, Column, Format
from byre.tables.table import Bookmark, Piece, Table

# For `read_table`, which holds every row at once.
MAX_BYTES = 2 << 30
MAX_ROWS = 30_000_000
SUFFIXES: tuple[str, ...] = (".csv", ".tsv", ".txt", ".dat", ".gz", ".json", ".jsonl", ".htm", ".html")
SUFFIXES += (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_CHUNKS_BETWEEN_TRIMS = 16

Paths = str | Path | Sequence[str | Path]


def read_table(path: Paths, columns: Sequence[Column], format: Format = DEFAULT_FORMAT) -> Table:
    """Reads `columns` from a file, a folder or several, or raises a ByreError that names the place."""
    pieces: list[Piece] = []
    rows = 0
    for file in (files := table_files(path)):
        if file.is_file():  # a first, quick pass, so that a file past a limit is refused at once
            _check_limits(file, file.stat().st_size, 0)
            for size_bytes, lines in measure(file):
                _check_limits(file, size_bytes, rows + lines - 1)
        header = open_header(file, columns, format)
        for piece in _pieces(header, columns, format, Bookmark()):
            pieces.append(piece)
            rows += len(piece.lines)
    if not rows and not any(piece.faults for piece in pieces):
        others = f", nor have the other {len(files) - 1}" * (len(files) > 1)
        raise ByreError(
            f"{header.source.name} has no rows below its header on line {header.last_line}{others}; "
            "export it again"
        )
    return Table(pieces, columns)


def read_pieces(
    path: str | Path,
    columns: Sequence[Column],
    format: Format = DEFAULT_FORMAT,
    after: Bookmark | None = None,
) -> Iterator[Table]:
    """One file of any length, a few megabytes at a time. There is always a piece, though it may be empty.

    With an earlier piece's `bookmark` as `after`, only the rows that were added since are read. A file that
    was changed in another way, or is not plain lines, is read from its start, and the rows of an hour that a
    clock change repeats are given again until it is over. So the caller must be ready to see a row twice.
    """
    header = open_header(path := Path(path), columns, format)
    can_resume = header.source.held is None
    if not (
        after
        and can_resume
        and after.line > header.last_line
        and after.fingerprint == fingerprint(path, after.offset)
    ):
        after = Bookmark()
    for piece in _pieces(header, columns, format, after):
        mark = replace(
            piece.bookmark, fingerprint=fingerprint(path, piece.bookmark.offset) if can_resume else 0
        )
        yield Table([replace(piece, bookmark=mark)], columns)


def read_header(path: Paths, format: Format = DEFAULT_FORMAT) -> list[str]:
    """The names of a file's columns, in order. Columns without a name are left out."""
    return [cell for cell in open_header(table_files(path)[0], (), format).names.cells if cell]


def table_files(paths: Paths) -> list[Path]:
    """Each file once. A folder stands for the tables in it and below it, in order of name."""
    files: dict[Path, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        inside = [path]
        if path.is_dir():
            inside = [
                each
                for each in sorted(path.rglob("*"))
                if is_table_file(each.relative_to(path)) and each.is_file()
            ]
            if not inside:
                raise ByreError(
                    f"{path} is a folder with no table in it; name a CSV or xlsx file, or their folder"
                )
        for file in inside:
            files.setdefault(file.resolve(), file)
    return list(files.values())


def is_table_file(path: Path) -> bool:
    """Whether a file in a folder is one to read, by its name. Hidden files and Excel's locks are not."""
    return path.suffix.lower() in SUFFIXES and not any(part.startswith((".", "~")) for part in path.parts)


def open_header(path: Path, columns: Sequence[Column], format: Format) -> Header:
    if not (sources := load(path, format)):
        raise ByreError(
            f"{path} has no sheet that is shown; show one, or use {format.advice('sheet', 'NAME')}"
        )
    return find_header(sources, [part for column in columns for part in headers_for(column, format)])


def _pieces(header: Header, columns: Sequence[Column], format: Format, after: Bookmark) -> Iterator[Piece]:
    converter = Converter(header, columns, format, after)
    held: Chunk | None = None
    for count, chunk in enumerate(header.source.chunks(after.offset, after.line), 1):
        chunk = held + chunk if held else chunk
        piece, ends_in_doubt = _settled(converter, chunk, after)
        # Only the rows around it tell which pass of the repeated hour a row is in, so the hour stays whole.
        held = chunk if ends_in_doubt and not chunk.is_last and len(chunk.text) < 8 * CHUNK_BYTES else None
        if not held:
            mark = replace(piece.bookmark, offset=after.offset, line=after.line, last_cells=after.last_cells)
            yield replace(piece, bookmark=mark) if ends_in_doubt and chunk.is_last else piece
            after = piece.bookmark
        if count % _CHUNKS_BETWEEN_TRIMS == 0 or (chunk.is_last and count > 1):
            give_back()


def _settled(converter: Converter, chunk: Chunk, after: Bookmark) -> tuple[Piece, bool]:
    """Converts a chunk. Where it is ambiguous, as a month's first twelve days are, later ones are asked."""
    later = None
    while True:
        try:
            return converter.convert(chunk, after.last_cells)
        except Ambiguous:
            later = later or converter.header.source.chunks(chunk.end, chunk.line + chunk.text.count(b"\n"))
            if chunk.is_last or (ahead := next(later, None)) is None:
                raise
            with suppress(ByreError):
                converter.convert(ahead, {})


def _check_limits(path: Path, size_bytes: int, rows: int) -> None:
    if size_bytes > MAX_BYTES or rows > MAX_ROWS:
        amount = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_BYTES >> 20:,} MiB unpacked"
        raise ByreError(
            f"{path} makes more than {amount}, the limit; export fewer columns or a shorter period"
        )
