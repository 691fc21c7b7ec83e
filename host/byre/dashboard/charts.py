"""Geometry for the pages' SVG charts, in a box of 1000 by 100 that the page stretches."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple
from zoneinfo import ZoneInfo

_WIDTH, _HEIGHT = 1000, 100


class Paths(NamedTuple):
    line: str
    area: str
    gaps: str


def paths(values: Sequence[float | None], points: int = 360, top: float = 1) -> Paths:
    """Thinned to `points` by peaks. Where there are no values there is a gap, never a line."""
    step = max(1, math.ceil(len(values) / points))
    if step > 1:
        groups = ([v for v in values[at : at + step] if v is not None] for at in range(0, len(values), step))
        values = [max(group, default=None) for group in groups]
    width, at = _WIDTH / max(1, len(values)), 0
    line, area, gaps = [], [], []
    for missing, group in groupby(values, lambda value: value is None):
        run = list(group)
        left, right = f"{at * width:.0f}", f"{(at + len(run)) * width:.0f}"
        if not missing:
            heights = [f"{_HEIGHT * (1 - min(1, (value or 0) / top)):.0f}" for value in run]
            middle = " ".join(f"{(at + i + 0.5) * width:.0f},{height}" for i, height in enumerate(heights))
            points_text = f"{left},{heights[0]} {middle} {right},{heights[-1]}"
            line.append(f"M{points_text}")
            area.append(f"M{left},{_HEIGHT} {points_text} {right},{_HEIGHT}Z")
        elif len(run) > 1 or at + 1 < len(values):  # the newest slot may only just have begun
            gaps.append(f"M{left},0H{right}V{_HEIGHT}H{left}Z")
        at += len(run)
    return Paths("".join(line), "".join(area), "".join(gaps))


def time_ticks(end_ms: int, days: int, zone: ZoneInfo) -> list[tuple[float, str]]:
    """Each tick's place, in percent, and its label."""
    step, layout = {1: (timedelta(hours=6), "%H:%M"), 7: (timedelta(1), "%a")}.get(
        days, (timedelta(7), "%d %b")
    )
    moment = datetime.fromtimestamp(end_ms / 1000, zone).replace(hour=0, minute=0, second=0, microsecond=0)
    moment += timedelta(1) if days == 1 else timedelta()
    ticks = []
    while (place := 100 - (end_ms / 1000 - moment.timestamp()) / (days * 864)) > 3:
        if place < 97:
            ticks.append((round(place, 1), moment.strftime(layout)))
        moment -= step
    return ticks


def spread(positions: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Points of the cluster map, in percent of its width and height."""
    axes = []
    for values in zip(*positions, strict=True):
        low, span = min(values), max(values) - min(values)
        axes.append([round(9 + 82 * (value - low) / span, 1) if span else 50.0 for value in values])
    return list(zip(*axes, strict=True))
