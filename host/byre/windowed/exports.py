"""Readings from a folder of exported tables. Each is taken once, however often it is exported."""

import json
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.system.files import write_private
from byre.tables import is_table_file
from byre.task.fields import DAY_MS
from byre.windowed import Compiled
from byre.windowed.export_rows import ExportPiece, OneAnimal, read_export
from byre.windowed.readings import Readings

_log = logging.getLogger(__name__)

_QUIET_S = 2  # a file that changed more lately than this may be half written
_REMEMBERED_DAYS = 400


class Exports:
    """`memory` is a folder for the files' stamps, and for a hash of each reading taken, a file a day."""

    def __init__(self, compiled: Compiled, farm: str, folder: Path, memory: Path) -> None:
        self._compiled, self._farm, self._folder, self._memory = compiled, farm, folder, memory
        self._stamps_file = memory / "files-1.json"
        self._stamps = json.loads(self._stamps_file.read_bytes()) if self._stamps_file.exists() else {}
        self._again_ms: dict[
            str, float
        ] = {}  # when a file that is refused, or ahead of the clock, is next read
        self._animal_file = memory / "animal-1.json"
        kept = json.loads(self._animal_file.read_bytes()) if self._animal_file.exists() else {}
        self._animal = OneAnimal(compiled, kept)
        self._read: list[Readings] = []
        self.problems: dict[str, str] = {}

    def fresh(self) -> list[Readings]:
        """What has not been taken, from each file that has changed. Call `taken` once it is stored."""
        now_ms, self._read = time.time() * 1000, []
        files = {str(path.relative_to(self._folder)): path for path in sorted(self._folder.rglob("*"))}
        self._stamps = {name: stamp for name, stamp in self._stamps.items() if name in files}
        self.problems = {name: problem for name, problem in self.problems.items() if name in files}
        self._animal.files = {name: span for name, span in self._animal.files.items() if name in files}
        for name, path in files.items():
            if is_table_file(Path(name)):
                try:
                    self._look_at(name, path, now_ms)
                except (ByreError, OSError) as error:
                    self._again_ms[name] = now_ms + 3_600_000
                    self._complain(name, str(error))
        return self._read

    def taken(self) -> None:
        for readings in self._read:
            hashes, days = _hashes(readings), readings.times_ms // DAY_MS
            for day in np.unique(days):
                write_private(self._day_file(day), np.union1d(self._seen(day), hashes[days == day]).tobytes())
        done = {name: stamp for name, stamp in self._stamps.items() if name not in self._again_ms}
        if self._read:
            write_private(self._stamps_file, json.dumps(done))
            write_private(self._animal_file, json.dumps(self._animal.files))
            for path in sorted(self._memory.glob("day-*"))[:-_REMEMBERED_DAYS]:
                path.unlink()

    def _look_at(self, name: str, path: Path, now_ms: float) -> None:
        found = path.stat()
        stamp = [found.st_size, found.st_mtime_ns]
        is_known = self._stamps.get(name) == stamp and now_ms < self._again_ms.get(name, np.inf)
        if is_known or abs(now_ms / 1000 - found.st_mtime) < _QUIET_S:
            return
        self._stamps[name] = stamp
        self._again_ms.pop(name, None)
        is_ahead = False
        for piece in read_export(self._compiled, path, self._farm):
            is_ahead |= self._take(name, piece, now_ms)
        if is_ahead:
            self._complain(
                name, f"{path} has times in the future, which wait; check table.timezone and the clock."
            )
        else:
            self.problems.pop(name, None)

    def _take(self, name: str, piece: ExportPiece, now_ms: float) -> bool:
        """Returns whether any of its readings are ahead of the clock."""
        readings = piece.readings
        for problem in readings.problems:
            _log.warning("%s", problem.message)
        ahead = readings.times_ms > now_ms
        if ahead.any():
            soonest = max(now_ms + 60_000, readings.times_ms[ahead].min())
            self._again_ms[name] = min(soonest, self._again_ms.get(name, np.inf))
        hashes, days = _hashes(readings), readings.times_ms // DAY_MS
        new = ~np.isin(hashes, np.concatenate([hashes[:0], *map(_hashes, self._read)]))
        remembered = sorted(self._memory.glob("day-*"))
        for day in np.unique(days):
            new[days == day] &= ~np.isin(hashes[days == day], self._seen(day))
        if len(remembered) >= _REMEMBERED_DAYS:  # anything older may have been taken and forgotten
            new &= days >= int(remembered[0].name[4:])
        self._animal.check(name, piece, new & ~ahead)
        self._read.append(readings[new & ~ahead])
        return bool(ahead.any())

    def _complain(self, name: str, problem: str) -> None:
        if self.problems.get(name) != problem:
            _log.warning("%s", problem)
        self.problems[name] = problem

    def _day_file(self, day: int) -> Path:
        return self._memory / f"day-{day:06}"

    def _seen(self, day: int) -> NDArray[np.uint64]:
        path = self._day_file(day)
        return np.frombuffer(path.read_bytes() if path.exists() else b"", dtype=np.uint64)


def _hashes(readings: Readings) -> NDArray[np.uint64]:
    frame = pd.DataFrame(readings.values).assign(
        time=readings.times_ms, subject=np.asarray(readings.subjects)
    )
    return pd.util.hash_pandas_object(frame, index=False).to_numpy(np.uint64)
