"""Alerts, limits, records and scores in plain words, for pages, the audit log and webhooks."""

from typing import Any

from byre.spectra.compiler import CompiledSpectra
from byre.task import Compiled
from byre.task.base import BaseCompiled
from byre.task.channel import Channel


def has_risk(compiled: BaseCompiled) -> bool:
    """Whether a score is the probability of something to act on."""
    return isinstance(compiled, Compiled) and compiled.task.classes == 2


def channels(compiled: BaseCompiled) -> dict[str, Channel]:
    """A task of spectra has its targets, and one of images has none."""
    return compiled.task.channels if isinstance(compiled, Compiled | CompiledSpectra) else {}


def sensors(compiled: BaseCompiled) -> list[str]:
    return [name for name, channel in channels(compiled).items() if not channel.is_record]


def title(compiled: Compiled, name: str) -> str:
    channel = channels(compiled).get(name)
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
        for name, channel in channels(compiled).items()
        if (text := describe_limits(channel))
    ]


def describe_alert(compiled: Compiled, kind: str, about: str, value: float | None) -> str:
    name, channel = title(compiled, about), channels(compiled).get(about)
    if kind == "risk":
        cause = next((each.title for each in compiled.features if each.name == about), "") if about else ""
        text = f"Sustained risk, led by {_phrase(cause)}" if cause else "Sustained risk"
        return text if value is None else f"{text} ({value:.0%} when raised)"
    if kind == "limit" and channel and value is not None:
        if channel.counts == "down":
            return f"{name} for {amount(channel, value)}"
        return f"{name} {amount(channel, value)} (limit: {describe_limits(channel)})"
    return {
        "limit": f"{name} is past its limit",
        "sensor fault": f"{name} sensor gives impossible readings",
        "sensor stuck": f"{name} sensor is stuck on one value",
        "sensor silent": f"{name} sensor has stopped reading",
        "unusual spectrum": "Her milk's spectrum is unlike those trained on, so its values are doubtful",
        "unreadable spectrum": "The spectrometer gives impossible values",
        "herd full": "The node has no room for more animals; raise herd.max_animals",
    }.get(kind, kind)


def describe_record(compiled: Compiled, name: str, value: float | None) -> str:
    if value is None:
        return f"{title(compiled, name)}: withdrawn"
    if name == compiled.task.target_name:
        return f"{title(compiled, name)}: {'a case' if value else 'checked and clear'}"
    if name in compiled.channels:
        return f"{title(compiled, name)}: {amount(compiled.channels[name], value)}"
    return title(compiled, name)


def describe_score(
    compiled: Compiled | CompiledSpectra, best: int, score: float, drivers: bytes = b""
) -> str:
    if isinstance(compiled, CompiledSpectra):
        values = compiled.values(drivers).items()
        text = ", ".join(f"{name} {amount(compiled.channels[name], value)}" for name, value in values)
        return text + " (unusual spectrum)" * bool(best)
    classes = compiled.task.target.classes or ()
    if has_risk(compiled) or best >= len(classes):
        return f"{score:.0%}"
    return f"{classes[best]} ({score:.0%})"


def causes(compiled: BaseCompiled, drivers: bytes) -> list[str]:
    """The one or two things that raised a score most."""
    if not isinstance(compiled, Compiled):
        return []
    return [_phrase(compiled.features[i].title) for i in drivers[:2] if i < len(compiled.features)]


def parts(compiled: BaseCompiled, drivers: bytes) -> dict[str, float]:
    """What each group of sensors added to the score's log odds."""
    if not isinstance(compiled, Compiled):
        return {}
    return {name: (level - 128) / 16 for name, level in zip(compiled.modalities, drivers[2:], strict=False)}


def _phrase(feature_title: str) -> str:
    name, _, statistic = feature_title.rpartition(": ")
    name = name[:1].lower() + name[1:] if name[1:2].islower() else name
    if statistic in ("mean", "latest value"):
        return name
    if statistic == "distance from her own baseline":
        return f"{name} unlike her usual"
    return f"{name} ({statistic})"
