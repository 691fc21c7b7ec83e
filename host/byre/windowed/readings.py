"""A table's rows as a task's readings: checked, in order, and on the node's scales."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from byre.errors import ByreError
from byre.tables import Column, Format, Paths, Table
from byre.tables.heap import give_back
from byre.task.fields import format_duration
from byre.task.rows import ONLY_NODE, AnimalRows, table_format
from byre.windowed import Compiled
from byre.windowed.columns import bursts_of, channel_columns, channel_values, for_task, no_channels
from byre.windowed.repeats import check_titles, join_repeats
from byre.windowed.screening import Findings, Problem, Sensor, pooled, screen
from byre.windowed.source import read_files
from byre_node.kernels.readings import MISSING

_log = logging.getLogger(__name__)

_LAST_MS = 4_102_444_800_000  # the year 2100
_ROWS_AT_ONCE = 1 << 17
_ROWS_TO_JUDGE = 1 << 19  # the period by
_NO_TIME = np.iinfo(np.int64).min  # NaT, as an integer


@dataclass(frozen=True)
class Readings(AnimalRows):
    """Sorted by node, time and subject. `values` has a column for each of `Compiled.channels`."""

    values: NDArray[np.uint16]
    bursts: NDArray[np.uint16] | None  # all zero where a row has none
    time_texts: NDArray[Any] | None  # as the table has them
    problems: tuple[Problem, ...] = ()  # of the whole table
    zones: tuple[str | None, ...] = ()  # by a node's code, the time zone that its files were read in

    def in_order(self) -> "Readings":
        order = np.lexsort((self.subjects.codes, self.times_ms, self.nodes.codes))
        return self if (order[1:] > order[:-1]).all() else self[order]

    def have_values(self) -> NDArray[np.bool_]:
        has_value = self.values.min(axis=1, initial=MISSING) != MISSING  # which is the largest value
        return has_value if self.bursts is None else has_value | (self.bursts[:, 0] > 0)

    def steps_ms(self) -> NDArray[np.float64]:
        """The time since the same animal's last reading, or infinity for her first."""
        order, is_first = self.by_animal()
        steps = np.empty(len(self))
        steps[order[1:]] = np.diff(self.times_ms[order])
        steps[order[is_first]] = np.inf
        return steps

    def by_animal(self) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
        """The order that has each animal's readings together, and which of them are then her first."""
        order = np.lexsort((self.subjects.codes, self.nodes.codes)).astype(np.int32)
        is_first = np.ones(len(self), np.bool_)
        nodes, subjects = self.nodes.codes[order], self.subjects.codes[order]
        is_first[1:] = (nodes[1:] != nodes[:-1]) | (subjects[1:] != subjects[:-1])
        return order, is_first


def joined(farms: list[Readings]) -> Readings:
    """Of different farms, in order. The list is emptied, so that each part can be freed once it is copied."""
    parts, problems = [dict(vars(each)) for each in farms], [each.problems for each in farms]
    farms.clear()
    whole: dict[str, Any] = parts[0] | {"problems": pooled(chain.from_iterable(problems))}
    for name, first in list(whole.items()):
        if isinstance(first, pd.Categorical | np.ndarray):
            join = (
                np.concatenate
                if isinstance(first, np.ndarray)
                else partial(union_categoricals, sort_categories=True)
            )
            whole[name] = join([part.pop(name) for part in parts])
            give_back()
    return Readings(**whole)


def load_readings(
    compiled: Compiled,
    paths: Paths,
    labelled: bool = True,
    outcomes_follow: bool = False,
    only_node: str | None = None,
    format: Format | None = None,
) -> Readings:
    """From a file, a folder or several, in the task's own format unless one is given or they are `FarmFile`s.

    With `labelled` False the target's column is not read, and with `outcomes_follow` it may be absent.
    With `only_node`, a table that names no node is that one's.
    """
    task, names = compiled.task, compiled.task.table
    columns = [Column(names.node, "name", not only_node)] if names.node else []
    columns += [Column(names.subject, "name")] if names.subject else []
    columns += [Column(names.time, "time")] if names.time else []
    columns += channel_columns(task)
    if labelled and task.target.source != "breach":
        columns.append(Column(task.target_name, "text", required=task.target.source == "column"))
    table, format = read_files(task, paths, columns, for_task(format or table_format(names), task))
    if labelled and task.target.source == "outcomes" and not (outcomes_follow or task.target_name in table):
        raise ByreError(f"{table.name} has no column {task.target_name!r}; add it, or give --outcomes FILE.")
    readings = table_readings(compiled, table, format, only_node or ONLY_NODE)
    firsts = np.searchsorted(readings.nodes.codes, range(len(readings.nodes.categories))).clip(
        max=len(readings) - 1
    )
    readings = replace(
        readings, zones=tuple(table.format_of(int(row)).timezone for row in readings.rows[firsts])
    )
    del table
    check_readings(compiled, readings)
    give_back()
    return readings


def check_readings(compiled: Compiled, readings: Readings) -> None:
    """Refuses readings that do not keep to the task's period, and logs their other problems."""
    _check_period(compiled, readings)
    for problem in readings.problems:
        _log.warning("%s", problem.message)


def table_readings(compiled: Compiled, table: Table, format: Format, node: str = ONLY_NODE) -> Readings:
    """The rows are `node`'s where the table names none. With `format.skip_bad`, no cell is refused."""
    task, time = compiled.task, compiled.task.table.time
    wanted = [column.name for column in channel_columns(task)]
    if not any(name in table for name in (*wanted, task.target_name)):
        raise no_channels(task, table.name, format)
    findings = Findings(table.name, table.where, len(table), format)
    for fault in table.faults:
        findings.note("unreadable", fault.column, fault.count, fault.message)
    if not task.table.subject and not task.table.node:
        check_titles(table)
    readings = _convert(compiled, table, findings, node, table.files())
    return replace(readings, time_texts=np.asarray(table.written(time)[readings.rows]) if time else None)


def frame_readings(compiled: Compiled, frame: pd.DataFrame, source: str) -> Readings:
    """From a frame whose columns have the task's names and their right types."""

    def where(row: int, column: str) -> str:
        return f"{source}, row {row}, column {column!r}"

    findings = Findings(source, where, len(frame), table_format(compiled.task.table))
    readings = _convert(compiled, frame, findings, ONLY_NODE, None)
    _check_period(compiled, readings)
    return readings


def _convert(
    compiled: Compiled, table: Table | pd.DataFrame, findings: Findings, node: str, files: NDArray[Any] | None
) -> Readings:
    """Takes one column at a time, so that a season's readings are never all held as floats."""
    task, count = compiled.task, len(table)
    values = np.full((count, len(compiled.channels)), MISSING, dtype=np.uint16)
    for i, (name, channel) in enumerate(compiled.channels.items()):
        if (column := channel.column or name) in table:
            numbers = channel_values(task, name, table[column], findings)
            for start in range(0, count, _ROWS_AT_ONCE):
                some = numbers[start : start + _ROWS_AT_ONCE]
                present = np.flatnonzero(~np.isnan(some))
                values[start + present, i] = channel.quantise(some[present])
            del numbers
    bursts = None
    if task.burst and task.burst.column in table:
        bursts = bursts_of(table[task.burst.column], 3 * task.burst.samples, findings)
    nodes, subjects, times = _keys(compiled, table, node)
    rows: Any = np.arange(count, dtype=np.int32)  # half the size, while the table is held too
    readings = Readings(findings.source, rows, nodes, subjects, times, values, bursts, None)
    del values, bursts, rows, times
    readings = _placed(compiled, readings, findings).in_order()
    if not len(readings) and not findings.format.skip_bad:
        raise ByreError(f"{findings.source} has no data rows; give a table of readings.")
    readings = join_repeats(compiled, readings, findings, files)
    if count > _ROWS_AT_ONCE:
        give_back()
    _screen(compiled, readings, table, findings)
    return replace(readings, rows=readings.rows.astype(np.intp), problems=tuple(findings.problems))


def _keys(
    compiled: Compiled, table: Table | pd.DataFrame, node: str
) -> tuple[pd.Categorical, pd.Categorical, NDArray[np.int64]]:
    """Each row's node, animal and time. An export of a barn's sensors names no animal."""
    names = compiled.task.table

    def named(column: str | None, absent: str) -> pd.Categorical:
        if column and column in table:
            found = pd.Categorical(table[column])
            return found.reorder_categories(found.categories.sort_values())
        return pd.Categorical.from_codes(np.zeros(len(table), np.int8), [absent])

    nodes, subjects = named(names.node, node), named(names.subject, "" if names.subject else "herd")
    if names.time:
        return nodes, subjects, table[names.time].to_numpy("datetime64[ms]", copy=True).view(np.int64)
    turn = pd.Series(nodes.codes).groupby([nodes.codes, subjects.codes]).cumcount().to_numpy()
    return nodes, subjects, (turn + 1) * compiled.task.window.period


def _placed(compiled: Compiled, readings: Readings, findings: Findings) -> Readings:
    """The rows that say whose they are and when. A logger's own row, with no reading, need not."""
    names, times = compiled.task.table, readings.times_ms
    is_far = (times != _NO_TIME) & ((times < 0) | (times > _LAST_MS))
    findings.refuse(is_far, names.time or "", lambda _: "give a time from 1970 to 2099")
    empty = {names.node: readings.nodes.isna(), names.subject: readings.subjects.isna()}
    empty[names.time] = times == _NO_TIME
    is_placed = ~np.logical_or.reduce([is_far, *empty.values()])
    if is_placed.all():
        return readings
    # A cell that could not be read has been reported already.
    reported = {problem.column for problem in findings.problems if findings.format.skip_bad}
    advice = "the cell is empty; fill it in, remove the row or, if it is as in the row above, use "
    advice += findings.format.advice("fill_down", True)
    for column, is_empty in empty.items():
        if column and column not in reported:
            findings.refuse(is_empty & readings.have_values(), column, lambda _: advice)
    kept = readings[is_placed]
    return replace(
        kept, nodes=kept.nodes.remove_unused_categories(), subjects=kept.subjects.remove_unused_categories()
    )


def _screen(compiled: Compiled, readings: Readings, table: Table | pd.DataFrame, findings: Findings) -> None:
    order, is_first = readings.by_animal()
    series = np.cumsum(is_first, dtype=np.min_scalar_type(is_first.sum()))
    for i, (name, channel) in enumerate(compiled.channels.items()):
        column = channel.column or name
        if name == compiled.task.target_name or channel.lookup or column not in table:
            continue
        cells = table[column].to_numpy(np.float64)
        is_read = ((readings.values[:, i] != MISSING) & ~np.isnan(cells)[readings.rows])[order]
        if len(at := order[is_read]):
            cells = cells[readings.rows[at]]
            screen(Sensor(column, channel, cells, series[is_read], readings, at, findings))
        del cells, at


def _check_period(compiled: Compiled, readings: Readings) -> None:
    start = max(len(readings) - _ROWS_TO_JUDGE, 0) // 2
    window, steps = compiled.task.window, readings[start : start + _ROWS_TO_JUDGE].steps_ms()
    if not len(steps := steps[np.isfinite(steps)]):
        return
    median = np.median(steps, overwrite_input=True)
    if window.size == 1 and median >= window.period / 2:
        return
    usual = int(np.quantile(steps, 0.25, method="nearest", overwrite_input=True))
    too_sparse = usual > window.period * min(window.max_step, window.size / window.least_readings) * 1.25
    if too_sparse or (median < window.period / 2 and not window.average):
        raise ByreError(
            f"{readings.source}: readings are {format_duration(usual)} apart, but the task's are "
            f"{format_duration(window.period)}; use --set window.period={format_duration(usual)}."
        )
