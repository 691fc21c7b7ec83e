"""Diagnoses and clean checks from a file of their own, joined to the readings that they are about."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from byre.errors import ByreError
from byre.tables import Column, Paths, table_files
from byre.tables.names import listed
from byre.tables.spelling import name_key
from byre.tables.times import is_date_alone
from byre.task.fields import DAY_MS
from byre.task.rows import record_keys, refuse_empty
from byre.windowed import Compiled
from byre.windowed.readings import Readings, load_readings
from byre.windowed.screening import Problem
from byre.windowed.source import Source
from byre.windowed.source.reading import read_records, sources_of
from byre.windowed.task.events import Event, event_words
from byre_node.kernels.readings import MISSING
from byre_node.windowed.task import MAX_OUTCOMES
from byre_node.windowed.training.labels import KEPT_CHECKS

_log = logging.getLogger(__name__)

MOST_CASES = 4000  # that a node on a PC keeps


def room_for(cases: int) -> dict[str, int]:
    """The change to a node's task.json with which it keeps this many."""
    return {"most_outcomes": cases + KEPT_CHECKS} if cases + KEPT_CHECKS > MAX_OUTCOMES else {}


def load_with_outcomes(compiled: Compiled, paths: Sequence[Paths], path: Path) -> list[Readings]:
    """The readings of each of `paths`. An outcome joins the file that has the nearest of her readings."""
    task = compiled.task
    if task.target.source != "outcomes" or not task.table.time:
        raise ByreError(
            f'--outcomes needs a task with table.time and a target with source = "outcomes"; edit '
            f"[targets.{task.target_name}], or draft one with "
            f"`byre task new {table_files(paths[0])[0]} --outcomes {path}`."
        )
    outcomes, problems = _read(compiled, path, sources_of(paths[0]))
    parts = [load_readings(compiled, each, outcomes_follow=True) for each in paths]
    places = _places(parts)
    additions: list[list[tuple[int, int | None, int]]] = [[] for _ in parts]
    unknown, far = [], []
    for row in outcomes.itertuples():
        found = [
            (*_nearest(parts[part], at, row, task.window.period), part)
            for part, at in _hers(places, row, path)
        ]
        if not found:
            unknown.append(row)
            continue
        distance_ms, at, time_ms, part = min(found, key=lambda each: each[0])
        if distance_ms > max(
            task.target.silence, task.target.before, task.target.after + task.target.recovery
        ):
            far.append(row)
        else:
            additions[part].append((at, time_ms, int(row.value)))  # type: ignore[arg-type]
    for kind, rows, what in (
        ("unknown animal", unknown, "of farms or animals that have no readings"),
        ("distant outcome", far, "far in time from any reading of that animal"),
    ):
        if rows:
            names = list(dict.fromkeys(", ".join(filter(None, (row.farm, row.animal))) for row in rows))
            fact = f"{rows[0].place}: {len(rows):,} of {len(outcomes):,} outcomes are {what}"
            fact += f" ({listed(names)})" if any(names) else ""
            if len(rows) == len(outcomes) or (kind == "distant outcome" and not any(additions)):
                raise ByreError(f"{fact}; make the names and dates agree with {parts[0].source}.")
            message = f"{fact}; they are left out: check the names and dates."
            problems.append(Problem(kind, str(path), "", len(rows), len(outcomes), {}, message))
    parts = [_joined(compiled, part, added) for part, added in zip(parts, additions, strict=True)]
    for problem in problems:
        _log.warning("%s", problem.message)
    return [replace(parts[0], problems=(*parts[0].problems, *problems)), *parts[1:]]


def _read(compiled: Compiled, path: Path, sources: list[Source]) -> tuple[pd.DataFrame, list[Problem]]:
    """A frame of farm, animal, time_ms, whole_day, value and place. An absent name is ""."""
    task, names = compiled.task, compiled.task.table
    animal, time, farm = record_keys(names)
    value = Column(task.target_name, "text", False, ("value", "result", "outcome", "diagnosis", "condition"))
    event = Column("event", "text", False, ("ereignis",))
    columns = [replace(animal, required=bool(names.subject)), time, farm, value, event]
    table = read_records(task, path, columns, sources)
    frame = table.frame.reindex(columns=["farm", "animal"], fill_value="")
    said = next((column.name for column in (value, event) if column.name in table.frame), None)
    if said == value.name and event.name in table.frame and table.frame[said].isna().any():
        said = event.name  # a herd program leaves the result of most events empty
    for column in (name for name in table.frame if name == said or name not in (value.name, event.name)):
        refuse_empty(table.frame[column], table.where)
    if not names.subject and not (names.node and "farm" in table.frame):
        if names.node:  # each node is one animal
            frame["farm"] = frame["animal"]
        elif frame["animal"].nunique() > 1:
            raise ByreError(f"{path} names several animals, but the readings name none; keep only her rows.")
    if not names.node and frame["farm"].nunique() > 1:
        raise ByreError(
            f"{path} names several farms, but the readings name none; keep only that farm's rows."
        )
    frame = frame.assign(
        farm=frame["farm"] if names.node else "",
        animal=frame["animal"] if names.subject else "",
        time_ms=table.frame["time"].to_numpy("datetime64[ms]").astype(np.int64),
        whole_day=_are_days(table.raw("time").tolist()),
        value=1,
        place=[table.where(row, "").rpartition(", column")[0] for row in frame.index],
    )
    if not said:
        return frame, []
    # An unknown word for a diagnosis is still a case, but most of a herd program's events are not.
    words, unknown = event_words(task), Event(1 if said == value.name else None)
    written = table.frame[said]
    events = [words.get(key, unknown) for key in written.map(name_key)]
    frame["value"] = [event.label for event in events]
    unused, guessed = frame["value"].isna(), np.array([event is unknown for event in events])
    if unused.all():
        raise ByreError(
            f"{path}: none of {listed(list(written.unique()))} is a case of what the task learns; add the "
            "words for one to its condition's `events`, or name the target after that condition."
        )
    notes = {
        "named cases": (guessed & ~unused, "counts as a case; write 0 for a clean check"),
        "other events": (unused, "is no case of what the task learns, and is left out"),
    }
    return frame[~unused], [
        Problem(kind, str(path), said, int(rows.sum()), len(frame), {}, f"{path}: each of {names} {meaning}.")
        for kind, (rows, meaning) in notes.items()
        if rows.any()
        for names in [listed(list(written[rows].unique()))]
    ]


def _are_days(written: list[str]) -> list[bool]:
    """Midnight is a time, unless no cell has another: a spreadsheet writes its dates so."""
    days = [is_date_alone(text) or len(text) == 5 for text in written]  # five digits are a day's number
    return days if all(days) else [day and ":" not in text for day, text in zip(days, written, strict=True)]


_Places = dict[tuple[str, str], list[tuple[str, int, Any]]]


def _places(parts: list[Readings]) -> _Places:
    """By the keys of farm and animal, either of which may be "": her node, a part, and her readings in it."""
    places: _Places = {}
    for part, readings in enumerate(parts):
        for at in pd.Series(readings.times_ms).groupby(readings.series()).indices.values():
            farm, animal = name_key(readings.nodes[at[0]]), name_key(readings.subjects[at[0]])
            for names in ((farm, animal), ("", animal), (farm, ""), ("", "")):
                places.setdefault(names, []).append((farm, part, at))
    return places


def _hers(places: _Places, row: Any, path: Path) -> list[tuple[int, Any]]:
    found = places.get((name_key(row.farm), name_key(row.animal)), [])
    if len({farm for farm, _, _ in found}) > 1:
        raise ByreError(f"{row.place}: this could be about several farms; add a column 'farm' to {path}.")
    return [(part, at) for _, part, at in found]


def _nearest(readings: Readings, hers: Any, row: Any, period_ms: int) -> tuple[int, int, int | None]:
    """The distance to her nearest reading, its place, and the outcome's time unless it is that reading's.

    A date alone means noon, or her reading of that day where there is one a day.
    """
    times, is_daily = readings.times_ms[hers], period_ms >= DAY_MS
    time_ms = row.time_ms + (DAY_MS // 2 - 1) * row.whole_day
    nearest = int(np.argmin(np.abs(times - time_ms)))
    distance_ms = abs(int(times[nearest]) - time_ms)
    if distance_ms <= period_ms // 2:
        return distance_ms, int(hers[nearest]), None
    if is_daily:  # on her own grid of days
        time_ms = int(times[nearest]) + round((time_ms - int(times[nearest])) / period_ms) * period_ms
    return distance_ms, int(hers[nearest]), time_ms


def _joined(compiled: Compiled, readings: Readings, additions: list[tuple[int, int | None, int]]) -> Readings:
    """An outcome at a time when she has no reading gets a row of its own. A case outweighs a clean check."""
    label, extra = compiled.node.label_channel, dict[tuple[int, int], int]()
    values = readings.values.copy()
    for at, time_ms, value in additions:
        if time_ms is None:
            values[at, label] = value or values[at, label] == 1
        else:
            extra[at, time_ms] = max(value, extra.get((at, time_ms), 0))
    count = len(readings)
    joined = replace(readings, values=values)[np.r_[:count, [at for at, _ in extra]].astype(np.intp)]
    joined.times_ms[count:] = [time_ms for _, time_ms in extra]
    joined.values[count:] = MISSING
    joined.values[count:, label] = list(extra.values())
    if joined.bursts is not None:
        joined.bursts[count:] = 0
    return joined.in_order()
