"""A file of any kind as delimited text, which is handed out in chunks so that its length does not matter."""

import codecs
import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np

from byre.errors import ByreError
from byre.tables import icar, markup, workbook
from byre.tables.spec import Format

MAX_HELD_BYTES = 1 << 30  # of a file that is not plain lines, and so is held whole
CHUNK_BYTES = 2 << 20

_HEAD_BYTES = 1 << 20
_TAIL_BYTES = 1 << 16  # the least in a file's last chunk, so that a footer is never cut in two
_MAX_LINE_BYTES = 16 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOT_TEXT = re.compile(r"[\x01-\x08]|\A(?:\0?[^\0]\0){4}")  # the second is UTF-16 without its mark


@dataclass(frozen=True)
class Chunk:
    """Whole lines of UTF-8, each ending in a line feed. They follow `line` earlier ones."""

    text: bytes
    line: int
    end: int  # the offset in the file's bytes
    is_last: bool
    is_unfinished: bool = False  # the file's last line has no line end

    def __add__(self, later: "Chunk") -> "Chunk":
        return replace(later, text=self.text + later.text, line=self.line)


@dataclass(frozen=True)
class Source:
    """A file of lines or, with `held`, the tab-separated UTF-8 that a sheet or another format became."""

    path: Path
    format: Format
    head: str
    held: bytes | None = None
    sheet: str | None = None
    delimiter: str | None = None
    has_typed_numbers: bool = False  # so that a point is always a decimal one
    rows_are: str = "line"

    @property
    def name(self) -> str:
        return str(self.path) if self.sheet is None else f"{self.path}, sheet {self.sheet!r}"

    def place(self, line: int) -> str:
        """The place of a line as the user sees it. Records have no header line to count."""
        return f"{self.name}, {self.rows_are} {line - (self.rows_are == 'record')}"

    def chunks(self, offset: int = 0, line: int = 0) -> Iterator[Chunk]:
        """At least one, which may be empty."""
        with _opened(self.path) if self.held is None else io.BytesIO(self.held) as stream:
            stream.seek(offset)
            raw, is_last = b"", False
            while not is_last:
                wanted = CHUNK_BYTES + _TAIL_BYTES
                raw += (more := stream.read(wanted))
                is_last = len(more) < wanted
                cut = _last_line_end(raw, len(raw)) if is_last else _cut(raw)
                if not cut and not is_last:
                    if len(raw) > _MAX_LINE_BYTES:
                        raise ByreError(
                            f"{self.place(line + 1)} never ends, so it is no table; export it again"
                        )
                    continue
                is_unfinished = is_last and bool(raw[cut:].strip(b"\x1a \t"))
                lines = raw if is_last and not (self.format.growing and self.held is None) else raw[:cut]
                text = _plain(
                    lines.decode() if self.held is not None else _decode(self.path, lines, self.format)
                )
                text += "\n" * (text[-1:] not in ("", "\n"))
                offset, raw = offset + cut, raw[cut:]
                yield Chunk(text.encode(), line, offset, is_last, is_unfinished)
                line += text.count("\n")


def load(path: Path, format: Format) -> list[Source]:
    """Gives the one text of a file, or a text for each sheet that could be meant. The content decides."""
    with _opened(path) as stream:
        head = stream.read(_HEAD_BYTES)
        if head.startswith(workbook.MAGICS):
            sheets = workbook.read(path, _whole(path, head, stream), format, MAX_HELD_BYTES)
            return [_of_rows(path, format, rows, sheet=name, has_typed_numbers=True) for name, rows in sheets]
        is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        is_wide |= b"\0" in "\n".encode(format.encoding or "ascii")
        is_marked_up = re.match(rb'(\xef\xbb\xbf)?\s*(<[!?a-zA-Z]|\{\s*"|\[\s*\{)', head)
        is_held = is_wide or is_marked_up or not path.is_file()  # a pipe can be read only once
        if is_held:
            head = _whole(path, head, stream)
        elif len(head) == _HEAD_BYTES or format.growing:
            head = head[: _last_line_end(head, len(head))] or head
    text = _plain(_decode(path, head, format))
    if _NOT_TEXT.search(text[:4096]):
        raise _not_text(path, format)
    if is_held and (tables := markup.read(text)):
        numbered = {str(number): rows for number, rows in enumerate(tables, 1)}
        chosen = {name: rows for name, rows in numbered.items() if name == format.sheet} or numbered
        return [
            _of_rows(path, format, rows, sheet=name if len(tables) > 1 else None, rows_are="row")
            for name, rows in chosen.items()
        ]
    if is_held and re.match(r'\s*(\{\s*"|\[\s*\{)', text):
        return [_of_rows(path, format, icar.read(path, text), has_typed_numbers=True, rows_are="record")]
    return [Source(path, format, text[:_HEAD_BYTES], text.encode() if is_held else None)]


def transposed(source: Source, delimiter: str) -> Source:
    """With each of its columns as a row."""
    data = bytearray()
    for chunk in source.chunks():
        data += chunk.text
        _check_size(source.path, len(data) * 16)
    try:
        rows = [row for row in csv.reader(io.StringIO(data.decode()), delimiter=delimiter) if any(row[1:])]
    except csv.Error:
        raise ByreError(f"{source.name}: a quotation mark is never closed; close or remove it") from None
    turned = _of_rows(source.path, source.format, zip_longest(*rows, fillvalue=""), rows_are="column")
    return replace(turned, sheet=source.sheet, has_typed_numbers=source.has_typed_numbers)


def measure(path: Path) -> Iterator[tuple[int, int]]:
    """The bytes and the lines so far, unpacked, as it runs through the file."""
    size_bytes = lines = 0
    with _opened(path) as stream:
        while part := stream.read(CHUNK_BYTES):
            size_bytes += len(part)
            lines += int(np.count_nonzero(np.frombuffer(part, np.uint8) == ord("\n")))
            yield size_bytes, lines


def fingerprint(path: Path, end: int) -> int:
    """Of the bytes before `end`; in a long file, of those at either end, so that it costs the same."""
    with _opened(path) as stream:
        first = stream.read(min(end, CHUNK_BYTES))
        stream.seek(start := max(len(first), end - CHUNK_BYTES))
        return zlib.crc32(first + stream.read(end - start))


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            yield stream
    except FileNotFoundError:
        raise ByreError(f"{path} does not exist; check the path") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise ByreError(f"{path} is a gzip file that is cut short or damaged; copy it again") from None
    except OSError as error:
        raise ByreError(f"{path} cannot be read ({error.strerror}); check the path and its rights") from None


def _whole(path: Path, head: bytes, stream: IO[bytes]) -> bytes:
    data = io.BytesIO()
    data.write(head)
    while part := stream.read(CHUNK_BYTES):
        data.write(part)
        _check_size(path, data.tell())
    return data.getvalue()


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_HELD_BYTES:
        raise ByreError(f"{path} is past the limit for its kind of file; save it as plain CSV in UTF-8")


def _decode(path: Path, data: bytes, format: Format) -> str:
    if format.encoding:
        try:
            return data.decode(format.encoding, "replace" if format.skip_bad else "strict")
        except UnicodeError:
            raise _not_text(path, format) from None
    # A table has too few words to judge by: weighing them, the library takes a Latin-1 "Søren" for Urdu.
    # With a sample of one character, it goes by which of the three encodings can decode the bytes.
    match = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=10.0, preemptive_behaviour=False
    ).best()
    if match is None:
        raise _not_text(path, format)
    return str(match)


def _not_text(path: Path, format: Format) -> ByreError:
    return ByreError(
        f"{path} holds bytes that are not text in {format.encoding or 'UTF-8 or Latin-1'}, and is no "
        "workbook; save it as CSV (UTF-8) or xlsx, "
        f"or name its encoding as in {format.advice('encoding', 'cp1250')}"
    )


def _plain(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Joined exports keep a byte-order mark at each seam, and DOS programs end a file with Ctrl-Z.
    return text.replace("\ufeff", "").removesuffix("\x1a")


def _last_line_end(raw: bytes, before: int) -> int:
    return raw.rfind(b"\n", 0, before) + 1 or raw.rfind(b"\r", 0, before) + 1


def _cut(raw: bytes) -> int:
    """A line end near the end of `raw`, if possible one that is not inside quotation marks."""
    first = cut = _last_line_end(raw, len(raw) - _TAIL_BYTES)
    quotes = raw.count(b'"', 0, cut)
    while quotes % 2 and (following := raw.find(b"\n", cut) + 1):
        quotes, cut = quotes + raw.count(b'"', cut, following), following
    return first if quotes % 2 else cut


def _of_rows(path: Path, format: Format, rows: Iterable[Sequence[str]], **traits: Any) -> Source:
    written = io.StringIO()
    # A cell keeps to one line, so that line numbers in messages are the sheet's row numbers.
    flat = ([cell.replace("\n", " ").replace("\r", "") for cell in row] for row in rows)
    csv.writer(written, delimiter="\t", lineterminator="\n").writerows(flat)
    text = written.getvalue()
    return Source(path, format, text[:_HEAD_BYTES], text.encode(), delimiter="\t", **traits)
