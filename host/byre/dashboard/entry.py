"""Records as people give them: in a form, as JSON, or in a file."""

import math
import sqlite3
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from byre.coordinator import records, withdrawals
from byre.coordinator.events import CALVING, SALE
from byre.coordinator.records import Record
from byre.errors import ByreError
from byre.tables import Column, Format, read_table
from byre.tables.days import days_alone
from byre.tables.spelling import name_key
from byre.task import Compiled, words
from byre.task.rows import YES_NO, record_keys

MAX_RECORDS = 10_000
_DATE_LETTERS = len("2026-03-02")


def recordable(compiled: Compiled) -> dict[str, str]:
    """What takes records, and each one's column in a file."""
    if not (channels := compiled.named_channels):
        return {}
    names = [compiled.outcome_name] * bool(compiled.outcome_name) + [CALVING, SALE]
    slow = {name: channel.column or name for name, channel in channels.items() if channel.is_record}
    return dict(zip(names, names, strict=True)) | slow


def check_kind(compiled: Compiled, name: str) -> None:
    if name not in (known := recordable(compiled)):
        raise ByreError(f"{name!r} takes no records; those that do are: {', '.join(known) or 'none'}.")


def choices(compiled: Compiled) -> dict[str, dict[str, str]]:
    """The form's menu, by group. A key with "=" carries its own value."""
    events: dict[str, str] = {}
    measurements: dict[str, str] = {}
    for name, column in recordable(compiled).items():
        channel = compiled.named_channels.get(name)
        if channel is None:
            for value in (1, 0) if name == compiled.target_name else (1,):
                events[f"{name}={value}"] = words.describe_record(compiled, name, value)
        else:
            for word, value in (channel.lookup or {}).items():  # type: ignore[assignment]
                events[f"{name}={word}"] = f"{column.capitalize()}: {word} ({words.amount(channel, value)})"
            unit = f" ({channel.unit})" if channel.unit else ""
            measurements[name] = words.title(compiled, name) + unit + ", barn" * (channel.scope == "barn")
    return {"Events": events, "Measurements": measurements}


def parse_value(compiled: Compiled, name: str, given: str | float, note: str) -> tuple[float, str]:
    """The value, and the note. A drug's name begins the note, in place of any other drug's."""
    channel, word = (
        compiled.named_channels.get(name),
        (f"{given:g}" if isinstance(given, float) else str(given)),
    )
    word = word.strip().casefold()
    if channel is None:
        if word not in YES_NO:
            raise ByreError(f"{given!r} is not yes or no; write 1 or 0.")
        return YES_NO[word], note
    lookup = {key.casefold(): value for key, value in (channel.lookup or {}).items()}
    if word in lookup:
        note = split_note(compiled, name, note)[1]
        return lookup[word], f"{word}; {note}" if note else word
    try:
        if math.isfinite(value := float(given)):
            return value, note
    except ValueError:
        pass
    wanted = f"one of {', '.join(lookup)}, or a number" if lookup else "a number"
    raise ByreError(f"{words.title(compiled, name)} needs {wanted}" + (f", not {given!r}." if word else "."))


def split_note(compiled: Compiled, name: str, note: str) -> tuple[str, str]:
    """The word of the channel's lookup that begins a note, or "", and the rest of the note."""
    channel = compiled.named_channels.get(name)
    first, _, rest = note.partition("; ")
    word = next((word for word in (channel and channel.lookup) or () if word.casefold() == first), "")
    return (word, rest) if word else ("", note)


def form_of(compiled: Compiled, record: sqlite3.Row, zone: ZoneInfo) -> dict[str, str]:
    """The form's fields, filled in to correct this record."""
    name, value = record["channel"], f"{record['value'] or 0:g}"
    word, note = split_note(compiled, name, record["note"])
    choice = word if name in compiled.named_channels else value
    return {
        "corrects": str(record["id"]),
        "animal": record["subject"],
        "what": f"{name}={choice}" if choice else name,
        "value": value,
        "time": datetime.fromtimestamp(record["time_ms"] / 1000, zone).strftime("%Y-%m-%dT%H:%M"),
        "note": note,
    }


def parse_time(text: str, zone: ZoneInfo, now_ms: int) -> tuple[int, bool]:
    """The time, and whether only its date was given. Empty is now."""
    try:
        if not (text := text.strip()):
            return now_ms, False
        moment = datetime.fromisoformat(text)
        return int(moment.replace(tzinfo=moment.tzinfo or zone).timestamp() * 1000), len(
            text
        ) <= _DATE_LETTERS
    except (ValueError, OverflowError):
        raise ByreError(f"{text!r} is not a time; write it like 2026-03-02T14:30.") from None


def read_file(compiled: Compiled, path: Path, blank: Record, format: Format) -> list[Record]:
    """A table with a row for an animal and time, and a column for each kind of record.

    `blank` has the farm, the author and the present time. One bad cell refuses the whole file.
    """
    channels, kinds = compiled.named_channels, recordable(compiled)
    columns = [*record_keys(compiled.table), Column("note", "text", False)]
    for name, column in kinds.items():
        is_number = name in channels and not channels[name].lookup
        aliases = _others(column, name, words.title(compiled, name))
        columns.append(Column(column, "number" if is_number else "text", False, aliases))
    table = read_table(path, columns, format)
    frame: Any = table.frame
    present = {name: column for name, column in kinds.items() if column in frame}
    if not (count := int(frame[list(present.values())].notna().to_numpy().sum())):
        raise ByreError(f"{path} has no records; fill in a column among: {', '.join(kinds.values())}.")
    if count > MAX_RECORDS:
        raise ByreError(f"{path} has {count:,} records, and the most is {MAX_RECORDS:,}; split it.")
    found: dict[tuple[object, ...], Record] = {}
    day_only = days_alone(table.raw("time"))
    for at, cells in enumerate(frame.to_dict("records")):
        row = {column: cell for column, cell in cells.items() if not pd.isna(cell)}
        if name_key(row.get("farm", blank.farm)) != name_key(blank.farm):
            raise ByreError(f"{table.where(at, 'farm')}: this page is for {blank.farm!r}; remove that row.")
        for name, column in present.items():
            if column in row:
                if "time" not in row:
                    raise ByreError(f"{table.where(at, 'time')}: the cell is empty; fill it in.")
                try:
                    value, note = parse_value(compiled, name, row[column], row.get("note", ""))
                    place = row.get("animal", ""), int(row["time"].timestamp() * 1000), name
                    record = Record(
                        blank.farm, *place, value, blank.author, note, day_only=bool(day_only[at])
                    )
                    key = (*place, value, note) if name in withdrawals.channels(compiled) else place
                    records.check(compiled, record, blank.time_ms)
                    if (value or name not in (CALVING, SALE)) and found.setdefault(
                        key, record
                    ).value != value:
                        raise ByreError("Another row has this animal and time with another value; keep one.")
                except ByreError as error:
                    raise ByreError(f"{table.where(at, column)}: {error}") from None
    return sorted(found.values(), key=lambda record: record.time_ms)


def _others(name: str, *aliases: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(alias for alias in aliases if alias and alias.casefold() != name.casefold()))
