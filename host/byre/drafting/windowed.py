"""The draft of a task for sensor readings."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from byre.drafting import herd, vocabulary
from byre.drafting.channels import RUMEN_PH, Drafted, draft_channels, high_mark
from byre.drafting.columns import Columns
from byre.drafting.text import Text, free_name, round_up
from byre.drafting.vocabulary import words
from byre.errors import ByreError
from byre.tables.names import listed
from byre.tables.spelling import name_key
from byre.task.fields import DAY_MS, HOUR_MS, MINUTE_MS, format_duration
from byre.task.rows import YES_NO

_MOST_CHANNELS, _MOST_HERD_CHANNELS = 16, 24
_MOST_CLASSES = 16
_LEAST_ANIMALS, _MOST_ANIMALS = 10, 1000
_FARMS_TO_GROUP = 8
_FEW_UNITS = 400
_RARE_SHARE = 0.02  # of rows; labels that are rarer mark events
_DAYS_FOR_A_USUAL = 7
_TOLERANCES, _PH_TOLERANCE = {"C": 0.5, "F": 0.9}, 0.2
_OFTEN = 0.3  # of readings past a limit


def write(text: Text, found: Columns, label: str | None, has_outcomes: bool) -> None:
    rows, names = found.rows, found.names
    if has_outcomes and not names.time:
        raise ByreError(
            f"{found.source} has no time to match outcomes with; name it with --set table.time=NAME."
        )
    label = found.column(label) if label else None if has_outcomes else _likeliest_label(found)
    measured = [name for name in found.numbers if name != label and _is_measured(found, name)]
    channels = [channel for channel in draft_channels(found, measured) if len(channel.plausible)]
    if not any(herd.is_sensor(channel.column) for channel in channels):
        raise ByreError(
            f"{found.source} has no column of readings that vary; give a table of measurements, and any "
            "file of events or diagnoses as --outcomes."
        )
    period_ms = _period_ms(found)
    has_classes = bool(label and _classes(rows[label]))
    is_herd = not has_classes and herd.suits(
        found, measured, period_ms, any(each.limits for each in channels)
    )
    if is_herd:
        channels.sort(
            key=lambda each: (not vocabulary.measure_of_header(each.column), measured.index(each.column))
        )
    channels = channels[: _MOST_HERD_CHANNELS if is_herd else _MOST_CHANNELS]
    is_treated = is_herd or (names.subject and names.time and not has_classes and period_ms >= MINUTE_MS)
    drugs = herd.drug_column(found) if is_treated else None
    drugs = None if drugs == label else drugs
    used = {label, drugs, *(channel.column for channel in channels)}
    if unused := [name for name in found.numbers + found.texts if name not in used]:
        text.comment(f"Left out, as text, counters, constants or too many: {listed(unused)}.")

    if is_herd:
        text.set(profile=herd.example()["profile"])
    found.write_table(text)
    if names.subject:
        farms = rows[names.node].cat.codes.to_numpy() if names.node else np.zeros(len(rows), np.int8)
        animals = np.bincount(farms[np.r_[True, np.diff(rows.series) > 0]]).max()
        text.section("herd")
        text.set(max_animals=min(_MOST_ANIMALS, max(_LEAST_ANIMALS, round(round_up(1.2 * animals)))))
    taken = {str(name).casefold() for name in (names.node, names.subject, names.time, label)}
    if is_herd:
        herd.write_window(text, period_ms)
        herd.write_channels(text, found, [channel.column for channel in channels], taken)
        size, breach = 1, None
    else:
        size, features = _write_window(text, period_ms, bool(names.time))
        periods = [_period_ms(found, rows.filled(each.column)[0]) for each in channels]
        sensors = [each for each, own_ms in zip(channels, periods, strict=True) if own_ms <= 4 * period_ms]
        if not sensors:  # each column has rows of its own
            sensors, periods = channels, [period_ms] * len(channels)
        breach = None if label or has_outcomes else _choose_limits(sensors)
        for channel, own_ms in zip(channels, periods, strict=True):
            name = free_name(words(channel.title).replace(" ", "_") or "channel", taken)
            _write_channel(text, found, name, channel, own_ms, period_ms, features)
    if is_treated:
        herd.write_treatments(text, found, drugs, taken)
    taken |= {channel.column.casefold() for channel in channels}

    if label:
        _write_label(text, found, label)
    elif breach:
        horizon = format_duration(period_ms * (size if period_ms < 6 * HOUR_MS else 2))
        text.section("targets", free_name("breach", taken))
        text.guess(
            f"no column is a label, so the model learns whether {breach} passes its limit "
            f"{f'within {horizon}' if names.time else 'in the next row'}. To learn a diagnosis, draft "
            "again with --label COLUMN or --outcomes FILE."
        )
        text.set(source="breach", horizon=horizon)
    else:
        text.section("targets", free_name("diagnosis", taken))
        text.guess("a diagnosis in an --outcomes file shows in her readings from `before` it until `after`.")
        text.set(source="outcomes", before=format_duration(max(2 * DAY_MS, 2 * period_ms)), after="12h")
    if not is_herd and period_ms < 6 * HOUR_MS and len(rows) // size < _FEW_UNITS:
        text.guess("the file may be too short to train on: a model needs dozens of windows of each class.")
    if names.node and rows[names.node].nunique() >= _FARMS_TO_GROUP:
        text.section("model")
        text.comment("Each farm is measured from its own level, and farms that are alike share a model.")
        text.set(centre="farm")
        text.section("strategy")
        text.set(name="clustered")
    if is_herd:
        for section in ("history", "alerts"):
            text.section(section)
            text.set(**herd.example()[section])
    elif period_ms >= 6 * HOUR_MS:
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


def _likeliest_label(found: Columns) -> str | None:
    """One that is named like a label. Where rows have no time, there is nothing else to learn, so the last
    that could be one will do."""
    ranked = []
    for place, name in enumerate(found.numbers + found.texts):
        is_named = bool(vocabulary.LABEL.search(words(name)))
        if vocabulary.is_bookkeeping(name) or (found.names.time and not is_named):
            continue
        classes = _classes(cells := found.rows[name])
        if classes is None or (
            classes and name in found.numbers and not vocabulary.CLASS_NUMBER.search(words(name))
        ):
            continue
        is_events = not classes and cells.isna().any() and bool(found.names.time)
        if (cells.nunique() > 1 or is_events) and (is_named or cells.notna().mean() > 0.1):
            ranked.append((is_named, not classes, place, name))
    return max(ranked)[-1] if ranked else None


def _write_label(text: Text, found: Columns, label: str) -> None:
    cells = found.rows[label]
    if (classes := _classes(cells)) is None:
        raise ByreError(
            f"--label {label}: it has {cells.nunique():,} values, and a label is yes or no, or one of 2 to "
            f"{_MOST_CLASSES} classes; choose another column."
        )
    text.section("targets", label)
    if not classes and found.names.time and (cells.nunique() == 1 or cells.notna().mean() < _RARE_SHARE):
        text.guess(f"{label!r} marks diagnoses, each of which shows in her readings for two days before.")
        text.set(source="outcomes", before="2d")
    else:
        text.guess(f"{label!r} is the label to learn. For another, draft again with --label COLUMN.")
        text.set(classes=classes or None)


def _is_measured(found: Columns, name: str) -> bool:
    is_filled, values = found.rows.filled(name)
    if not len(values) or (len(is_filled) > 2 and values.min() == values.max()):
        return False
    steps = found.rows.steps(values, is_filled)
    is_counter = len(steps) > 2 and (steps == 1).mean() > 0.9
    return not is_counter or bool(vocabulary.measure_of_header(name))  # days in milk count up too


def _period_ms(found: Columns, chosen: NDArray[np.bool_] | slice = slice(None)) -> int:
    """The usual step between the chosen rows, as a round duration."""
    if not found.names.time:
        return 1000
    steps = found.rows.steps(found.rows.times_ms[chosen], chosen)
    if not (steps > 0).any():
        return DAY_MS
    step = min(float(np.median(steps[steps > 0])), 366.0 * DAY_MS)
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
    """Returns the columns that have limits. One is made up only where no channel has a real one."""
    for channel in channels:
        if channel.limits and channel.breach_share > _OFTEN:
            channel.origin += " Your readings often pass its limits: check that they suit this sensor."
    if not any(channel.limits for channel in channels):
        first = channels[0]
        first.limits = {"max": min(max(high_mark(first.plausible), first.range[0]), first.range[1])}
        first.origin += (
            " GUESS: the limit is a placeholder that about a tenth of your readings pass. Set a real one."
        )
    return " or ".join(repr(channel.column) for channel in channels if channel.limits)


def _write_channel(
    text: Text, found: Columns, name: str, channel: Drafted, own_ms: int, period_ms: int, features: list[str]
) -> None:
    text.section("channels", name)
    text.comment(channel.origin)
    text.set(
        title=channel.title, column=channel.column if channel.column != name else None, unit=channel.unit
    )
    text.set(range=channel.range, limits=channel.limits or None)
    if own_ms > 4 * period_ms:
        text.comment("It comes less often than the rest, so it is a record, which holds for a while.")
        text.set(features=["latest"], valid_for=format_duration(2 * own_ms), usual=channel.range)
        text.set(required=False)
        return
    measure = (
        "rumen_ph"
        if channel.limits == RUMEN_PH["limits"]
        else "temperature"
        if channel.unit in _TOLERANCES and channel.is_known
        else ""
    )
    if measure and period_ms >= MINUTE_MS and np.ptp(found.rows.times_ms) >= _DAYS_FOR_A_USUAL * DAY_MS:
        text.comment("She is listed by how far she is from her own usual, which varies by about `tolerance`.")
        text.set(
            features=[*features, "deviation"],
            measures=measure,
            tolerance=_TOLERANCES.get(channel.unit, _PH_TOLERANCE),
        )
    else:
        text.set(features=features)
    changes = np.mean(np.diff(plausible) != 0) if len(plausible := channel.plausible) > 1 else 0
    if found.names.time and period_ms < 6 * HOUR_MS and (channel.is_known or changes > 0.5):
        text.set(stuck_after=format_duration(36 * period_ms))
