"""Readings from a folder of exported tables. Each is taken once, however often it is exported."""

import json
import logging
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.system.files import write_private
from byre.tables import Column, read_table
from byre.task.fields import DAY_MS
from byre.task.rows import table_format
from byre.windowed import Compiled
from byre.windowed.readings import Readings, frame_readings
from byre_node.kernels.readings import MISSING

_log = logging.getLogger(__name__)

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".gz")
_QUIET_S = 2  # a file that changed more lately than this may be half written
_REMEMBERED_DAYS = 400


def read_export(compiled: Compiled, path: Path, farm: str) -> Readings:
    """An export need not name the farm, nor have every channel, nor keep to the task's period."""
    task, names = compiled.task, compiled.task.table
    if not names.time:
        raise ByreError(
            f"The task {task.name} has no table.time, so a gateway can't date its readings; add one."
        )
    channels = [
        Column(each.column or name, "text" if each.lookup else "number", False)
        for name, each in task.channels.items()
    ]
    channels += [Column(task.target_name, "text", False)] * (task.target.source != "breach")
    channels += [Column(task.burst.column, "text", False)] if task.burst else []
    keys = [
        Column(names.time, "time"),
        *(Column(name, "name", False) for name in (names.node, names.subject) if name),
    ]
    table = read_table(path, keys + channels, table_format(names))
    frame = table.frame
    present = {column.name for column in channels if column.name in frame}
    if not present:
        raise ByreError(
            f"{path} has none of the task's columns; name one of {', '.join(c.name for c in channels)}."
        )
    if names.subject and names.subject not in frame:
        if present - {each.column or name for name, each in task.channels.items() if each.scope == "barn"}:
            raise ByreError(
                f"{path} has no column {names.subject!r}, to say whose readings these are; add it."
            )
        frame[names.subject] = ""
    if names.node in frame and frame[names.node].nunique() > 1:
        raise ByreError(f"{path}: the column {names.node!r} names several farms; export {farm}'s rows alone.")
    if names.node:
        frame[names.node] = farm
    any_period = task.model_copy(update={"window": task.window.model_copy(update={"size": 1, "period": 1})})
    readings = frame_readings(replace(compiled, task=any_period), frame, str(path), table.where)
    has_burst = np.zeros(len(readings), bool) if readings.bursts is None else readings.bursts[:, 0] > 0
    return readings[(readings.values != MISSING).any(axis=1) | has_burst]


class Exports:
    """`memory` is a folder for the files' stamps, and for a hash of each reading taken, a file a day."""

    def __init__(self, compiled: Compiled, farm: str, folder: Path, memory: Path) -> None:
        self._compiled, self._farm, self._folder, self._memory = compiled, farm, folder, memory
        self._stamps_file = memory / "files-1.json"
        self._stamps = json.loads(self._stamps_file.read_bytes()) if self._stamps_file.exists() else {}
        self._again_ms: dict[
            str, float
        ] = {}  # when a file that is refused, or ahead of the clock, is next read
        self._read: list[Readings] = []
        self.problems: dict[str, str] = {}

    def fresh(self) -> list[Readings]:
        """What has not been taken, from each file that has changed. Call `taken` once it is stored."""
        now_ms, self._read = time.time() * 1000, []
        files = {str(path.relative_to(self._folder)): path for path in sorted(self._folder.rglob("*"))}
        self._stamps = {name: stamp for name, stamp in self._stamps.items() if name in files}
        self.problems = {name: problem for name, problem in self.problems.items() if name in files}
        for name, path in files.items():
            if path.suffix.lower() in SUFFIXES and not path.name.startswith((".", "~")):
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
        readings = read_export(self._compiled, path, self._farm)
        ahead = readings.times_ms > now_ms
        if ahead.any():
            self._again_ms[name] = max(now_ms + 60_000, readings.times_ms[ahead].min())
            self._complain(
                name, f"{path} has times in the future, which wait; check table.timezone and the clock."
            )
        else:
            self.problems.pop(name, None)
        hashes, days = _hashes(readings), readings.times_ms // DAY_MS
        new = ~ahead & ~np.isin(hashes, np.concatenate([hashes[:0], *map(_hashes, self._read)]))
        remembered = sorted(self._memory.glob("day-*"))
        if len(remembered) >= _REMEMBERED_DAYS:  # anything older may have been taken and forgotten
            new &= days >= int(remembered[0].name[4:])
        for day in np.unique(days):
            new[days == day] &= ~np.isin(hashes[days == day], self._seen(day))
        self._read.append(readings[new])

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
