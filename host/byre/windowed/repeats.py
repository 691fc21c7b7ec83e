"""Rows that share an animal and a time, and files that would pass for one animal's but are not."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import Table
from byre.tables.spelling import name_key
from byre.windowed import Compiled
from byre.windowed.screening import Findings
from byre_node.kernels.readings import MISSING

if TYPE_CHECKING:
    from byre.windowed.readings import Readings

_ANIMAL_LABEL = re.compile(
    r"(animal|cow|tier|kuh|koe|dier|vache|vaca) ?(name|naam|id|no\.?|nr\.?|number|nummer)?"
    r"|ear ?tag.*|ohrmarke.*",
    re.IGNORECASE,
)
# Where one export ends and the next begins, they may disagree about the row or two that both have.
ROWS_AT_A_SEAM = 3


def animal_label(details: dict[str, str]) -> str | None:
    """The label of the title row that names a file's animal."""
    return next(filter(_ANIMAL_LABEL.fullmatch, details), None)


def several_animals(fact: str, label: str | None = None) -> ByreError:
    """`label` is of the title row that names each file's animal."""
    names = f'subject = "{label}"' if label else 'subject = "animal" and file_name = "{animal}"'
    return ByreError(
        f"{fact}, but the task has no table.subject to tell animals apart; "
        f"put {names} under its [table], and their number as max_animals under [herd]."
    )


def check_titles(table: Table) -> None:
    """For a task that takes all its readings for one animal's."""
    files = {}
    for piece in table.pieces:
        if label := animal_label(piece.details):
            files[name_key(piece.details[label])] = f"{piece.source.name} is about {piece.details[label]!r}"
            if len(files) > 1:
                raise several_animals(" and ".join(files.values()), label)


def join_repeats(
    compiled: Compiled, readings: "Readings", findings: Findings, files: NDArray[Any] | None
) -> "Readings":
    """Rows of one animal and time become one. `files` has a number for each of the table's rows.

    Within a file they may not disagree. Between files, as with weekly exports, the later to end stands.
    """
    nodes, subjects, times = readings.nodes.codes, readings.subjects.codes, readings.times_ms
    is_first = np.ones(len(readings), np.bool_)
    is_first[1:] = (nodes[1:] != nodes[:-1]) | (subjects[1:] != subjects[:-1]) | (times[1:] != times[:-1])
    for i in (i for i, channel in enumerate(compiled.channels.values()) if channel.is_withdrawal):
        doses = np.flatnonzero(readings.values[:, i] != MISSING)  # two drugs at one time stay two rows
        earlier, later = doses[:-1], doses[1:]
        is_same_time = np.diff(np.cumsum(is_first)[doses]) == 0
        is_first[later[is_same_time & (readings.values[later, i] != readings.values[earlier, i])]] = True
    ranks = np.zeros(len(readings), np.int8) if files is None else _by_last_time(files[readings.rows], times)
    if ranks.any() and not compiled.task.table.subject:
        _check_one_animal(compiled, readings, ranks, is_first, findings)
    if is_first.all():
        return readings
    groups = np.cumsum(is_first) - 1
    repeated = np.flatnonzero(~is_first | np.r_[~is_first[1:], False])
    repeated = repeated[np.lexsort((ranks[repeated], groups[repeated]))]
    joined = readings[is_first]
    for i, (name, channel) in enumerate(compiled.channels.items()):
        at = repeated[readings.values[repeated, i] != MISSING]
        values, is_same_group = readings.values[at, i], groups[at[1:]] == groups[at[:-1]]
        clashes = at[1:][is_same_group & (values[1:] != values[:-1]) & (ranks[at[1:]] == ranks[at[:-1]])]
        if len(clashes):
            column = channel.column or name
            fact = "another row has the same animal and time but a different value"
            place = findings.where(int(readings.rows[clashes[0]]), column)
            fix = _fix(int(times[clashes[0]]), bool(compiled.task.table.subject), findings)
            findings.stop(column, len(clashes), f"{place}: {fact}; {fix}")
        is_last = np.r_[~is_same_group, True][: len(at)]
        joined.values[groups[at[is_last]], i] = values[is_last]
    if readings.bursts is None:
        return joined
    return replace(joined, bursts=np.maximum.reduceat(readings.bursts, np.flatnonzero(is_first)))


def _by_last_time(files: NDArray[Any], times: NDArray[np.int64]) -> NDArray[Any]:
    """Numbers the files again, in the order in which they end."""
    if not files.any():
        return files
    ends = pd.Series(times).groupby(files).max().rank(method="first") - 1
    return ends.reindex(range(int(files.max()) + 1), fill_value=0).to_numpy(files.dtype)[files]


def _check_one_animal(
    compiled: Compiled,
    readings: "Readings",
    ranks: NDArray[Any],
    is_first: NDArray[np.bool_],
    findings: Findings,
) -> None:
    """One animal's files follow each other or agree. Two animals' take turns, or disagree, row after row."""
    groups = np.cumsum(is_first)
    for i, (name, channel) in enumerate(compiled.channels.items()):
        at = np.flatnonzero(readings.values[:, i] != MISSING)
        if channel.scope == "barn" or len(at) < 2:
            continue
        values, is_repeat = readings.values[at, i], groups[at[1:]] == groups[at[:-1]]
        once = at[~np.r_[is_repeat, False] & ~np.r_[False, is_repeat]]
        nodes = readings.nodes.codes
        turns = once[1:][(ranks[once[1:]] != ranks[once[:-1]]) & (nodes[once[1:]] == nodes[once[:-1]])]
        clashes = at[1:][is_repeat & (values[1:] != values[:-1]) & (ranks[at[1:]] != ranks[at[:-1]])]
        odd = np.sort(np.r_[turns, clashes])
        files = pd.Series(ranks[at]).groupby(nodes[at]).nunique()
        counts = pd.Series(nodes[odd]).value_counts()
        if len(over := counts.index[counts > ROWS_AT_A_SEAM * (files[counts.index] - 1)]):
            place = findings.where(int(readings.rows[odd[nodes[odd] == over[0]][0]]), channel.column or name)
            raise several_animals(f"{place}: another file has other readings for the same hours")


def _fix(time_ms: int, has_subject: bool, findings: Findings) -> str:
    time, format = pd.Timestamp(time_ms, unit="ms"), findings.format
    # Early on a Sunday in a month when some country's clocks go back.
    if time.weekday() == 6 and time.month in (4, 10, 11) and 1 <= time.hour <= 3 and not format.timezone:
        return (
            f"if the clocks went back then, name the zone, as in {format.advice('timezone', 'Europe/Dublin')}"
        )
    fix = "keep one" + ", or name the animals' column as table.subject" * (not has_subject)
    if time == time.normalize() and not format.milking:
        fix += f", or name a column of milking numbers with {format.advice('milking', 'HEADER')}"
    return fix
