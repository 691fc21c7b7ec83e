"""Work out when each alert began and ended. Nothing here reads or writes the store.

A spell is the stretch of time that one alert lasts. It is computed from verdicts: statements, from a node or
a record, that something began or ended. The order in which the verdicts arrived makes no difference.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from byre.task.channel import Channel

RAISED_AGAIN, LAPSED, SOLD = "raised again", "no newer value came", "she is sold"
_USUAL_AFTER = 3  # values, before a limit relative to her usual applies; as in the node's kernel


class Verdict(NamedTuple):
    order_ms: int  # its place in time: `time_ms`, unless the node's clock was plainly wrong
    time_ms: int
    node: str
    kind: str  # empty for an end
    about: str = ""
    value: float | None = None
    recorded: bool = False  # it follows from a record, not from a node's readings
    lapse_ms: int | None = None  # when it stops counting, if nothing has followed it


class Value(NamedTuple):
    """A record that stands."""

    time_ms: int
    node: str
    value: float


@dataclass(frozen=True)
class Spell:
    start: Verdict
    until_ms: int | None = None
    reason: str = ""  # why it ended, unless that was the usual way
    withhold_until_ms: int | None = None


def of_verdicts(verdicts: Iterable[Verdict], now_ms: int) -> list[Spell]:
    """Each start lasts until the next verdict. Of two at one moment, the one listed later counts."""
    ordered = sorted(verdicts, key=lambda verdict: verdict.order_ms)
    ordered = [each for each in ordered if not (each.recorded and each.time_ms > now_ms)]
    # A report with no value only says that a breach is still open, so it can't start a spell.
    ordered = [
        each
        for before, each in zip([None, *ordered], ordered, strict=False)
        if not (before and before.kind == each.kind == "limit" and each.value is None)
        or before.recorded
        or each.recorded
    ]
    spells = []
    for start, following in zip(ordered, [*ordered[1:], None], strict=False):
        if not start.kind:
            continue
        if start.lapse_ms is not None and start.lapse_ms <= (following.order_ms if following else now_ms):
            spells.append(Spell(start, start.lapse_ms, LAPSED))
        elif following:
            end_ms = following.time_ms if following.time_ms >= start.time_ms else following.order_ms
            spells.append(Spell(start, max(end_ms, start.order_ms), RAISED_AGAIN if following.kind else ""))
        else:
            spells.append(Spell(start))
    return spells


def of_values(
    name: str, channel: Channel, values: Sequence[Value], lapse_ms: int | None
) -> Iterator[Verdict]:
    """The verdicts of a slow channel's limits on its records, which are in order of time."""
    limits, usual = channel.limits, 0.0
    for count, (time_ms, node, value) in enumerate(values):
        breach = (limits.min is not None and value < limits.min) or (
            limits.max is not None and value > limits.max
        )
        if limits.within_percent:
            breach |= count >= _USUAL_AFTER and 100 * abs(value - usual) > usual * limits.within_percent
            usual += (value - usual) / (32 if breach and count else min(count + 1, 8))
        lapse = lapse_ms and time_ms + lapse_ms
        yield Verdict(time_ms, time_ms, node, "limit" * breach, name, value, True, lapse)
        rising = channel.counts == "up"
        limit = limits.max if rising else limits.min
        if channel.counts_every and limit is not None and not breach:
            due_ms = time_ms + round(abs(limit - value) * channel.counts_every)
            if count + 1 == len(values) or due_ms < values[count + 1].time_ms:
                yield Verdict(due_ms, due_ms, node, "limit", name, None, True)


def of_treatments(
    name: str, treatments: Iterable[tuple[int, int, str]], unit_ms: int, now_ms: int
) -> list[Spell]:
    """From each treatment's time, its withdrawal's end, and its node. Those that overlap make one spell."""
    stretches: list[tuple[int, int, str]] = []
    for start_ms, end_ms, node in sorted(treatments):
        if stretches and start_ms <= stretches[-1][1]:
            stretches[-1] = stretches[-1][0], max(stretches[-1][1], end_ms), stretches[-1][2]
        elif end_ms > start_ms:
            stretches.append((start_ms, end_ms, node))
    return [
        Spell(
            Verdict(start_ms, start_ms, node, "limit", name, (end_ms - start_ms) / unit_ms, True),
            until_ms=end_ms if end_ms <= now_ms else None,
            withhold_until_ms=end_ms,
        )
        for start_ms, end_ms, node in stretches
    ]


def after_sales(spell: Spell, sales_ms: Sequence[int], is_gone: bool) -> Spell:
    """A sale ends what was recorded of her before it, and what her node says while the tag is out of use."""
    start = spell.start
    if is_gone:
        sale_ms = max(sales_ms[-1], start.order_ms)
    elif start.recorded and (later := [time_ms for time_ms in sales_ms if time_ms >= start.time_ms]):
        sale_ms = later[0]
    else:
        return spell
    ends_first = spell.until_ms is not None and spell.until_ms <= sale_ms
    return spell if ends_first else replace(spell, until_ms=sale_ms, reason=SOLD)
