"""Whether there are examples enough to train on, and if not, how many cases and weeks are lacking."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from byre.windowed import Compiled
from byre.windowed.learning.memory import Memory
from byre.windowed.learning.statistics import Evidence

_CASES_A_WEEK = 0.02  # for each animal, until the farms' own rate is known: one a year
_TRUSTED_WEEKS = 4  # what that guess counts for

Statuses = Mapping[str, Mapping[str, Any]]


def units_a_case(compiled: Compiled, statuses: Statuses) -> float:
    """The training units that one recorded case labels. It is 1 where a unit outlasts a case."""
    target, window = compiled.task.target, compiled.task.window
    if target.source != "outcomes":
        return 1
    keep_every = np.mean([status.get("keep_every", 1) for status in statuses.values()] or [1])
    return max(1.0, (target.before + target.after) / (window.size * window.period) / max(1.0, keep_every))


def count_in(memory: Memory, census: Evidence, statuses: Statuses) -> Evidence:
    """Add a census to those taken since the last training.

    The allowance for noise stays that of a single census, so waiting never raises the number of cases needed.
    """
    if not memory.counts:
        memory.first_count, memory.first_day = rarer(census), _day(statuses)
    earlier = memory.counts[-len(census.counts) :] if len(memory.counts) >= len(census.counts) else 0
    memory.counts, memory.count_error = (census.counts + earlier).tolist(), census.error or memory.count_error
    return Evidence(np.array(memory.counts), memory.count_error)


def rarer(evidence: Evidence) -> float:
    """The count of the second commonest class, or of the only one counted."""
    return float(np.sort(evidence.counts)[-2:][0])


def shortfall(compiled: Compiled, evidence: Evidence, memory: Memory, statuses: Statuses) -> str | None:
    """What is being waited for, if anything."""
    task, found = compiled.task, rarer(evidence)
    needed = max(1, task.strategy.min_examples + 1.5 * evidence.error)
    if found >= needed:
        return None
    found, rare = max(0, found), int(np.argsort(evidence.counts)[-2:][0])
    if task.target.classes or (rare == 0 and len(evidence.counts) > 1 and evidence.counts.max() >= needed):
        name = (task.target.classes or ("healthy",))[rare]
        return f"labelled examples: there are about {found:.0f} {name} windows, and {needed:.0f} are needed"
    each = units_a_case(compiled, statuses)
    lacking, have = math.ceil((needed - found) / each), round(found / each)
    text = f"about {lacking} more recorded {'case' if lacking == 1 else 'cases'} (it has about {have})"
    if animals := sum(status.get("animals", 0) for status in statuses.values()):
        weeks, guess = (
            max(0, _day(statuses) - memory.first_day) / 7 * bool(memory.first_day),
            _CASES_A_WEEK * animals,
        )
        seen = max(0, found - max(0, memory.first_count)) / each * bool(weeks)
        wait = math.ceil(lacking * (weeks + _TRUSTED_WEEKS) / (seen + guess * _TRUSTED_WEEKS))
        text += f", which may take {'a week' if wait == 1 else f'{wait} weeks' if wait <= 104 else 'years'}"
    return text


def _day(statuses: Statuses) -> int:
    """Of the newest reading anywhere."""
    return max((status.get("day", 0) for status in statuses.values()), default=0)
