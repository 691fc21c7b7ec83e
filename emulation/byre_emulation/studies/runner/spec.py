"""What a study is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

Row = dict[str, Any]
# A `functools.partial` of a module's function, so that it pickles. Its result must fit JSON; NumPy's arrays
# become lists, and NaN becomes None.
Job = Callable[[], Any]


@dataclass(frozen=True)
class Setup:
    data: Path | None = None  # with none, the study makes synthetic data
    quick: bool = False  # done in two minutes on two cores
    seed: int = 0
    task: str | None = None  # for a study whose module sets TAKES_TASK
    overrides: tuple[str, ...] = ()  # KEY=VALUE settings of the task, likewise
    levels: tuple[str, ...] = ()  # for a study whose module sets TAKES_LEVELS

    def find(self, *names: str) -> dict[str, Path]:
        """Those of the named data sets (such as "milk/milk_nir.csv") that --data holds.

        If it holds none, it is itself the one data set, under its own name.
        """
        if self.data is None:
            return {}
        held = {name: self.data / name for name in names if (self.data / name).exists()}
        return held or {self.data.name: self.data}


@dataclass(frozen=True)
class Table:
    name: str  # of its CSV file, and the `table` of its rows in report.json
    title: str
    columns: dict[str, str]  # from a key of the rows to its heading; other keys reach only CSV and JSON
    rows: list[Row]  # each has a `method`
    note: str = ""
    digits: int = 3


@dataclass(frozen=True)
class Plot:
    title: str
    paint: Callable[[Axes], None]
    note: str = ""


@dataclass(frozen=True)
class Report:
    tables: list[Table]
    plots: list[Plot] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # shown first, and printed
    notes: list[str] = field(default_factory=list)  # the method and its scaling
    facts: dict[str, Any] = field(default_factory=dict)  # further keys of report.json


def verdict(holds: Any) -> str:
    """On a paper's claim."""
    return "holds here" if holds else "does not reproduce"
