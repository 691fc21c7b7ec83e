"""A run's folder.

run.json       the format's version, the task with every setting, and each node's name
site.db        the coordinator's store: rounds, models, alerts
report.json, report.html
private/NODE/  what never leaves a node: its history, ledger and baselines
"""

import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from pydantic import TypeAdapter
from typing_extensions import TypeVar

from byre.errors import ByreError
from byre.task import Compiled, compile_task
from byre.task.loading import restore_task

FORMAT = 1
_MARK = "run.json"
_FREE = ("table.", "alerts.per_hundred")
_CONTENTS = (_MARK, "site.db", "site.db-wal", "site.db-shm", "report.json", "report.html", "private")
_Parts = tuple[dict[str, Any], int, int, dict[str, str]]  # the task, its id and layout, and the nodes
_Compiled = TypeVar("_Compiled", bound=Compiled, default=Compiled)


@dataclass(frozen=True)
class Run(Generic[_Compiled]):
    folder: Path
    compiled: _Compiled
    nodes: dict[str, str]  # from the table's name for a node to the name it has on the broker

    @property
    def database(self) -> Path:
        return self.folder / "site.db"

    def private(self, node: str) -> Path:
        return self.folder / "private" / node

    @staticmethod
    def check_free(folder: Path, overwrite: bool) -> None:
        """Only an earlier run is ever replaced, and only when asked."""
        if folder.exists() and not folder.is_dir():
            raise ByreError(f"{folder} is a file; give --out a new folder.")
        if (folder / _MARK).exists():
            if not overwrite:
                raise ByreError(f"{folder} already holds a run; choose another --out, or add --overwrite.")
        elif folder.exists() and any(folder.iterdir()):
            raise ByreError(f"{folder} is not empty; give --out a new or empty folder.")

    @classmethod
    def create(
        cls, folder: Path, compiled: _Compiled, names: Iterable[str], overwrite: bool = False
    ) -> "Run[_Compiled]":
        cls.check_free(folder, overwrite)
        shutil.rmtree(folder / "private", ignore_errors=True)
        for name in _CONTENTS:
            (folder / name).unlink(missing_ok=True)
        nodes = {name: f"node-{number:03}" for number, name in enumerate(names, 1)}
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "private").mkdir(mode=0o700)
        task = compiled.task.model_dump(mode="json")
        description = {"format": FORMAT, "task": task, "compiled": compiled.form, "nodes": nodes}
        (folder / _MARK).write_text(json.dumps(description, indent=1), encoding="utf-8")
        return cls(folder, compiled, nodes)

    @classmethod
    def open(cls, folder: Path, overrides: Iterable[str] = ()) -> "Run[Any]":
        """`overrides` may only say how a table is read, and how long the list is."""
        path = folder / _MARK
        try:
            description = json.loads(path.read_text(encoding="utf-8"))
            if description["format"] > FORMAT:
                raise ByreError(f"{folder} has format {description['format']}, from a newer Byre; upgrade.")
            task, form, nodes = description["task"], description["compiled"], description["nodes"]
            TypeAdapter(_Parts).validate_python((task, form["id"], form["layout"], nodes), strict=True)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ByreError(
                f"{folder} is not a run; give the --out folder of `byre fleet` or `demo`."
            ) from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise ByreError(f"{path} is damaged ({cause}); restore it, or train again.") from error
        if other := next((override for override in overrides if not override.startswith(_FREE)), None):
            raise ByreError(
                f"--set {other}: a trained run takes only table.* settings and {_FREE[1]}; remove it."
            )
        return cls(folder, compile_task(restore_task(task, str(path), overrides)).with_form(form), nodes)
