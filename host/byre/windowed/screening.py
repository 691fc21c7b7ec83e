"""Looks for wrong units and failing sensors in a table's readings, so that none is learned in silence.

What its owner can correct is refused. What nobody can, such as a dead sensor's months, becomes a `Problem`.
No value is changed here: a verdict that rested on a reading's neighbours would reach across training units.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.tables import Format
from byre.tables.names import key, listed
from byre.task.channel import Channel
from byre.task.rows import AnimalRows

_HOPELESS_SHARE = 0.9
_VARIED = 5  # distinct values; a dead sensor gives fewer, as with a DS18B20's 85 and -127
_STUCK_READINGS = 72  # in a row, for a channel without `stuck_after`
_LEVEL_RATIO = 1.8  # under that of pounds to kilograms
_LEVEL_READINGS = 30
_CELSIUS, _FAHRENHEIT = {"c", "degc", "celsius"}, {"f", "degf", "fahrenheit"}


@dataclass(frozen=True)
class Problem:
    """An entry of report.json's `data_problems`."""

    kind: str
    file: str
    column: str
    count: int
    of: int
    nodes: dict[str, int]  # the count at each node that has any
    message: str


def pooled(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """One for each kind and column, of several farms' problems. Its message is about the first such farm."""
    found: dict[tuple[str, str], Problem] = {}
    for each in problems:
        if first := found.get((each.kind, each.column)):
            each = replace(
                first, count=first.count + each.count, of=first.of + each.of, nodes=first.nodes | each.nodes
            )
        found[each.kind, each.column] = each
    return tuple(found.values())


@dataclass
class Findings:
    """What is wrong with a table of `rows` rows. With `format.skip_bad`, nothing is refused."""

    source: str
    where: Callable[[int, str], str]
    rows: int
    format: Format
    problems: list[Problem] = field(default_factory=list)

    def note(self, kind: str, column: str, count: int, message: str) -> None:
        more = f" ({count:,} rows are like this)" * (count > 1)
        self.problems.append(Problem(kind, self.source, column, count, self.rows, {}, f"{message}{more}."))

    def stop(self, column: str, count: int, message: str) -> None:
        if not self.format.skip_bad:
            raise ByreError(f"{message}.")
        self.note("unreadable", column, count, message)

    def refuse(self, faulty: NDArray[np.bool_], column: str, complaint: Callable[[int], str]) -> None:
        """`faulty` marks rows of the table."""
        if (rows := np.flatnonzero(faulty)).size:
            self.stop(column, len(rows), f"{self.where(int(rows[0]), column)}: {complaint(int(rows[0]))}")


@dataclass(frozen=True)
class Sensor:
    """The readings that one column has, with each animal's together and in order of time."""

    column: str
    channel: Channel
    values: NDArray[np.float64]
    series: NDArray[Any]  # a number for each animal
    readings: AnimalRows
    at: NDArray[np.int32]  # each value's place in `readings`
    findings: Findings

    @cached_property
    def nodes(self) -> pd.Categorical:
        return self.readings.nodes[self.at]

    def times_ms(self, places: NDArray[np.intp]) -> NDArray[np.int64]:
        return self.readings.times_ms[self.at[places]]

    def where(self, place: int) -> str:
        return self.findings.where(int(self.readings.rows[self.at[place]]), self.column)

    def problem(self, kind: str, faulty: NDArray[np.bool_], fact: str, outcome: str) -> Problem:
        counts, totals = pd.Series(self.nodes[faulty]).value_counts(), pd.Series(self.nodes).value_counts()
        nodes = {str(name): int(count) for name, count in counts.items() if count}
        count, worst = int(faulty.sum()), next(iter(nodes))
        message = (
            f"{self.where(int(np.argmax(faulty)))}: {fact}, as are {count:,} of {len(faulty):,} readings"
        )
        if (totals > 0).sum() > 1:
            message += f" ({nodes[worst]:,} of {totals[worst]:,} at {worst!r}"
            message += f"; the rest at {listed(list(nodes)[1:], 3)})" if len(nodes) > 1 else ")"
        return Problem(
            kind, self.findings.source, self.column, count, len(faulty), nodes, f"{message}; {outcome}."
        )


def screen(sensor: Sensor) -> None:
    low, high = sensor.channel.range
    plausible = (sensor.values >= low) & (sensor.values <= high)
    checks = (_implausible,) if sensor.channel.is_record else (_implausible, _stuck, _other_level)
    sensor.findings.problems += [problem for check in checks if (problem := check(sensor, plausible))]


def _implausible(sensor: Sensor, plausible: NDArray[np.bool_]) -> Problem | None:
    if plausible.all():
        return None
    if complaint := _other_scale(sensor, plausible):
        sensor.findings.stop(sensor.column, int((~plausible).sum()), complaint)
        return None
    channel, bad = sensor.channel, sensor.values[~plausible]
    fact = f"{bad[0]:g} is outside {channel.range[0]:g} to {channel.range[1]:g} {channel.unit}".rstrip()
    if len(bad) > _HOPELESS_SHARE * len(plausible) and len(np.unique(bad)) >= min(_VARIED, len(bad)):
        unit = sensor.findings.format.advice("units", "UNIT", of=sensor.column)
        advice = f"check the unit and the sensor, and name another unit with {unit} or change the range"
        sensor.findings.stop(sensor.column, 1, sensor.problem("", ~plausible, fact, advice).message[:-1])
        return None
    outcome = "they count as sensor faults, and are neither learned nor scored: check the sensor and its unit"
    return sensor.problem("implausible", ~plausible, fact, outcome)


def _other_scale(sensor: Sensor, plausible: NDArray[np.bool_]) -> str | None:
    """A tenth or more of some node's temperatures are implausible, and on another scale they would not be."""
    unit, values, (low, high) = key(sensor.channel.unit), sensor.values[~plausible], sensor.channel.range
    scales: dict[str, NDArray[Any]] = {}
    if unit in _CELSIUS:
        scales = {"Fahrenheit": (values - 32) / 1.8, "kelvin": values - 273.15}
    elif unit in _FAHRENHEIT:
        scales = {"Celsius": values.clip(-1e9, 1e9) * 1.8 + 32}
    codes, count = sensor.nodes.codes[~plausible], len(sensor.nodes.categories)
    total, bad = np.bincount(sensor.nodes.codes, minlength=count), np.bincount(codes, minlength=count)
    for scale, converted in scales.items():
        mended = (converted >= low) & (converted <= high)
        fits = np.bincount(codes[mended], minlength=count)
        for code in np.flatnonzero((fits >= 0.9 * bad) & (fits > 0.1 * total)):
            if len(np.unique(values[own := mended & (codes == code)])) >= _VARIED:
                first = int(np.argmax(own))
                place = sensor.where(np.flatnonzero(~plausible)[first])
                setting = sensor.findings.format.advice("units", scale, of=sensor.column)
                return (
                    f"{place}: {values[first]:g} looks like {scale}, as do {fits[code]:,} of "
                    f"{total[code]:,} readings at {sensor.nodes.categories[code]!r}, but the task's unit is "
                    f"{sensor.channel.unit}; check the unit, and convert them or, if all are so, "
                    f"use {setting}"
                )
    return None


def _stuck(sensor: Sensor, plausible: NDArray[np.bool_]) -> Problem | None:
    values, after_ms = sensor.values, sensor.channel.stuck_after
    same = np.r_[False, (values[1:] == values[:-1]) & (sensor.series[1:] == sensor.series[:-1])]
    edges = np.flatnonzero(np.diff(np.r_[same, False]))
    starts, ends = edges[::2], edges[1::2]  # the first and last of each run of equal readings
    lengths = ends - starts + 1
    if after_ms:
        is_long = (sensor.times_ms(ends) - sensor.times_ms(starts) >= after_ms) & (lengths > 3)
        outcome = "a window in which it does not change is neither learned nor scored: check the sensor"
    else:
        is_long = lengths >= _STUCK_READINGS
        if len(values) - lengths[is_long].sum() > 4 * ((~same).sum() - is_long.sum()):
            return None  # a coarse sensor, or a state such as lying, repeats itself as a rule
        outcome = "a node stops using a sensor that stays the same for hours: check the sensor"
    stuck = np.zeros(len(values), np.bool_)
    for start, end in zip(starts[is_long], ends[is_long], strict=True):
        stuck[start : end + 1] = plausible[start : end + 1]
    if not stuck.any():
        return None
    return sensor.problem("stuck", stuck, f"the reading is stuck at {values[np.argmax(stuck)]:g}", outcome)


def _other_level(sensor: Sensor, plausible: NDArray[np.bool_]) -> Problem | None:
    """A wrong unit that stays within the range, as pounds for kilograms do, shows only beside other nodes."""
    if len(sensor.nodes.categories) < 3 or sensor.channel.range[0] < 0:
        return None
    by_node = pd.Series(sensor.values[plausible]).groupby(sensor.nodes.codes[plausible])
    medians = by_node.median()[by_node.size() >= _LEVEL_READINGS]
    if len(medians) < 3 or (usual := medians.median()) <= 0:
        return None
    # Nodes differ by nature too, so one must also lie far beyond how the others do.
    far = (medians - usual).abs() > 6 * (medians - usual).abs().median()
    odd = medians[far & ~medians.between(usual / _LEVEL_RATIO, usual * _LEVEL_RATIO)]
    if odd.empty:
        return None
    faulty = plausible & np.isin(sensor.nodes.codes, odd.index)
    ratio = odd[sensor.nodes.codes[np.argmax(faulty)]] / usual
    fact = f"the reading is from a node whose level is {ratio:.2g} times the others'"
    return sensor.problem(
        "level", faulty, fact, "they are used as they are: check that they have the same unit"
    )
