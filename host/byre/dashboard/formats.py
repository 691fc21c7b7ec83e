"""Times and numbers as the pages show them."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from byre.coordinator.events import FIRST_MS, LAST_MS
from byre.coordinator.hub import Hub
from byre.dashboard.access import zone
from byre.task import words

_UNITS = ((86_400_000, "day", "days"), (3_600_000, "h", "h"), (60_000, "min", "min"))


def duration(span_ms: float) -> str:
    for size, one, many in _UNITS:
        if span_ms >= (size if size == 60_000 else 2 * size):
            return counted(int(span_ms // size), one, many)
    return f"{max(0, int(span_ms // 1000))} s"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def filters(hub: Hub) -> dict[str, Callable[..., Any]]:
    def when(time_ms: int | None, layout: str = "") -> str:
        if time_ms is None or not FIRST_MS <= time_ms < LAST_MS:
            return "an unknown time"
        if not layout:
            return words.when(time_ms, zone(), hub.now_ms())
        return datetime.fromtimestamp(time_ms / 1000, zone()).strftime(layout)

    def ago(time_ms: int | None) -> str:
        if time_ms is None:
            return "never"
        span_ms = hub.now_ms() - time_ms
        return (
            "just now"
            if abs(span_ms) < 60_000
            else f"{duration(span_ms)} ago"
            if span_ms > 0
            else when(time_ms)
        )

    return {
        "when": when,
        "stamp": lambda time_ms: when(time_ms, "%Y-%m-%d %H:%M"),
        "withhold": lambda until_ms: words.withhold(until_ms, zone(), hub.now_ms()),
        "ago": ago,
        "duration": duration,
        "counted": counted,
        "percent": lambda share: "–" if share is None else f"{share:.0%}",  # noqa: RUF001
        "thousands": lambda number: f"{number:,.0f}",
    }
