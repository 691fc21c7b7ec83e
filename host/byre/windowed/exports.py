"""The readings in a folder of exported tables, from each file that has changed."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.system.files import write_private
from byre.tables import is_table_file
from byre.windowed import Compiled
from byre.windowed.export_rows import OneAnimal, read_export
from byre.windowed.readings import Readings

_log = logging.getLogger(__name__)

_QUIET_S = 2  # a file that changed more lately than this may be half written


class Exports:
    """`memory` is a folder for the files' stamps. `are_new` says which of some readings the gateway lacks."""

    def __init__(
        self,
        compiled: Compiled,
        farm: str,
        folder: Path,
        memory: Path,
        are_new: Callable[[Readings], NDArray[np.bool_]],
    ) -> None:
        self._compiled, self._farm, self._folder, self._are_new = compiled, farm, folder, are_new
        self._stamps_file, self._animal_file = memory / "files-1.json", memory / "animal-1.json"
        self._stamps = json.loads(self._stamps_file.read_bytes()) if self._stamps_file.exists() else {}
        self._again_ms: dict[str, float] = {}  # when a file that is refused, or ahead, is next read
        kept = json.loads(self._animal_file.read_bytes()) if self._animal_file.exists() else {}
        self._animal = OneAnimal(compiled, kept)
        self._has_read = False
        self.problems: dict[str, str] = {}

    def forget(self) -> None:
        """Read every file again."""
        self._stamps, self._animal.files = {}, {}
        self._stamps_file.unlink(missing_ok=True)

    def fresh(self) -> Iterator[Readings]:
        """A piece at a time, in any order. Rows may repeat, and those from the future are given again later.

        Call `taken` once they are all stored.
        """
        now_ms = time.time() * 1000
        files = {str(path.relative_to(self._folder)): path for path in sorted(self._folder.rglob("*"))}
        self._stamps = {name: stamp for name, stamp in self._stamps.items() if name in files}
        self.problems = {name: problem for name, problem in self.problems.items() if name in files}
        self._animal.files = {name: span for name, span in self._animal.files.items() if name in files}
        for name, path in files.items():
            if is_table_file(Path(name)):
                try:
                    yield from self._look_at(name, path, now_ms)
                except (ByreError, OSError) as error:
                    self._again_ms[name] = now_ms + 3_600_000
                    self._complain(name, str(error))

    def taken(self) -> None:
        if self._has_read:
            done = {name: stamp for name, stamp in self._stamps.items() if name not in self._again_ms}
            write_private(self._stamps_file, json.dumps(done))
            write_private(self._animal_file, json.dumps(self._animal.files))
        self._has_read = False

    def _look_at(self, name: str, path: Path, now_ms: float) -> Iterator[Readings]:
        found = path.stat()
        stamp = [found.st_size, found.st_mtime_ns]
        is_known = self._stamps.get(name) == stamp and now_ms < self._again_ms.get(name, np.inf)
        if is_known or abs(now_ms / 1000 - found.st_mtime) < _QUIET_S:
            return
        self._stamps[name], self._has_read = stamp, True
        self._again_ms.pop(name, None)
        for piece in read_export(self._compiled, path, self._farm):
            readings = piece.readings
            for problem in readings.problems:
                _log.warning("%s", problem.message)
            if (ahead := readings.times_ms > now_ms).any():
                soonest = max(now_ms + 60_000, readings.times_ms[ahead].min())
                self._again_ms[name] = min(soonest, self._again_ms.get(name, np.inf))
            if len(readings) and not self._compiled.task.table.subject:
                self._animal.check(name, piece, self._are_new(readings) & ~ahead)
            yield readings
        if name in self._again_ms:
            self._complain(
                name, f"{path} has times in the future, which wait; check table.timezone and the clock."
            )
        else:
            self.problems.pop(name, None)

    def _complain(self, name: str, problem: str) -> None:
        if self.problems.get(name) != problem:
            _log.warning("%s", problem)
        self.problems[name] = problem
