"""What every family does with a table that has a row for each animal and time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import Column, Format
from byre.tables.spelling import respell
from byre.task.base import Table
from byre.task.layout import Layout

# With the words that spreadsheets in other languages write for true and false.
YES_NO = dict.fromkeys(("1", "yes", "true", "y", "ja", "wahr", "waar", "oui", "vrai"), 1)
YES_NO |= dict.fromkeys(("0", "no", "false", "n", "nein", "falsch", "nee", "onwaar", "non", "faux"), 0)
ONLY_NODE = "farm"  # of a task without a node column
_TAG_HEADERS = (
    *("cow", "tag", "ear tag", "tag number", "tag no", "cow id", "cow number", "cow no"),
    *("animal id", "animal number", "animal no", "ohrmarke"),
)
Where = Callable[[int, str], str]


@dataclass(frozen=True)
class AnimalRows:
    """A table's rows, sorted by node. A subclass adds what each row holds."""

    source: str
    rows: NDArray[np.intp]  # each one's place among the table's data rows
    nodes: pd.Categorical
    subjects: pd.Categorical
    times_ms: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Self:
        parts = {name: part for name, part in vars(self).items() if hasattr(part, "shape")}
        return replace(self, **{name: part[chosen] for name, part in parts.items()})

    def by_node(self) -> Iterator[tuple[str, Self]]:
        edges = np.searchsorted(self.nodes.codes, np.arange(len(self.nodes.categories) + 1))
        for name, start, end in zip(self.nodes.categories, edges, edges[1:], strict=False):
            if end > start:
                yield name, self[start:end]

    def series(self) -> NDArray[np.int64]:
        """A number for each animal."""
        return self.nodes.codes.astype(np.int64) * len(self.subjects.categories) + self.subjects.codes


def spelt_as(table: Any, nodes: Iterable[str], subjects: Iterable[str] = ()) -> Any:
    """A table with its `nodes` and `subjects` spelt as another file had them."""
    return replace(
        table,
        nodes=table.nodes.rename_categories(respell(table.nodes.categories, nodes)),
        subjects=table.subjects.rename_categories(respell(table.subjects.categories, subjects)),
    )


def table_format(layout: Layout, settings_file: str | None = None) -> Format:
    return Format(**layout.model_dump(include=set(Layout.model_fields)), settings_file=settings_file)


def records_format(layout: Layout) -> Format:
    """For a file of records, which another program wrote: only what a farm's files have in common."""
    return Format(layout.day_first, layout.decimal, layout.timezone)


def refuse_empty(cells: pd.Series, where: Where) -> None:
    refuse(cells.isna(), where, str(cells.name), lambda _: "the cell is empty; fill it in or remove the row")


def refuse(faulty: Any, where: Where, column: str, problem: Callable[[int], str]) -> None:
    if (rows := np.flatnonzero(faulty)).size:
        raise ByreError(f"{where(int(rows[0]), column)}: {problem(int(rows[0]))}.")


def record_keys(names: Table) -> list[Column]:
    """The columns that say whom and when a row of records is about. A file may use the task's names."""

    def column(name: str, kind: Any, own: str | None, *others: str) -> Column:
        return Column(name, kind, kind == "time", (own, *others) if own else others)

    return [
        column("animal", "name", names.subject, *_TAG_HEADERS),
        column("time", "time", names.time, "date", "datum"),
        column("farm", "name", names.node),
    ]
