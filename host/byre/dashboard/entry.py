"""Records as people give them: in a form or as JSON. `upload_file` reads them from a file."""

import math
import sqlite3
from datetime import datetime, tzinfo

from byre.coordinator.events import CALVING, SALE
from byre.errors import ByreError
from byre.task import Compiled, words
from byre.task.rows import YES_NO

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


def form_of(compiled: Compiled, record: sqlite3.Row, zone: tzinfo) -> dict[str, str]:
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


def parse_time(text: str, zone: tzinfo, now_ms: int) -> tuple[int, bool]:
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
