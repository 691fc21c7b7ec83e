"""Until when each animal's milk is withheld: the latest end among the treatments that stand."""

import math
import sqlite3
from datetime import datetime, time, timedelta, tzinfo

from byre.store import record_rows
from byre.task import Compiled
from byre.task.channel import Channel
from byre.task.fields import DAY_MS, MINUTE_MS


def channels(compiled: Compiled) -> dict[str, Channel]:
    return {name: channel for name, channel in compiled.named_channels.items() if channel.is_withdrawal}


def end_ms(channel: Channel, record: sqlite3.Row) -> int:
    """Counted from the latest time at which the treatment may have been given, and up to a whole minute."""
    length_ms = (record["value"] - (channel.limits.max or 0)) * (channel.counts_every or 0)
    if length_ms <= 0:
        return int(record["time_ms"])
    return MINUTE_MS * math.ceil(round(record["latest_ms"] + length_ms) / MINUTE_MS)


def longest_ms(channel: Channel) -> int:
    """No treatment longer ago than this has a withdrawal running, even one that had only a date."""
    return round((channel.range[1] - channel.range[0]) * (channel.counts_every or 0)) + 2 * DAY_MS


def running(compiled: Compiled, db: sqlite3.Connection, farm: str, now_ms: int) -> dict[str, int]:
    """Each animal whose milk is withheld now, and until when. The soonest to end come first."""
    ends: dict[str, int] = {}
    for name, channel in channels(compiled).items():
        for record in record_rows.standing_since(db, farm, name, now_ms - longest_ms(channel)):
            if (until_ms := end_ms(channel, record)) > ends.get(record["subject"], now_ms):
                ends[record["subject"]] = until_ms
    return dict(sorted(ends.items(), key=lambda item: item[::-1]))


def end_of_day_ms(midnight_ms: int, zone: tzinfo) -> int:
    """For a date with no time. A day on which the clocks go back has 25 hours."""
    following = datetime.fromtimestamp(midnight_ms / 1000, zone) + timedelta(days=1)
    return max(midnight_ms + DAY_MS, int(following.timestamp() * 1000))


def is_midnight(time_ms: int, zone: tzinfo) -> bool:
    return datetime.fromtimestamp(time_ms / 1000, zone).time() == time()


def as_written(channel: Channel, value: float) -> float:
    """Undo the rounding of a withdrawal's length, which a node holds in 15 bits.

    Returns the round figure that the value stands for, or else the most that it could be.
    """
    for figure in (*(channel.lookup or {}).values(), round(value), round(value, 1)):
        if channel.quantise(figure) == channel.quantise(value):
            return float(figure)
    return min(channel.range[1], value + (channel.value(1) - channel.value(0)) / 2)
