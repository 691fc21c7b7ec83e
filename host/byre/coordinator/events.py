"""Alerts and scores from nodes, and records for them, between their packed form and the store's."""

import sqlite3
import struct
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from byre.errors import ByreError
from byre.task import Compiled
from byre.task.fields import MINUTE_MS
from byre_node import alerts, frames, tags
from byre_node.frames import SCORE_FORMAT
from byre_node.kernels import readings
from byre_node.kernels.readings import MISSING
from byre_node.kernels.trees import CERTAIN
from byre_node.spectra.scorer import UNREADABLE, UNUSUAL

ALERT_KINDS = {
    readings.BREACHED: "limit",
    readings.FAULTY: "sensor fault",
    readings.STUCK: "sensor stuck",
    readings.SILENT: "sensor silent",
    alerts.AT_RISK: "risk",
    alerts.LISTED: "risk",
    alerts.HERD_MOVED: "herd change",
    alerts.HERD_FULL: "herd full",
    UNUSUAL: "unusual spectrum",
    UNREADABLE: "unreadable spectrum",
}
CALVING, SALE = "calving", "sale"  # records of an animal's life, which any task takes
FINDING = "finding"  # a record of what was found of a listed animal, where that is not the task's outcome
FIRST_MS, LAST_MS = 946_684_800_000, 4_102_444_800_000  # the years 2000 and 2100
_SCORE = struct.Struct(SCORE_FORMAT)
_FRESH_MS = 14 * 86_400_000  # so long after a calving or sale, her baseline has settled again


class Event(NamedTuple):
    """The start or end of an alert. The end of any sensor's alert has the kind "sensor fault"."""

    time_ms: int
    subject: str
    kind: str
    ended: bool
    about: str  # a channel, or the cause of a risk
    value: float | None


def pack_subject(name: str) -> bytes:
    """An animal's name as a node holds it."""
    return tags.pack(unicodedata.normalize("NFKC", name))


def unpack_subject(packed: bytes) -> str:
    return packed.rstrip(b"\0").decode(errors="replace")


def unpack_alerts(compiled: Compiled, body: bytes | memoryview) -> Iterator[Event]:
    found = (unpack_alert(compiled, *fields) for fields in struct.iter_unpack(frames.EVENT_FORMAT, body))
    return filter(None, found)


def unpack_alert(
    compiled: Compiled | None, time_ms: int, subject: bytes, code: int, index: int, level: int | None
) -> Event | None:
    """None for an event that is no alert. With no task, its channels are only numbered."""
    kind, ended = ALERT_KINDS.get(code & ~1), bool(code & 1)
    channels = list(compiled.channels) if compiled else []
    about, value = "", None
    if kind is None:
        return None
    if code & ~1 == alerts.LISTED:
        about = compiled.reason(index << 16 | level) if compiled and not ended and level is not None else ""
    elif kind == "risk":
        if level is not None:
            about = compiled.cause_name(index) if compiled and not ended else ""
            value = level / CERTAIN
    elif kind.endswith("spectrum"):
        about = "spectrum"
    elif kind != "herd full":
        about = channels[index] if index < len(channels) else f"channel {index}"
        has_value = kind in ("limit", "sensor stuck") and not ended and index < len(channels)
        if compiled and has_value and level is not None:
            value = compiled.channels[about].value(level)
        elif kind == "herd change" and level is not None:
            value = float(level)
    return Event(time_ms, unpack_subject(subject), kind, ended, about, value)


def unpack_scores(compiled: Compiled, body: bytes) -> Iterator[tuple[int, str, int, float, bytes]]:
    """Time, subject, class, probability, and the detail, which only the compiled task can read."""
    (first_ms,), at = struct.unpack_from("<q", body), 8
    width = compiled.detail_bytes
    while at < len(body):
        after_ms, best, level, length = _SCORE.unpack_from(body, at)
        name_at = at + _SCORE.size
        at = name_at + length + width
        if (
            at > len(body)
            or length > compiled.name_bytes
            or level > CERTAIN
            or not 0 <= first_ms + after_ms < LAST_MS
        ):
            raise ValueError("it holds a malformed score")
        subject = body[name_at : at - width].decode(errors="replace")
        yield first_ms + after_ms, subject, best, level / CERTAIN, body[at - width : at]


def check_record(compiled: Compiled, channel: str, value: float | None) -> None:
    """A slow channel's value, an outcome (1 or 0), or a calving, sale or finding (1). None withdraws it."""
    channels = compiled.named_channels
    if channel and channel == compiled.outcome_name:
        if value not in (0, 1, None):
            raise ByreError(f"{channel} is 1 for a case or 0 for a clean check, not {value}.")
    elif channel in channels and channels[channel].is_record:
        settings = channels[channel]
        low, high = settings.range
        if value is not None and not low <= value <= high:
            limits = f"{low:g} to {high:g} {settings.unit}".rstrip()
            raise ByreError(f"{settings.title or channel} must be from {limits}, not {value:g}.")
    elif channel not in (CALVING, SALE, FINDING):
        known = [name for name, settings in channels.items() if settings.is_record]
        raise ByreError(f"{channel!r} takes no records; those that do are: {', '.join(known) or 'none'}.")


def record_frame(compiled: Compiled, record: sqlite3.Row, tag: str) -> bytes:
    """A node needs a record for its model and its alarm. The record keeps its own time.

    A treatment that had only a date is one millisecond past its midnight.
    """
    name, value, time_ms = record["channel"], record["value"], record["time_ms"]
    age_ms = record["entered_ms"] - time_ms
    index, kind, level = 0, frames.NOTICE, MISSING
    if channel := compiled.channels.get(name):
        index, kind = list(compiled.channels).index(name), frames.VALUE
        level = MISSING if value is None else int(channel.quantise(value))
        time_ms += channel.is_withdrawal and record["latest_ms"] > time_ms + MINUTE_MS
        if name != compiled.target_name and record["corrects"] and not record["follows"]:
            kind = frames.CORRECTION
        elif channel.is_withdrawal and age_ms > max(channel.valid_for or 0, _FRESH_MS):
            kind = frames.NOTICE
    elif name != FINDING and value is not None and age_ms < _FRESH_MS:
        kind = frames.NEW_BASELINE
    body = struct.pack(frames.EVENT_FORMAT, time_ms, pack_subject(tag), kind, index, level)
    return bytes(frames.encode(frames.RECORD, compiled.id, body, model=record["id"]))
