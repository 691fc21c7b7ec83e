"""The readings of several files, or of a folder of them, as one table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from byre.errors import ByreError
from byre.task.rows import spelt_as
from byre.windowed.exports import SUFFIXES
from byre.windowed.readings import Readings
from byre_node.kernels.readings import MISSING

Paths = Path | Sequence[Path]


def files_in(paths: Paths) -> list[Path]:
    """A folder stands for the tables in it, in the order of their names."""
    files = []
    for path in [paths] if isinstance(paths, Path) else paths:
        found = [path]
        if path.is_dir():
            tables = (each for each in sorted(path.rglob("*")) if each.suffix.lower() in SUFFIXES)
            found = [each for each in tables if not each.name.startswith((".", "~"))]
        if not found:
            raise ByreError(f"{path} holds no table; give files that end in {', '.join(SUFFIXES)}.")
        files += found
    return list(dict.fromkeys(files))


def load_all(paths: Paths, load: Callable[[Path], Readings]) -> Readings:
    """Rows are numbered on from one file to the next. Where two files give the same animal and time, as
    weekly exports do, the values of the file that ends later stand."""
    parts = [load(path) for path in files_in(paths)]
    if len(parts) == 1:
        return parts[0]
    nodes, subjects, first_row = set[str](), set[str](), 0
    for i, part in enumerate(parts):
        part = parts[i] = replace(spelt_as(part, nodes, subjects), rows=part.rows + first_row)
        nodes.update(part.nodes.categories)
        subjects.update(part.subjects.categories)
        first_row = int(part.rows.max()) + 1
    source = f"{parts[0].source} and {len(parts) - 1} more"
    parts.sort(key=lambda part: int(part.times_ms.max()))
    blank = next((part.bursts[:1] * 0 for part in parts if part.bursts is not None), None)
    texts = [part.time_texts for part in parts if part.time_texts is not None]
    if not texts:
        raise ByreError(
            f"{source}: the task has no table.time to put several files in order by; give one file."
        )
    joined = Readings(
        source,
        np.concatenate([part.rows for part in parts]),
        union_categoricals([part.nodes for part in parts], sort_categories=True),
        union_categoricals([part.subjects for part in parts], sort_categories=True),
        np.concatenate([part.times_ms for part in parts]),
        np.concatenate([part.values for part in parts]),
        None
        if blank is None
        else np.concatenate([blank.repeat(len(p), 0) if p.bursts is None else p.bursts for p in parts]),
        np.concatenate(texts),
        tuple(problem for part in parts for problem in part.problems),
    ).in_order()
    series, times = joined.series(), joined.times_ms
    is_last = np.r_[(series[1:] != series[:-1]) | (times[1:] != times[:-1]), True]
    values = pd.DataFrame(joined.values, dtype="float32").replace(MISSING, np.nan)
    latest = values.groupby(np.cumsum(is_last) - is_last).last().fillna(MISSING)
    return replace(joined[is_last], values=latest.to_numpy(np.uint16))
