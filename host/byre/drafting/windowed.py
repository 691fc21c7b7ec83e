"""The draft of a task for sensor readings."""

import numpy as np
import pandas as pd

from byre.drafting import vocabulary
from byre.drafting.channels import Drafted, draft_channels, high_mark
from byre.drafting.columns import Survey
from byre.drafting.text import Text, round_up
from byre.drafting.vocabulary import words
from byre.errors import ByreError
from byre.tables.names import listed
from byre.tables.spelling import name_key
from byre.task.fields import DAY_MS, HOUR_MS, MINUTE_MS, format_duration
from byre.task.rows import YES_NO

_MOST_CHANNELS = 16
_MOST_CLASSES = 16
_MOST_ANIMALS = 1000
_FARMS_TO_GROUP = 8
_FEW_UNITS = 400
_RARE_SHARE = 0.02  # of rows; labels that are rarer mark events
_BREACH_SHARES = 0.002, 0.3  # of readings past a limit that is worth predicting


def write(text: Text, found: Survey, label: str | None, has_outcomes: bool) -> None:
    frame, names = found.frame, found.table
    if has_outcomes and not names.time:
        raise ByreError(
            f"{found.path} has no time to match outcomes with; name it with --set table.time=NAME."
        )
    label = found.column(label) if label else None if has_outcomes else _likeliest_label(found)
    measured = [name for name in found.numbers if name != label and _is_measured(found, name)]
    channels = draft_channels({name: frame[name].to_numpy() for name in measured})
    channels = [channel for channel in channels if len(channel.plausible)][:_MOST_CHANNELS]
    if not channels:
        raise ByreError(f"{found.path} has no column of readings that vary; give a table of measurements.")
    used = {label, *(channel.column for channel in channels)}
    if unused := [name for name in found.numbers + found.texts if name not in used]:
        text.comment(
            f"Left out, as text, counters, constants or beyond {_MOST_CHANNELS} channels: {listed(unused)}."
        )

    found.write_table(text)
    if names.subject:
        animals = found.series.groupby(frame[names.node] if names.node else np.zeros(len(frame))).nunique()
        text.section("herd")
        text.set(max_animals=min(_MOST_ANIMALS, round(round_up(1.2 * animals.max()))))
    period_ms = _period_ms(found, frame.index)
    size, features = _write_window(text, period_ms, bool(names.time))
    breach = None if label or has_outcomes else _choose_limits(channels)
    taken = {str(name).casefold() for name in (names.node, names.subject, names.time, label)}
    for channel in channels:
        name = _free_name(words(channel.title).replace(" ", "_") or "channel", taken)
        _write_channel(text, found, name, channel, period_ms, features)
    taken |= {channel.column.casefold() for channel in channels}

    if label:
        _write_label(text, found, label)
    elif has_outcomes:
        text.section("targets", _free_name("diagnosis", taken))
        text.guess("a diagnosis in the --outcomes file shows in her readings from `before` it until `after`.")
        text.set(source="outcomes", before=format_duration(max(2 * DAY_MS, 2 * period_ms)), after="12h")
    else:
        horizon = format_duration(period_ms * (size if period_ms < 6 * HOUR_MS else 2))
        text.section("targets", _free_name("breach", taken))
        text.guess(
            f"no column is a label, so the model learns whether {breach} passes its limit "
            f"{f'within {horizon}' if names.time else 'in the next row'}. To learn a diagnosis, draft "
            "again with --label COLUMN or --outcomes FILE."
        )
        text.set(source="breach", horizon=horizon)
    if period_ms < 6 * HOUR_MS and len(frame) // size < _FEW_UNITS:
        text.guess("the file may be too short to train on: a model needs dozens of windows of each class.")
    if names.node and frame[names.node].nunique() >= _FARMS_TO_GROUP:
        text.section("model")
        text.comment("Each farm is measured from its own level, and farms that are alike share a model.")
        text.set(centre="farm")
        text.section("strategy")
        text.set(name="clustered")
    if period_ms >= 6 * HOUR_MS:
        text.section("history")
        text.set(days=min(3660, max(365, 30 * period_ms // DAY_MS)))
        text.section("alerts")
        text.set(sustain=1, calm=3)


def _classes(cells: pd.Series) -> list[str] | None:
    """The names in a column that could be a label, or [] for yes and no."""
    if len(written := cells.dropna().unique()) > 4 * _MOST_CLASSES:
        return None
    names = sorted(f"{value:g}" if isinstance(value, float) else value for value in written)
    classes = {name_key(name): name for name in names}
    if classes.keys() <= YES_NO.keys():
        return []
    return list(classes.values()) if 2 <= len(classes) <= _MOST_CLASSES else None


def _likeliest_label(found: Survey) -> str | None:
    """One that is named like a label, or else the last that could be one."""
    ranked = []
    for place, name in enumerate(found.numbers + found.texts):
        cells, is_named = found.frame[name], bool(vocabulary.LABEL.search(words(name)))
        if (classes := _classes(cells)) is None or vocabulary.BOOKKEEPING.search(words(name)):
            continue
        varies = cells.nunique() > 1 and (
            not found.table.time or cells.groupby(found.series).nunique().max() > 1
        )
        is_events = not classes and cells.isna().any() and bool(found.table.time)
        looks_like = (not classes or name in found.texts) and cells.notna().mean() > 0.1 and varies
        if looks_like or (is_named and (cells.nunique() > 1 or is_events)):
            ranked.append((is_named, not classes, place, name))
    return max(ranked)[-1] if ranked else None


def _write_label(text: Text, found: Survey, label: str) -> None:
    cells = found.frame[label]
    if (classes := _classes(cells)) is None:
        raise ByreError(
            f"--label {label}: it has {cells.nunique():,} values, and a label is yes or no, or one of 2 to "
            f"{_MOST_CLASSES} classes; choose another column."
        )
    text.section("targets", label)
    if not classes and found.table.time and (cells.nunique() == 1 or cells.notna().mean() < _RARE_SHARE):
        text.guess(f"{label!r} marks diagnoses, each of which shows in her readings for two days before.")
        text.set(source="outcomes", before="2d")
    else:
        text.guess(f"{label!r} is the label to learn. For another, draft again with --label COLUMN.")
        text.set(classes=classes or None)


def _is_measured(found: Survey, name: str) -> bool:
    cells = found.frame[name]
    if cells.nunique() < 2:
        return False
    steps = cells.groupby(found.series).diff().dropna()
    return not (len(steps) > 2 and (steps == 1).mean() > 0.9)  # a counter


def _period_ms(found: Survey, rows: pd.Index) -> int:
    """The usual step between these rows, as a round duration."""
    if not found.table.time:
        return 1000
    times = found.frame.loc[rows, found.table.time]
    steps = times.groupby(found.series[rows]).diff().dropna() / pd.Timedelta(1, "ms")
    if not (steps > 0).any():
        return DAY_MS
    step = min(float(steps[steps > 0].median()), 366.0 * DAY_MS)
    unit = next(
        unit
        for unit in (DAY_MS, HOUR_MS, MINUTE_MS, 1000, 1)
        if abs(max(1, round(step / unit)) * unit - step) <= step / 20 or unit == 1
    )
    return max(1, round(step / unit)) * unit


def _write_window(text: Text, period_ms: int, is_timed: bool) -> tuple[int, list[str]]:
    """Returns the window's size, and the features that suit it."""
    if not is_timed:
        return 1, ["latest"]
    text.section("window")
    period = format_duration(period_ms)
    if period_ms >= 6 * HOUR_MS:
        size = 8
        text.guess(f"readings are {period} apart. Some go missing, so a window of {size} tolerates gaps.")
        text.set(
            period=period,
            size=size,
            min_readings=1,
            max_gap=format_duration(size * period_ms),
            train_on="every",
        )
        return size, ["latest", "change"]
    is_fast = period_ms < 1000
    size = min(64, 5000 // period_ms) if is_fast else min(12, max(6, HOUR_MS // period_ms))
    text.guess(f"readings are {period} apart, and are judged {size} at a time.")
    text.set(period=period, size=size)
    return size, ["mean", "std", "iqr"] if is_fast else ["mean", "recent", "std"]


def _choose_limits(channels: list[Drafted]) -> str:
    """Keep the limits that are passed at times, or else make one up. Returns whose they are."""
    least, most = _BREACH_SHARES
    for channel in channels:
        if channel.breach_share > most:
            channel.origin += (
                f" Its usual limits, {channel.limits}, are left out, as your readings often pass them."
            )
            channel.limits = {}
    if not any(channel.breach_share >= least for channel in channels):
        first = channels[0]
        first.limits = {"max": min(max(high_mark(first.plausible), first.range[0]), first.range[1])}
        first.origin += (
            " GUESS: the limit is a placeholder that about a tenth of your readings pass. Set a real one."
        )
    return " or ".join(repr(channel.column) for channel in channels if channel.limits)


def _write_channel(
    text: Text, found: Survey, name: str, channel: Drafted, period_ms: int, features: list[str]
) -> None:
    text.section("channels", name)
    text.comment(channel.origin)
    text.set(
        title=channel.title, column=channel.column if channel.column != name else None, unit=channel.unit
    )
    text.set(range=channel.range, limits=channel.limits or None)
    own_ms = _period_ms(found, found.frame[channel.column].dropna().index)
    if own_ms > 4 * period_ms and not channel.limits:
        text.comment("It comes less often than the rest, so it is a record, which holds for a while.")
        text.set(features=["latest"], valid_for=format_duration(2 * own_ms), usual=channel.range)
        return
    text.set(features=features)
    changes = np.mean(np.diff(channel.plausible) != 0) if len(channel.plausible) > 1 else 0
    if found.table.time and period_ms < 6 * HOUR_MS and (channel.is_known or changes > 0.5):
        text.set(stuck_after=format_duration(36 * period_ms))


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken or name in ("row", "node", "time"):
        name += "_"
    taken.add(name)
    return name
