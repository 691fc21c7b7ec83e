"""A study's folder.

study.json   the format's version, and what was asked for
jobs/        the result of each finished job, from which an interrupted study resumes
report.html, results.csv, tables/NAME.csv
report.json  written last, so it marks a finished study
"""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from byre.errors import ByreError
from byre.system.files import partial_name, write_whole
from byre_emulation.studies.runner.spec import Setup

FORMAT = 1
_MARK = "study.json"
_LOCK = ".study.lock"


def plain(value: Any) -> Any:
    """The value in JSON's own types."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Folder:
    def __init__(self, path: Path, name: str, setup: Setup, overwrite: bool) -> None:
        """Refuses at once a folder that can't be used, and writes nothing until `hold`."""
        self.path, self._overwrite = path, overwrite
        task = Path(setup.task) if setup.task and Path(setup.task).is_file() else None
        self._asked = {
            "format": FORMAT,
            "study": name,
            "--quick": setup.quick,
            "--seed": setup.seed,
            "--task": self._fingerprint(task) or setup.task,
            "--set": list(setup.overrides),
            "--levels": list(setup.levels),
            "--data": self._fingerprint(setup.data),
        }
        self._check()

    @contextmanager
    def hold(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise ByreError(f"a study is running in {self.path}; wait, or choose another --out.") from None
        with lock:
            self._check()
            if self._overwrite:
                for name in ("report.json", "report.html", "results.csv"):
                    (self.path / name).unlink(missing_ok=True)
                for name in ("jobs", "tables"):
                    shutil.rmtree(self.path / name, ignore_errors=True)
            write_whole(self.path / _MARK, json.dumps(self._asked, indent=1))
            (self.path / "jobs").mkdir(exist_ok=True)
            yield

    def has(self, job: str) -> bool:
        return self._file(job).exists()

    def save(self, job: str, result: Any) -> None:
        write_whole(self._file(job), json.dumps({"job": job, "result": plain(result)}))

    def load(self, job: str) -> Any:
        try:
            return json.loads(self._file(job).read_text(encoding="utf-8"))["result"]
        except (ValueError, KeyError, TypeError) as error:
            raise ByreError(f"{self._file(job)} is damaged; delete it, and run the study again.") from error

    def _file(self, job: str) -> Path:
        return self.path / "jobs" / f"{hashlib.sha256(job.encode()).hexdigest()[:20]}.json"

    def _check(self) -> None:
        path, otherwise = self.path, "choose another --out, or add --overwrite"
        if path.exists() and not path.is_dir():
            raise ByreError(f"{path} is a file; give --out a new folder.")
        if not (path / _MARK).exists():
            if path.exists() and {found.name for found in path.iterdir()} - {_LOCK, partial_name(_MARK)}:
                raise ByreError(f"{path} is not empty; give --out a new or empty folder.")
            return
        if self._overwrite:
            return
        if (path / "report.json").exists():
            raise ByreError(f"{path} already holds a finished study; {otherwise}.")
        try:
            before = dict(json.loads((path / _MARK).read_text(encoding="utf-8")))
        except (ValueError, TypeError) as error:
            raise ByreError(f"{path / _MARK} is damaged; {otherwise}.") from error
        if changed := next((key for key, value in self._asked.items() if before.get(key) != value), None):
            raise ByreError(f"{path} holds a study begun with another {changed}; {otherwise}.")

    def _fingerprint(self, data: Path | None) -> str | None:
        """Changes when a file does, so that no report mixes results from two versions of the data."""
        if data is None:
            return None
        hashed, own = hashlib.sha256(), self.path.resolve()
        for file in sorted(data.rglob("*")) if data.is_dir() else [data]:
            if file.is_file() and own not in file.parents:
                status = file.stat()
                hashed.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns}\n"))
        return hashed.hexdigest()
