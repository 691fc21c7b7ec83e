"""Alerts, limits and records in plain words, for pages, the audit log and webhooks."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import Any

from byre.task.base import Compiled
from byre.task.channel import Channel
from byre.task.fields import DAY_MS
from byre_node import tags

_YEAR_SHOWN_MS = 90 * DAY_MS


def sensors(compiled: Compiled) -> list[str]:
    return [name for name, channel in compiled.named_channels.items() if not channel.is_record]


def title(compiled: Compiled, name: str) -> str:
    channel = compiled.named_channels.get(name)
    return (channel and channel.title) or name.replace("_", " ").capitalize()


def amount(channel: Channel, value: float) -> str:
    """With no more digits than a node's 15-bit scale holds."""
    span = channel.range[1] - channel.range[0]
    digits = 2 if span <= 20 else 1 if span <= 200 else 0
    return f"{round(value, digits):g} {'°C' if channel.unit == 'C' else channel.unit}".rstrip()


def describe_limits(channel: Channel) -> str:
    limits, parts = channel.limits, []
    if limits.min is not None and limits.max is not None:
        parts.append(f"{limits.min:g} to {amount(channel, limits.max)}")
    elif limits.min is not None:
        parts.append(f"at least {amount(channel, limits.min)}")
    elif limits.max is not None:
        parts.append(f"at most {amount(channel, limits.max)}")
    if limits.within_percent:
        parts.append(f"within {limits.within_percent}% of her usual")
    return ", and ".join(parts)


def limits_of(compiled: Compiled) -> list[dict[str, Any]]:
    return [
        {"channel": name, "title": title(compiled, name), "text": text, **channel.limits.model_dump()}
        for name, channel in compiled.named_channels.items()
        if (text := describe_limits(channel))
    ]


def describe_alert(compiled: Compiled, kind: str, about: str, value: float | None) -> str:
    if listing := compiled.describe_listing(kind, about, value):
        return listing
    name, channel = title(compiled, about), compiled.named_channels.get(about)
    if kind == "risk":
        cause = compiled.describe_cause(about)
        text = f"Sustained risk, led by {cause}" if cause else "Sustained risk"
        return text if value is None else f"{text} ({value:.0%} when raised)"
    if kind == "limit" and channel and value is not None:
        if channel.is_withdrawal:
            return f"{name} for {amount(channel, value)}"
        return f"{name} {amount(channel, value)} (limit: {describe_limits(channel)})"
    return {
        "limit": f"{name} is past its limit",
        "sensor fault": f"{name} sensor gives impossible readings",
        "sensor stuck": f"{name} sensor is stuck on one value",
        "sensor silent": f"{name} sensor has stopped reading",
        "unusual spectrum": "Her milk's spectrum is unlike those trained on, so its values are doubtful",
        "unreadable spectrum": "The spectrometer gives impossible values",
        "herd full": "The node has no room to score more animals; raise herd.max_animals",
    }.get(kind, kind)


def when(time_ms: int, zone: tzinfo, now_ms: int) -> str:
    """Like "Tue 5 Jan 11:50". It has its year unless it is within a few months of now."""
    moment = datetime.fromtimestamp(time_ms / 1000, zone)
    year = f" {moment.year}" * (abs(time_ms - now_ms) > _YEAR_SHOWN_MS)
    return f"{moment:%a} {moment.day} {moment:%b}{year} {moment:%H:%M}"


def withhold(until_ms: int, zone: tzinfo, now_ms: int) -> str:
    return f"Withhold until {when(until_ms, zone, now_ms)}"


def lookalikes(names: Iterable[str]) -> list[str]:
    """A warning for each set of tags that differ only in leading zeros, which spreadsheets drop."""
    alike = defaultdict(set)
    for name in names:
        alike[tags.fold(name).lstrip("0")].add(name)
    return [
        f"{' and '.join(sorted(group))} count as different animals. If they are one, spell her one way."
        for group in alike.values()
        if len(group) > 1
    ]


def describe_record(compiled: Compiled, name: str, value: float | None) -> str:
    if value is None:
        return f"{title(compiled, name)}: withdrawn"
    if name == compiled.target_name:
        return f"{title(compiled, name)}: {'a case' if value else 'checked and clear'}"
    if name in compiled.channels:
        return f"{title(compiled, name)}: {amount(compiled.channels[name], value)}"
    return title(compiled, name)
