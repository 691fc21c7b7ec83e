"""The draft for a herd's daily or two-hourly export: a task like the example `dairy-herd`."""

from collections import defaultdict
from typing import Any

import numpy as np

from byre.drafting import vocabulary
from byre.drafting.channels import generous_range
from byre.drafting.columns import Columns
from byre.drafting.text import Text, free_name
from byre.drafting.vocabulary import words
from byre.tables.spelling import name_key
from byre.tables.units import conversion
from byre.task.fields import DAY_MS, HOUR_MS, MINUTE_MS, format_duration
from byre.task.loading import read_profile
from byre.windowed.task.conditions import STAGE

_FITTING_SHARE = 0.995  # of readings, that must lie in the example's range
_LEAST_PERIOD_MS = 5 * MINUTE_MS


def suits(found: Columns, measured: list[str], period_ms: int, has_limits: bool) -> bool:
    """Readings that come every few minutes or hours are better served by real limits, if they have any."""
    if not found.names.time or not _LEAST_PERIOD_MS <= period_ms <= DAY_MS:
        return False
    has_signs = bool(_by_measure(measured).keys() - {STAGE})
    if period_ms >= 6 * HOUR_MS:
        return has_signs or bool(found.names.subject)
    return (
        has_signs and not has_limits and (period_ms >= HOUR_MS or np.ptp(found.rows.times_ms) >= 7 * DAY_MS)
    )


def is_sensor(column: str) -> bool:
    return (vocabulary.measure_of_header(column) or ("",))[0] != STAGE


def example() -> dict[str, Any]:
    return read_profile("../dairy-herd")


def write_window(text: Text, period_ms: int) -> None:
    window = example()["window"]
    text.section("window")
    apart = f"readings are {format_duration(period_ms)} apart"
    averaged = ", and are averaged into days" * (period_ms < DAY_MS)
    text.guess(f"{apart}{averaged}. Each day is set beside her own fortnight before.")
    text.set(**window)


def write_channels(text: Text, found: Columns, measured: list[str], taken: set[str]) -> None:
    """Columns that the example has a channel for come first, under its name and with its settings."""
    known, by_measure = example()["channels"], _by_measure(measured)
    for measure, columns in by_measure.items():
        for number, column in enumerate(columns, 1):
            name = measure if len(columns) == 1 else f"{measure}_{number}"
            settings = known[measure] | (
                {"title": found.title_and_unit(column)[0]} if len(columns) > 1 else {}
            )
            _write_known(text, found, free_name(name, taken - {column.casefold()}), column, measure, settings)
            taken.add(name)
    if by_measure:
        meanings = (
            f"{' and '.join(map(repr, each))} as {known[measure]['title'].lower()}"
            for measure, each in by_measure.items()
        )
        text.guesses.append(f"it takes {', '.join(meanings)}.")
    for column in measured:
        if not any(column in columns for columns in by_measure.values()):
            title, unit = found.title_and_unit(column)
            text.section("channels", name := free_name(words(title).replace(" ", "_") or "channel", taken))
            text.comment("The range is your readings' with a wide margin. To make it a sign, add `measures`.")
            text.set(title=title, column=column if column != name else None, unit=unit)
            text.set(range=generous_range(found.rows.filled(column)[1]), features=["change"], required=False)


def drug_column(found: Columns) -> str | None:
    """The first that names only drugs whose hours are known."""
    known = set(map(name_key, example()["channels"]["withdrawal_h"]["lookup"]))
    for name in found.texts:
        cells = found.rows.table[name].dropna().unique()
        if len(cells) and all(name_key(str(cell)) in known for cell in cells):
            return name
    return None


def write_treatments(text: Text, found: Columns, column: str | None, taken: set[str]) -> None:
    """So that a farm can record a treatment, and be told whose milk to withhold."""
    settings = example()["channels"]["withdrawal_h"]
    lookup, headers = settings.pop("lookup"), {each.casefold() for each in found.numbers + found.texts}
    text.section("channels", name := free_name("withdrawal_h", taken))
    if column:
        settings["column"] = column
        text.guess(f"{column!r} names the drug that she was given, which starts a withdrawal.")
    elif settings["column"] in headers | taken:
        settings["column"] = free_name("drug", headers | taken)
        text.guess("its treatments are not read. If they name drugs, give that `column` and their hours.")
    text.set(**settings)
    text.section("channels", name, "lookup")
    text.comment("Hours of withdrawal for each drug. Check them against your own products' labels.")
    text.set(**lookup)


def _write_known(
    text: Text, found: Columns, name: str, column: str, measure: str, settings: dict[str, Any]
) -> None:
    settings, unit, values = dict(settings), found.title_and_unit(column)[1], found.rows.filled(column)[1]
    wanted = settings.get("unit", "")
    factors = (
        conversion(unit, wanted, 1.03 if measure == "milk_yield" else None) if unit and wanted else (1.0, 0.0)
    )
    converted = values * factors[0] + factors[1] if factors else values
    low, high = settings["range"]
    text.section("channels", name)
    text.comment(f"GUESS: {column!r} measures {measure.replace('_', ' ')}.")
    if not factors or np.mean((converted >= low) & (converted <= high)) < _FITTING_SHARE:
        text.comment("Its readings are on another scale than the example's, so the range is theirs.")
        low, high = generous_range(values)
        # From 0, a change is told as a share of her usual.
        is_amount = low > 0 and measure not in ("temperature", "rumen_ph")
        settings |= {"unit": unit, "range": [0 if is_amount else low, high], "usual": None}
        settings["features"] = ["change"] * ("features" in settings) or None
    elif unit and not wanted:
        settings["unit"] = unit
    elif wanted and not unit and measure != STAGE:
        text.comment(f"The file states no unit. If it is not {wanted}, name it under [table.units].")
    text.set(
        column=column if column != name else None, measures=measure if name != measure else None, **settings
    )


def _by_measure(columns: list[str]) -> dict[str, list[str]]:
    """For each measure, the column that names it most plainly, or one for each milking or quarter."""
    ranked = defaultdict(list)
    for column in columns:
        if found := vocabulary.measure_of_header(column):
            ranked[found[0]].append((found[1], column))
    return {
        measure: [column for rank, column in each if rank == min(each)[0]][:4]
        for measure, each in ranked.items()
    }
