"""What the study's --data and --task stand for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from byre.errors import ByreError
from byre.task import compile_task, load_task
from byre_emulation.studies.levels import balance
from byre_emulation.studies.runner import Setup


@dataclass(frozen=True)
class Sources:
    trains: bool  # False if there is only the Eurostat table
    examples: Path | None  # None for synthetic ones
    eurostat: Path | None = None
    fields: Path | None = None


def find(setup: Setup) -> Sources:
    data = setup.data
    if data is None:
        return Sources(True, None)
    tables = (data, data / "crops.csv.gz", data / "eurostat/crops.csv.gz")
    eurostat = next((path for path in tables if balance.is_eurostat(path)), None)
    examples = (
        data / "sentinel2" if (data / "sentinel2").is_dir() and setup.task in (None, "crop-map") else data
    )
    if eurostat and examples == data and not setup.task:
        return Sources(False, None, eurostat)
    if not setup.task and data.is_file() and data.suffix.lower() not in (".npz", ".tif", ".tiff"):
        raise ByreError(f"{data} is not a scene; for a table, add --task with the task that reads it.")
    fields = examples / "fields.csv"
    return Sources(True, examples, eurostat, fields if eurostat and fields.is_file() else None)


def task_for(setup: Setup, *settings: str, forced: tuple[str, ...] = ()) -> Any:
    """The user's own settings win over `settings`, but not over `forced`."""
    name = setup.task or "crop-map"
    return compile_task(load_task(name, [*settings, *setup.overrides, *forced]), name)


def privacy(setup: Setup, private: bool) -> tuple[str, ...]:
    """The task's own, or none. A task that has no noise is given epsilon 8, so that its cost shows."""
    if not private:
        return ("privacy.epsilon=off",)
    return () if task_for(setup).budget else ("privacy.epsilon=8",)
