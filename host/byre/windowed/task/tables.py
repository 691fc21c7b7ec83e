"""The packed tables from which a node does its sensing. The firmware's modules define their rows."""

import math
from collections.abc import Iterable
from typing import Any, get_args

import numpy as np

from byre.task.channel import Channel, Measure
from byre.task.fields import HOUR_MS
from byre.windowed.task.features import features_of
from byre.windowed.task.schema import Burst, Task, Window
from byre_node.kernels.readings import HEADER, RING, SUM, TOP
from byre_node.windowed.sensing import features as sensing
from byre_node.windowed.sensing.burst import ACTIVITY

_MAX_SLOTS = 65534
_UNSORTED = {"mean", "latest", "recent", "deviation", "range"}


def sections(channels: dict[str, Channel], window: Window) -> tuple[dict[str, int], int]:
    """Where each channel's section starts in its subject's state, and where they all end."""
    starts, at = {}, HEADER
    for name, channel in channels.items():
        starts[name] = at
        at += SUM if channel.is_record else RING + window.size
    return starts, at


def rules(channels: dict[str, Channel], window: Window, unchecked: str = "") -> list[int]:
    rows: list[int] = []
    hold = 2 if window.average else min(255, window.size)  # good slots that end an alert
    for name, at in sections(channels, window)[0].items():
        channel = channels[name]
        limits, (low, high) = channel.limits, channel.range
        silent = _slots(channel.silent_after, window)
        if channel.silent_after is None and not channel.is_record and name != unchecked:
            silent = max(12, 2 * window.size)
        drift = 0
        if channel.counts_every:
            drift = math.floor(4096 * TOP / (high - low) * window.period / channel.counts_every)
            if channel.is_withdrawal:  # the site works out its end; a slow count on the node only errs late
                drift = min(drift, TOP)
            if not 0 < drift <= TOP:
                raise ValueError(f"channels.{name}: it counts too fast or too slowly; change its range")
        tolerance = min(TOP, math.ceil((channel.tolerance or 0) / (high - low) * TOP))
        rows += [at, not channel.is_record, *channel.level_limits()]
        rows += [limits.within_percent or 0, 1 if channel.is_record else hold]
        stuck = max(2, _slots(channel.stuck_after, window)) if channel.stuck_after else 0
        rows += [_MAX_SLOTS + 1 if channel.stuck_after == 0 else stuck, silent]
        rows += [drift * (channel.counts == "up"), drift * (channel.counts == "down")]
        rows += [tolerance * channel.has_baseline]
    return rows


def lapse_hours(channels: dict[str, Channel], window: Window, label: str) -> list[int]:
    """For each channel, and then for an animal who has no readings at all. A label never lapses."""
    longest_gap_ms = (window.max_step + 2) * window.period
    spans = [name != label and channel.lapse_ms(longest_gap_ms) for name, channel in channels.items()]
    spans.append(Channel(range=(0, 1)).lapse_ms(longest_gap_ms))
    return [min(65535, math.ceil((span or 0) / HOUR_MS)) for span in spans]


def inputs(channels: dict[str, Channel], starts: dict[str, int], window: Window) -> dict[str, Any]:
    """The tables of `sensing.features`."""
    points = max(4, 1 << (window.size - 1).bit_length())
    rows: list[int] = []
    bins: list[int] = []
    wanted: list[int] = []
    for name, channel in channels.items():
        if features := features_of(name, channel):
            needs = {
                sensing.OF_BARN: channel.scope == "barn",
                sensing.RECORD: channel.is_record,
                sensing.STICKS: channel.stuck_after and window.size > 2,
                sensing.SORTED: set(channel.features) - _UNSORTED,
                sensing.BASELINE: "deviation" in channel.features,
                sensing.SPECTRUM: channel.bands_hz,
            }
            rows += [starts[name], sum(bit for bit, is_needed in needs.items() if is_needed)]
            rows += [_slots(channel.valid_for, window) + 1, len(wanted), len(wanted) + len(features)]
            rows += [len(bins) // 2, len(channel.bands_hz)]
            wanted += [feature.statistic for feature in features]
            bins += _bins(name, channel.bands_hz, 1000 / window.period, points)
    return {
        "inputs": ("H", rows),
        "wanted": ("B", wanted),
        "bins": ("B", bins),
        "cosine": ("H", _cosine(points) if bins else []),
    }


def burst(task: Task, order: list[str]) -> dict[str, Any]:
    """The tables of `sensing.burst`. `order` is that of a reading's values."""
    settings = task.burst or Burst()
    bins = [1, settings.samples // 2 + 1]
    derived: list[int] = []
    for name, channel in task.channels.items():
        if channel.from_burst:
            if isinstance(channel.from_burst, str):
                measure = get_args(Measure).index(channel.from_burst)
            else:
                measure = ACTIVITY + len(bins) // 2
                bins += _bins(name, [channel.from_burst], settings.rate_hz, settings.samples)
            low, high = (round(1000 * end) for end in channel.range)
            derived += [order.index(name), measure, low + 32768, max(1, high - low)]
    if not task.burst:
        return {}
    return {
        "burst_bins": ("B", bins),
        "burst_cosine": ("H", _cosine(settings.samples)),
        "derived": ("H", derived),
    }


def _slots(milliseconds: int | None, window: Window) -> int:
    return min(_MAX_SLOTS, -(-(milliseconds or 0) // window.period))


def _cosine(points: int) -> list[int]:
    return [round(16384 * (1 + math.cos(2 * math.pi * i / points))) for i in range(points // 2)]


def _bins(name: str, bands: Iterable[tuple[float, float]], rate_hz: float, points: int) -> list[int]:
    """A band has the bins from its low end up to its high end, which it includes only at the very top."""
    hertz = np.arange(points // 2 + 1) * rate_hz / points
    bins = []
    for low, high in bands:
        inside = np.flatnonzero((hertz > 0) & (hertz >= low) & ((hertz < high) | (high >= hertz[-1])))
        if not len(inside):
            raise ValueError(
                f"channels.{name}: the band {[low, high]} holds no frequency; they are "
                f"{hertz[1]:.3g} Hz apart and end at {hertz[-1]:.3g} Hz, so move or widen it"
            )
        bins += [int(inside[0]), int(inside[-1]) + 1]
    return bins
