"""Reads a farm's export with the settings of its source file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from byre.errors import ByreError
from byre.tables import Bookmark, Column, Format, Paths, Table, read_pieces, read_table, table_files
from byre.tables.reader import open_header
from byre.tables.spelling import name_key
from byre.tables.table import Packed, Piece
from byre.task.rows import records_format, table_format
from byre.windowed.columns import for_task, no_channels
from byre.windowed.source.file import Export, Source, matches, section_place
from byre.windowed.source.presets import has_all, parts_of
from byre.windowed.task.schema import Task


@dataclass(frozen=True)
class FarmFile(os.PathLike[str]):
    """An export, with the source that says how it is read. It goes wherever a path of readings does."""

    path: Path
    source: Source

    def __fspath__(self) -> str:
        return str(self.path)


def farm_files(paths: Paths, source: Source) -> list[FarmFile]:
    files = [FarmFile(path, source) for path in table_files(paths) if not matches(path, source.ignore)]
    if not files:
        raise ByreError(f"{source.place}: `ignore` leaves no file to read; change it, or give other files.")
    return files


class Fit(NamedTuple):
    """How well a section describes an export. The better fit sorts later."""

    is_usable: bool
    channels: int
    has_keys: bool  # the animal and the time


@dataclass(frozen=True)
class Reader:
    """One section of a source, for one task."""

    task: Task
    source: Source
    section: str = ""

    @classmethod
    def of(cls, task: Task, source: Source, path: Path) -> "Reader":
        """By the section whose `files` name the export, or else the one that names most of its headers."""
        readers = [cls(task, source, section) for section in source.exports]
        named = [reader for reader in readers if matches(path, reader.export.files)]
        # A section that supplies its own header would fit any file, so it applies only to the files that it
        # names.
        free = [reader for reader in readers if not (reader.export.files and reader.export.header)]
        readers = named or free or readers
        return max(readers, key=lambda reader: reader.fit(path)) if len(readers) > 1 else readers[0]

    @property
    def export(self) -> Export:
        return self.source.exports[self.section]

    @property
    def format(self) -> Format:
        """For the columns of the task."""
        place = section_place(self.source.place, self.section)
        return for_task(table_format(self.export, place), self.task)

    def headers(self, path: Path) -> list[str]:
        """The export's, with the labels in its title rows."""
        header = open_header(path, (), self.format)
        return [*filter(None, header.names.cells), *header.details]

    def found(self, headers: Sequence[str]) -> set[str]:
        """Those of the task's columns that an export with these headers has."""
        table, given = self.task.table, self.format.columns
        names = [
            table.time,
            table.subject,
            *(each.column or name for name, each in self.task.channels.items()),
        ]
        parts = {name: parts_of(given.get(name, name)) for name in names if name}
        return {name for name, wanted in parts.items() if wanted and has_all(headers, wanted)}

    def fit(self, path: Path) -> Fit:
        try:
            found = self.found(self.headers(path))
        except ByreError:
            return Fit(False, 0, False)
        table = self.task.table
        keys = {name for name in (table.time, table.subject) if name}
        has_keys = all(key in found or f"{{{key}}}" in (self.format.file_name or "") for key in keys)
        return Fit(has_keys and bool(found - keys), len(found - keys), has_keys)

    def read(self, path: Path, columns: Sequence[Column]) -> list[Piece]:
        return [self.dressed(piece, columns) for piece in read_table(path, columns, self.format).pieces]

    def read_pieces(
        self, path: Path, columns: Sequence[Column], format: Format, after: Bookmark | None
    ) -> Iterator[Table]:
        for table in read_pieces(path, columns, format, after):
            yield Table([self.dressed(table.pieces[0], columns)], columns)

    def dressed(self, piece: Piece, columns: Sequence[Column]) -> Piece:
        """With the farm's event words in the task's, `add` added, and the farm's name if it has none."""
        words = {name_key(word): meaning for word, meaning in self.source.events.items()}
        channels = {name: channel.column or name for name, channel in self.task.channels.items()}
        added = {channels.get(name, name): amount for name, amount in self.export.add.items()}
        packed = dict(piece.columns)
        for column in columns:
            cells = packed.get(column.name)
            if cells and column.kind == "number" and column.name in added:
                packed[column.name] = replace(cells, values=cells.values + added[column.name])
            elif cells and column.kind == "text" and words:
                meant = [words.get(name_key(str(word)), word) for word in cells.values]
                packed[column.name] = replace(cells, values=np.array(meant, object))
            elif not cells and column.name == self.task.table.node and self.source.farm:
                codes = np.zeros(len(piece.lines), np.uint8)
                packed[column.name] = Packed(codes, np.array([self.source.farm], object))
        return replace(piece, columns=packed)


def read_files(task: Task, paths: Paths, columns: Sequence[Column], plain: Format) -> tuple[Table, Format]:
    """As one table, with a format for advice. `plain` is for files that come with no source.

    A farm that has a source file need not have every channel.
    """
    if not (files := _with_sources(paths)):
        return read_table(paths, columns, plain), plain
    channels = {channel.column or name for name, channel in task.channels.items()}
    pieces: list[Piece] = []
    for file in files:
        optional = channels | ({task.table.node} if file.source.farm else set())
        wanted = [replace(each, required=each.required and each.name not in optional) for each in columns]
        reader = Reader.of(task, file.source, file.path)
        pieces += reader.read(file.path, wanted)
        if not channels & pieces[-1].columns.keys() and task.target_name not in pieces[-1].columns:
            raise no_channels(task, str(file.path), reader.format)
    is_one = all(file.source is files[0].source for file in files)
    return Table(pieces, columns), reader.format if is_one else Format(
        settings_file="that farm's source file"
    )


def read_records(task: Task, path: Path, columns: Sequence[Column], sources: Sequence[Source]) -> Table:
    """A file of outcomes, with every farm's event words. One farm's is also in that farm's zone."""
    format = records_format(task.table)
    if len(sources) == 1:
        format = replace(format, timezone=sources[0].exports[""].timezone)
    words = {word: meaning for source in sources for word, meaning in source.events.items()}
    reader = Reader(task, Source(None, None, {"": Export()}, events=words))
    return Table(
        [reader.dressed(piece, columns) for piece in read_table(path, columns, format).pieces], columns
    )


def sources_of(paths: Paths) -> list[Source]:
    return list({id(file.source): file.source for file in _with_sources(paths)}.values())


def _with_sources(paths: Paths) -> list[FarmFile]:
    given: Sequence[object] = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [each for each in given if isinstance(each, FarmFile)]
