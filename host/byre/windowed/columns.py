"""The columns that a task asks of a table, and their cells as numbers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import Column, Format
from byre.tables.names import listed
from byre.tables.spelling import name_key
from byre.task.rows import YES_NO
from byre.windowed.screening import Findings
from byre.windowed.task.conditions import measure_of
from byre.windowed.task.events import event_words
from byre.windowed.task.schema import Task
from byre_node.windowed.sensing.burst import BURST_ZERO

_KG_PER_LITRE = {"milk_yield": 1.03, "water": 1.0}


def channel_columns(task: Task) -> list[Column]:
    """With the burst's, and without the target's."""
    columns = [
        Column(
            channel.column or name,
            "text" if channel.lookup else "number",
            channel.required and not channel.from_burst,
            unit=channel.unit,
            kg_per_litre=_KG_PER_LITRE.get(measure_of(name.removesuffix("_l"), channel)),
        )
        for name, channel in task.channels.items()
    ]
    return columns + ([Column(task.burst.column, "text", required=False)] if task.burst else [])


def no_channels(task: Task, file: str, format: Format) -> ByreError:
    example = format.advice("columns", "HEADER", of=next(iter(task.channels)))
    return ByreError(
        f"{file} has none of the task's columns ({listed([each.name for each in channel_columns(task)])}); "
        f"give its header for each, as in {example}"
        + ("." if format.settings_file else ", or draft a task for it with `byre task new`.")
    )


def for_task(format: Format, task: Task) -> Format:
    """Lets the settings call a column by its channel's name, or "animal", "time" or "farm"."""
    names = {"animal": task.table.subject, "time": task.table.time, "farm": task.table.node}
    names |= {name: channel.column for name, channel in task.channels.items()}
    pattern = format.file_name
    for name, column in names.items():
        pattern = pattern and pattern.replace(f"{{{name}}}", f"{{{column or name}}}")
    return replace(
        format,
        columns={names.get(name) or name: given for name, given in format.columns.items()},
        units={names.get(name) or name: unit for name, unit in format.units.items()},
        file_name=pattern,
    )


def channel_values(task: Task, name: str, cells: "pd.Series[Any]", findings: Findings) -> NDArray[np.float64]:
    """Of a channel, or of the target."""
    known: dict[str, Any]
    if name != task.target_name:
        if not (known := task.channels[name].lookup or {}):
            return cells.to_numpy(np.float64)
        advice = f"is not one of {', '.join(known)}; correct it, or add it to the channel's lookup"
    elif classes := task.target.classes:
        known = {name: i for i, name in enumerate(classes)}
        advice = f"is not one of {', '.join(classes)}; correct it, or add it to the task's classes"
    else:
        events = {word: np.nan if label is None else label for word, (label, _) in event_words(task).items()}
        known = events if task.target.source == "outcomes" else YES_NO
        advice = "is not a label; write 1 or 0, or leave it empty if unknown"
    if findings.format.settings_file:  # a farm can't change the task
        meaning = findings.format.advice("events", "MEANING", of="WORD")
        advice = f"{advice.partition(';')[0]}; correct it, or say what it means with {meaning}"
    codes, written = pd.factorize(cells)
    table = {name_key(word): value for word, value in known.items()}
    words = [f"{word:g}" if isinstance(word, float) else name_key(str(word)) for word in written]
    numbers = np.array([*(table.get(word, np.nan) for word in words), np.nan], dtype=np.float64)[codes]
    is_unknown = np.array([*(word not in table for word in words), False])[codes]
    findings.refuse(is_unknown, str(cells.name), lambda row: f"{cells.iloc[row]!r} {advice}")
    return numbers


def bursts_of(cells: "pd.Series[Any]", length: int, findings: Findings) -> NDArray[np.uint16]:
    """All zero where a row has none."""
    bursts, is_bad = np.zeros((len(cells), length), dtype=np.uint16), np.zeros(len(cells), np.bool_)
    written = np.asarray(cells)
    for row in np.flatnonzero(cells.notna()):
        cell = written[row]
        try:
            samples = np.array(cell.split() if isinstance(cell, str) else cell, np.int64).reshape(length)
            bursts[row] = (samples + BURST_ZERO).clip(1, 2 * BURST_ZERO - 1)
        except (ValueError, OverflowError):
            is_bad[row] = True
    advice = f"a burst is {length} whole milli-g values with spaces between"
    findings.refuse(is_bad, str(cells.name), lambda _: advice)
    return bursts
