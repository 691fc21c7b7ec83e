"""A table's rows as a task's readings: checked, in order, and on the node's scales."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import Column, read_table
from byre.tables.spelling import name_key
from byre.task.channel import Channel
from byre.task.fields import format_duration
from byre.task.rows import ONLY_NODE, YES_NO, AnimalRows, Where, refuse, refuse_empty, table_format
from byre.windowed import Compiled
from byre.windowed.screening import Problem, Sensor, screen
from byre_node.kernels.readings import MISSING
from byre_node.windowed.sensing.burst import BURST_ZERO

_log = logging.getLogger(__name__)

_LAST_MS = 4_102_444_800_000  # the year 2100


@dataclass(frozen=True)
class Readings(AnimalRows):
    """Sorted by node, time and subject. `values` has a column for each of `Compiled.channels`."""

    values: NDArray[np.uint16]
    bursts: NDArray[np.uint16] | None  # all zero where a row has none
    time_texts: NDArray[Any] | None  # as the table has them
    problems: tuple[Problem, ...] = ()  # of the whole table

    def in_order(self) -> "Readings":
        return self[np.lexsort((self.subjects.codes, self.times_ms, self.nodes.codes))]

    def steps_ms(self) -> NDArray[np.float64]:
        """The time since the same animal's last reading, or infinity for her first."""
        return pd.Series(self.times_ms).groupby(self.series()).diff().fillna(np.inf).to_numpy()


def load_readings(
    compiled: Compiled,
    path: Path,
    labelled: bool = True,
    outcomes_follow: bool = False,
    only_node: str | None = None,
) -> Readings:
    """With `labelled` False the target's column is not read, and with `outcomes_follow` it may be absent.

    With `only_node`, a table that names no node is that one's.
    """
    task = compiled.task
    names = task.table
    columns = [Column(names.node, "name", not only_node)] if names.node else []
    columns += [Column(names.subject, "name")] if names.subject else []
    columns += [Column(names.time, "time")] if names.time else []
    for name, channel in task.channels.items():
        needed = channel.required and not channel.from_burst
        columns.append(Column(channel.column or name, "text" if channel.lookup else "number", needed))
    columns += [Column(task.burst.column, "text", required=False)] if task.burst else []
    if labelled and task.target.source != "breach":
        columns.append(Column(task.target_name, "text", required=task.target.source == "column"))
    table = read_table(path, columns, table_format(names))
    if (
        labelled
        and task.target.source == "outcomes"
        and not (outcomes_follow or task.target_name in table.frame)
    ):
        raise ByreError(f"{path} has no column {task.target_name!r}; add it, or give --outcomes FILE.")
    if names.node and names.node not in table.frame:
        table.frame[names.node] = only_node
    texts = table.raw(names.time).to_numpy() if names.time else None
    return frame_readings(compiled, table.frame, str(path), table.where, texts)


def frame_readings(
    compiled: Compiled, frame: pd.DataFrame, source: str, where: Where | None = None, texts: Any = None
) -> Readings:
    """From a frame whose columns have the task's names and their right types.

    `where` places a cell in the user's file. With none there is no file to mend, so problems are not logged.
    """
    readings = _convert(compiled, frame, source, where or partial(_in_frame, source), texts)
    for problem in readings.problems if where else ():
        _log.warning("%s", problem.message)
    return readings


def _in_frame(source: str, row: int, column: str) -> str:
    return f"{source}, row {row}, column {column!r}"


def _convert(compiled: Compiled, frame: pd.DataFrame, source: str, where: Where, texts: Any) -> Readings:
    task, names = compiled.task, compiled.task.table
    keys = list(filter(None, (names.node, names.subject, names.time)))
    # A logger may write a row of its own, with no time and no reading.
    is_idle = frame[keys].isna().any(axis=1) & frame.drop(columns=keys).isna().all(axis=1)
    rows = np.flatnonzero(~is_idle)
    if len(rows) < len(frame):
        some = _convert(compiled, frame.iloc[rows], source, lambda at, name: where(rows[at], name), None)
        places = rows[some.rows]
        return replace(some, rows=places, time_texts=None if texts is None else texts[places])
    if frame.empty:
        raise ByreError(f"{source} has no data rows; give a table of readings.")
    for column in keys:
        refuse_empty(frame[column], where)
    nodes = pd.Categorical(frame[names.node] if names.node else np.full(len(frame), ONLY_NODE))
    subjects = pd.Categorical(frame[names.subject] if names.subject else np.full(len(frame), "herd"))
    if names.time:
        times = frame[names.time].to_numpy("datetime64[ms]").astype(np.int64)
        refuse((times < 0) | (times > _LAST_MS), where, names.time, lambda _: "give a time from 1970 to 2099")
    else:
        turn = frame.groupby([nodes.codes, subjects.codes]).cumcount().to_numpy()
        times = (turn + 1) * task.window.period

    values = np.full((len(frame), len(compiled.channels)), MISSING, dtype=np.uint16)
    measured = {}
    for i, (name, channel) in enumerate(compiled.channels.items()):
        column = channel.column or name
        if column in frame:
            is_label = name == task.target_name
            cells = (
                _labels(compiled, frame[column], where)
                if is_label
                else _numbers(channel, frame[column], where)
            )
            values[:, i] = channel.quantise(cells)
            if not is_label:
                measured[name] = cells
    bursts = None
    if task.burst and task.burst.column in frame:
        bursts = _bursts(frame[task.burst.column], 3 * task.burst.samples, where)
    readings = Readings(source, np.arange(len(frame)), nodes, subjects, times, values, bursts, texts)
    readings = _without_repeats(compiled, readings.in_order(), where)
    _check_period(compiled, readings)
    return replace(readings, problems=_screen(compiled, readings, measured, where))


def _look_up(cells: pd.Series, known: dict[str, float], where: Where, advice: str) -> NDArray[np.float64]:
    codes, written = pd.factorize(cells)
    table = {name_key(name): value for name, value in known.items()}
    words = [f"{word:g}" if isinstance(word, float) else name_key(str(word)) for word in written]
    numbers = np.array([*(table.get(word, np.nan) for word in words), np.nan], dtype=np.float64)[codes]
    refuse(
        np.isnan(numbers) & (codes >= 0), where, str(cells.name), lambda row: f"{cells.iloc[row]!r} {advice}"
    )
    return numbers


def _labels(compiled: Compiled, cells: pd.Series, where: Where) -> NDArray[np.float64]:
    if classes := compiled.task.target.classes:
        advice = f"is not one of {', '.join(classes)}; correct it, or add it to the task's classes"
        return _look_up(cells, {name: i for i, name in enumerate(classes)}, where, advice)
    return _look_up(cells, dict(YES_NO), where, "is not a label; write 1 or 0, or leave it empty if unknown")


def _numbers(channel: Channel, cells: pd.Series, where: Where) -> NDArray[np.float64]:
    if channel.lookup:
        advice = f"is not one of {', '.join(channel.lookup)}; correct it, or add it to the channel's lookup"
        return _look_up(cells, channel.lookup, where, advice)
    return cells.to_numpy(np.float64)


def _screen(
    compiled: Compiled, readings: Readings, measured: dict[str, NDArray[np.float64]], where: Where
) -> tuple[Problem, ...]:
    """`measured` has each channel's values, by the table's rows."""
    series, problems = readings.series(), []
    order = np.argsort(series, kind="stable")
    for name, cells in measured.items():
        channel, at = compiled.channels[name], order[~np.isnan(cells[readings.rows[order]])]
        column, rows = channel.column or name, readings.rows[at]
        if len(at):
            own = cells[rows], rows, readings.nodes[at], series[at], readings.times_ms[at]
            problems += screen(Sensor(readings.source, column, channel, *own, where))
    return tuple(problems)


def _bursts(cells: pd.Series, length: int, where: Where) -> NDArray[np.uint16]:
    bursts = np.zeros((len(cells), length), dtype=np.uint16)
    for row in np.flatnonzero(cells.notna()):
        cell = cells.iloc[row]
        try:
            samples = np.array(cell.split() if isinstance(cell, str) else cell, dtype=np.int64).reshape(
                length
            )
        except (ValueError, OverflowError) as error:
            place = where(int(row), str(cells.name))
            raise ByreError(
                f"{place}: a burst is {length} whole milli-g values with spaces between."
            ) from error
        bursts[row] = (samples + BURST_ZERO).clip(1, 2 * BURST_ZERO - 1)
    return bursts


def _without_repeats(compiled: Compiled, readings: Readings, where: Where) -> Readings:
    """Rows of one animal and time are joined. They may not disagree."""
    series, times = readings.series(), readings.times_ms
    first = np.r_[True, (series[1:] != series[:-1]) | (times[1:] != times[:-1])]
    if first.all():
        return readings
    starts, values = np.flatnonzero(first), readings.values
    joined = np.minimum.reduceat(values, starts)  # MISSING is the largest value
    clashes = np.argwhere((values != MISSING) & (values != joined[np.cumsum(first) - 1]))
    if len(clashes):
        at, index = clashes[0]
        name, channel = list(compiled.channels.items())[index]
        fix = "keep one, or name the animals' column as table.subject"
        if _is_clock_change(int(times[at])) and not compiled.task.table.timezone:
            fix = "if the clocks went back then, name the zone, as in --set table.timezone=Europe/Dublin"
        raise ByreError(
            f"{where(int(readings.rows[at]), channel.column or name)}: another row has the same animal "
            f"and time but a different value; {fix}."
        )
    bursts = None if readings.bursts is None else np.maximum.reduceat(readings.bursts, starts)
    return replace(readings[first], values=joined, bursts=bursts)


def _is_clock_change(time_ms: int) -> bool:
    """Whether it is early on a Sunday in a month when some country's clocks go back."""
    time = pd.Timestamp(time_ms, unit="ms")
    return time.weekday() == 6 and time.month in (4, 10, 11) and 1 <= time.hour <= 3


def _check_period(compiled: Compiled, readings: Readings) -> None:
    window, steps = compiled.task.window, readings.steps_ms()
    steps = steps[np.isfinite(steps)]
    if not len(steps) or (window.size == 1 and np.median(steps) >= window.period / 2):
        return
    usual = int(np.quantile(steps, 0.25, method="nearest"))
    too_sparse = usual > window.period * min(window.max_step, window.size / window.least_readings) * 1.25
    if too_sparse or (np.median(steps) < window.period / 2 and not window.average):
        raise ByreError(
            f"{readings.source}: readings are {format_duration(usual)} apart, but the task's are "
            f"{format_duration(window.period)}; use --set window.period={format_duration(usual)}."
        )
