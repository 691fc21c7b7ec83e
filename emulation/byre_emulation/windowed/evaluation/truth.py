"""What really happened in a stretch of readings: each one's label, and the cases."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.windowed import Compiled
from byre.windowed.readings import Readings
from byre_node.kernels.readings import TOP

_CASE_COLUMNS = ["series", "start_ms", "end_ms", "over_ms"]


def limited_sensors(compiled: Compiled, barn: bool = True) -> list[str]:
    return [
        name
        for name, channel in compiled.channels.items()
        if not channel.is_record
        and (barn or channel.scope == "animal")
        and (channel.limits.min, channel.limits.max) != (None, None)
    ]


def breaches(compiled: Compiled, readings: Readings, barn: bool = True) -> NDArray[np.bool_] | None:
    """Whether each reading is past a sensor's fixed limit. None if there are no such limits."""
    found = []
    for name in limited_sensors(compiled, barn):
        channel, values = compiled.channels[name], readings.values[:, list(compiled.channels).index(name)]
        low, high = channel.level_limits()
        found.append((values < low) | ((values > high) & (values <= TOP)))
    return np.any(found, axis=0) if found else None


@dataclass(frozen=True)
class Truth:
    labels: NDArray[np.int64]  # -1 where unknown
    cases: pd.DataFrame  # an alert from start to end catches one; until it is over, none is false

    @classmethod
    def of(cls, compiled: Compiled, readings: Readings, earlier: Readings) -> "Truth":
        target = compiled.task.target
        if target.source == "outcomes":
            return _from_outcomes(compiled, readings, earlier)
        series, times = readings.series(), pd.Series(readings.times_ms)
        labels = _written(compiled, readings)
        if target.source == "breach":
            ahead = times.where(breaches(compiled, readings, barn=False)).groupby(series).shift(-1)
            soon = ahead.groupby(series).bfill() - times <= target.horizon
            seen = times.groupby(series).transform("max") - times >= target.horizon
            labels = np.where(soon, 1, np.where(seen, 0, -1))
        # A case is a run of positive labels.
        known = pd.DataFrame({"series": series, "time": times, "label": labels})[labels >= 0]
        known["run"] = (known.groupby("series")["label"].diff() != 0).groupby(known["series"]).cumsum()
        runs = known[known["label"] == 1].groupby(["series", "run"])["time"].agg(["min", "max"]).reset_index()
        cases = {"series": runs["series"], "start_ms": runs["min"], "end_ms": runs["max"]}
        over_ms = runs["max"] + compiled.task.window.size * compiled.task.window.period
        return cls(labels, pd.DataFrame(cases | {"over_ms": over_ms}))


def _written(compiled: Compiled, readings: Readings) -> NDArray[np.int64]:
    values = readings.values[:, compiled.node.label_channel].astype(np.int64)
    return np.where(values <= TOP, values, -1)


def _outcomes(compiled: Compiled, readings: Readings) -> list[tuple[str, str, int, int]]:
    written = _written(compiled, readings)
    some = readings[written >= 0]
    return list(zip(some.nodes, some.subjects, some.times_ms.tolist(), written[written >= 0], strict=True))


def _from_outcomes(compiled: Compiled, readings: Readings, earlier: Readings) -> Truth:
    """By the rules of `byre_node.kernels.outcomes`."""
    target, outcomes = compiled.task.target, _outcomes(compiled, earlier) + _outcomes(compiled, readings)
    labels, cases, by_farm = [], [], defaultdict(list)
    for outcome in outcomes:
        by_farm[outcome[0]].append(outcome[1:])
    for name, own in readings.by_node():
        times, series = own.times_ms, own.series()
        recording, recovering, ill, checked = np.zeros((4, len(own)), dtype=bool)
        for subject, time_ms, value in by_farm[name]:
            recording |= np.abs(times - time_ms) < target.silence
            start, end = time_ms - target.before, time_ms + target.after
            hers = (own.subjects == subject) & (times >= start)
            (ill if value else checked)[hers & (times <= end)] = True
            if value and hers.any():
                recovering |= hers & (times <= end + target.recovery)
                if time_ms >= times[0]:
                    cases.append((series[hers][0], start, time_ms, end + target.recovery))
        healthy = checked | (recording & ~recovering & (times + target.before <= times[-1]))
        labels.append(np.where(ill, 1, np.where(healthy, 0, -1)))
    return Truth(np.concatenate(labels), pd.DataFrame(cases, columns=_CASE_COLUMNS, dtype=np.int64))
