"""The readings in a folder of exported tables. Of a file that grows, only the new lines are read."""

import json
import logging
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.system import watching
from byre.system.files import write_private
from byre.tables import Bookmark, is_table_file
from byre.tables.names import listed
from byre.task.fields import DAY_MS, HOUR_MS, MINUTE_MS
from byre.windowed import Compiled
from byre.windowed.export_rows import ExportPiece, OneAnimal, read_export
from byre.windowed.readings import Readings
from byre.windowed.source import Reader, Source, SourceFile
from byre.windowed.source.file import matches

_log = logging.getLogger(__name__)

_BUSY_MS = 10_000  # a file that never stops changing is still read this often
_FIRST_RETRY_MS = 10_000  # of a file that could not be read; each wait is twice the last, up to an hour
_NOTED_MS = 2 * DAY_MS  # how long a bad cell is mentioned
_UNFINISHED_S = 60  # a last line that has had no end for this long is mentioned
_KEYED_ROWS = 500


@dataclass
class _File:
    """What is remembered of one export."""

    stamp: list[int] = field(default_factory=list)
    source: int = 0  # a checksum of the settings that it was read with
    bookmark: dict[str, Any] | None = None
    again_ms: float | None = None  # when to read it though it has not changed
    again_from: dict[str, Any] | None = None  # before its first row from the future
    retry_ms: int = 0
    span_ms: list[int] = field(default_factory=list)  # its first and last time, if it has given readings
    keys: list[int] = field(default_factory=list)  # how many first rows, and a checksum of whose and when
    refusal: str = ""
    ahead: str = ""
    unfinished: str = ""
    notes: dict[str, list[Any]] = field(default_factory=dict)  # by column: when, and a bad cell


class Exports:
    """`memory` is a folder for what has been read. `are_new` says which of some readings the gateway lacks.

    A change to the source file can give a file's rows other times or animals. Then `on_moved` gets the first
    and last of their old times, so that they can be taken back, and every file is read again.
    """

    def __init__(
        self,
        compiled: Compiled,
        farm: str,
        folder: Path,
        memory: Path,
        source_file: SourceFile,
        are_new: Callable[[Readings], NDArray[np.bool_]],
        on_moved: Callable[[int, int], None],
    ) -> None:
        self._compiled, self._farm, self._folder, self._source_file = compiled, farm, folder, source_file
        self._are_new, self._on_moved = are_new, on_moved
        self._memory_file = memory / "files-2.json"
        try:
            kept = json.loads(self._memory_file.read_bytes())
        except (FileNotFoundError, ValueError):  # all that is lost is the time to read them again
            kept = {"files": {}, "animals": {}}
        self._files = {name: _File(**fields) for name, fields in kept["files"].items()}
        self._animal = OneAnimal(compiled, kept["animals"])
        self._source: Source | None = None
        self._source_text: bytes | None = None
        self._source_problem, self._checksum = "", 0
        self._busy_since_ms: dict[str, float] = {}
        self._logged: set[tuple[str, str, str]] = set()
        self._has_read = False
        self.problems: list[str] = []  # each with its cause, the gravest first

    def forget(self) -> None:
        """Read every file again."""
        self._files, self._animal.files = {}, {}
        self._memory_file.unlink(missing_ok=True)

    def fresh(self) -> Iterator[Readings]:
        """A piece at a time, in any order. Rows may repeat, and those from the future are given again later.

        Call `taken` once they are all stored.
        """
        self._load_source()
        seen, now_ms, source = watching.look(self._folder), time.time() * 1000, self._source
        names = [name for name in seen.files if source and not matches(name, source.ignore)]
        patterns = [each for export in source.exports.values() for each in export.files] if source else []
        tables = {str(name): name for name in names if is_table_file(Path(name)) or matches(name, patterns)}
        if source and not seen.unreadable:  # a network drive that is away has not lost its files
            self._files = {name: file for name, file in self._files.items() if name in tables}
            self._animal.files = {name: span for name, span in self._animal.files.items() if name in tables}
        for name in tables.values():
            if source and self._is_due(name, seen, now_ms):
                yield from self._look_at(name, list(seen.files[name]), source, now_ms)
        others = [str(name) for name in names if str(name) not in tables]
        self._list_problems(seen, tables, others, now_ms)

    def taken(self) -> None:
        if self._has_read:
            files = {name: vars(file) for name, file in self._files.items()}
            write_private(self._memory_file, json.dumps({"files": files, "animals": self._animal.files}))
        self._has_read = False

    def _load_source(self) -> None:
        """While the file has a mistake in it, the last sound one serves."""
        try:
            path = self._source_file.path
            text = path.read_bytes() if path.exists() else b""
            if text == self._source_text:
                return
            self._source_text, task = text, self._compiled.task
            source = self._source_file.load(task)
            formats = [Reader(task, source, section).format for section in source.exports]
        except (ByreError, OSError) as error:
            self._source_text = None if isinstance(error, OSError) else self._source_text
            self._source_problem = str(error)
            return
        self._source, self._source_problem = source, ""
        plain = [replace(format, settings_file=None) for format in formats]
        self._checksum = zlib.crc32(repr((plain, source.exports, source.events)).encode())

    def _is_due(self, name: PurePosixPath, seen: watching.Seen, now_ms: float) -> bool:
        file = self._files.get(str(name), _File())
        if file.stamp == list(seen.files[name]):
            return file.source != self._checksum or now_ms >= (file.again_ms or np.inf)
        waited_ms = now_ms - self._busy_since_ms.setdefault(str(name), now_ms)
        return seen.still_s(name) >= watching.QUIET_S or abs(waited_ms) >= _BUSY_MS

    def _look_at(
        self, name: PurePosixPath, stamp: list[int], source: Source, now_ms: float
    ) -> Iterator[Readings]:
        old = self._files.get(str(name), _File())
        self._busy_since_ms.pop(str(name), None)
        self._has_read = True
        is_due = now_ms >= (old.again_ms or np.inf)
        has_grown = bool(old.stamp) and stamp[0] > old.stamp[0]
        if old.source == self._checksum and (has_grown or stamp == old.stamp):
            file = replace(old, stamp=stamp, refusal="")
            if is_due and old.ahead:
                file.bookmark, file.ahead = old.again_from, ""
            file.again_ms = old.again_ms if file.ahead else None
        else:
            file = _File(stamp, self._checksum)
        self._files[str(name)] = file
        path = self._folder / name
        try:
            reader = Reader.of(self._compiled.task, source, path)
            for piece in read_export(self._compiled, path, self._farm, reader, _bookmark(file.bookmark)):
                if piece.is_first:
                    self._note_keys(file, old, piece, may_have_moved=has_grown or stamp == old.stamp)
                self._note(str(name), file, piece, reader, now_ms)
                yield piece.readings
                file.bookmark = asdict(piece.table.bookmark)
            file.retry_ms = 0
        except Exception as error:  # whatever is wrong with one file, the others go on
            is_explained = isinstance(error, ByreError)
            file.refusal = (
                str(error) if is_explained else f"{path} can't be read ({error!r}); export it again."
            )
            file.retry_ms = min(2 * file.retry_ms or _FIRST_RETRY_MS, HOUR_MS)
            file.again_ms = now_ms + file.retry_ms
            if not file.keys:
                file.keys, file.span_ms = old.keys, old.span_ms

    def _note_keys(self, file: _File, old: _File, piece: ExportPiece, may_have_moved: bool) -> None:
        is_reread = may_have_moved and old.keys and old.span_ms and (old.source != file.source or old.refusal)
        if is_reread and self._keys(piece, old.keys[0]) != old.keys:
            self._on_moved(*old.span_ms)
            file.span_ms, self._animal.files = [], {}
            for other in self._files.values():  # their rows of those days went too
                if other is not file and other.source == file.source:
                    other.source = 0
        file.keys = self._keys(piece, _KEYED_ROWS)

    def _keys(self, piece: ExportPiece, most: int) -> list[int]:
        names, table = self._compiled.task.table, piece.table
        cells = [
            table[name][:most].tolist() for name in (names.time, names.subject) if name and name in table
        ]
        return [min(most, len(table)), zlib.crc32(repr(cells).encode())]

    def _note(self, name: str, file: _File, piece: ExportPiece, reader: Reader, now_ms: float) -> None:
        readings, advice, path = piece.readings, reader.format.advice, self._folder / name
        for problem in readings.problems:
            if problem.kind == "unreadable":
                file.notes[problem.column] = [now_ms, problem.message]
            elif (kind := (name, problem.kind, problem.column)) not in self._logged:
                self._logged.add(kind)  # once is enough, as the node raises these as faults of the sensor
                _log.warning("%s", problem.message)
        if (ahead := readings.times_ms > now_ms).any():
            soonest_ms = max(now_ms + MINUTE_MS, int(readings.times_ms[ahead].min()))
            if not file.ahead:
                file.again_from, file.again_ms = None if piece.is_first else file.bookmark, soonest_ms
            file.again_ms = min(soonest_ms, file.again_ms or np.inf)
            file.ahead = (
                f"{path} has times in the future, which wait. They were read in the zone "
                f"{reader.export.timezone}; check this PC's clock, or set {advice('timezone', 'ZONE')}."
            )
        file.unfinished = piece.table.waits * (
            f"{path}: its last line has no line end, so it waits; if this program's files always end so, "
            f"set {advice('last_line_waits', False)}."
        )
        if len(readings):
            if not self._compiled.task.table.subject:
                self._animal.check(name, piece, self._are_new(readings) & ~ahead)
            times_ms = [*file.span_ms, int(readings.times_ms.min()), int(readings.times_ms.max())]
            file.span_ms = [min(times_ms), max(times_ms)]

    def _list_problems(
        self, seen: watching.Seen, tables: dict[str, PurePosixPath], others: list[str], now_ms: float
    ) -> None:
        files = {name: file for name, file in self._files.items() if name in tables}
        stale = {name: file for name, file in files.items() if seen.still_s(tables[name]) > _UNFINISHED_S}
        found = [self._source_problem, *seen.complaints(self._folder)]
        found += [file.refusal for file in files.values()] + [file.ahead for file in files.values()]
        if others:
            pattern = f'["*{Path(others[0]).suffix or others[0]}"]'
            found.append(
                f"{listed(others, 5)}: not read, as a table's name ends in .csv, .txt or the like. "
                f"In {self._source_file.path}, put files = {pattern} to read such files, or "
                f"ignore = {pattern} to hear no more of them."
            )
        notes = sorted((note for file in files.values() for note in file.notes.values()), reverse=True)
        found += [text for time_ms, text in notes if now_ms - time_ms < _NOTED_MS]
        found += [file.unfinished for file in stale.values()]
        found += [
            f"{self._folder / name} has no readings below its header; check the export's period."
            for name, file in stale.items()
            if not (file.span_ms or file.refusal or file.notes or file.unfinished)
        ]
        found = list(dict.fromkeys(filter(None, found)))
        for problem in (each for each in found if each not in self.problems):
            _log.warning("%s", problem)
        self.problems = found


def _bookmark(stored: dict[str, Any] | None) -> Bookmark | None:
    return Bookmark(**stored) if stored else None
