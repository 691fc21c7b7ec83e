"""Alerts and scores from nodes, and records for them, between their packed form and the store's."""

import hashlib
import sqlite3
import struct
from collections.abc import Iterator

from byre.errors import ByreError
from byre.task import Compiled
from byre_node import alerts, frames
from byre_node.kernels import readings
from byre_node.kernels.readings import MISSING
from byre_node.kernels.trees import CERTAIN
from byre_node.spectra.scorer import UNREADABLE, UNUSUAL
from byre_node.windowed.scorer import SCORE_FORMAT
from byre_node.windowed.sensing.herd import NAME_BYTES

ALERT_KINDS = {
    readings.BREACHED: "limit",
    readings.FAULTY: "sensor fault",
    readings.STUCK: "sensor stuck",
    readings.SILENT: "sensor silent",
    alerts.AT_RISK: "risk",
    alerts.HERD_FULL: "herd full",
    UNUSUAL: "unusual spectrum",
    UNREADABLE: "unreadable spectrum",
}
CALVING, SALE = "calving", "sale"  # records of an animal's life, which any task takes
FIRST_MS, LAST_MS = 946_684_800_000, 4_102_444_800_000  # the years 2000 and 2100
_SCORE = struct.Struct(SCORE_FORMAT)
_FRESH_CALVING_MS = 14 * 86_400_000  # after this her baseline has already settled again


def pack_subject(name: str) -> bytes:
    """An animal's name as a node holds it. A long one is shortened, and stays distinct."""
    packed = name.encode()
    if len(packed) > NAME_BYTES or b"\0" in packed:
        start = packed[:5].decode(errors="ignore").replace("\0", "")
        packed = f"{start}~{hashlib.sha256(packed).hexdigest()[:10]}".encode()
    return packed.ljust(NAME_BYTES, b"\0")


def unpack_subject(packed: bytes) -> str:
    return packed.rstrip(b"\0").decode(errors="replace")


def unpack_alerts(
    compiled: Compiled, body: bytes | memoryview, same_task: bool = True
) -> Iterator[tuple[int, str, str, bool, str, float | None]]:
    """Time, subject, kind, whether it is an end, the channel or feature that it is about, and a value.

    The end of any sensor alert has the kind "sensor fault". Another task's channels are only numbered.
    """
    channels = list(compiled.channels) if same_task else []
    for time_ms, subject, code, index, level in struct.iter_unpack(frames.EVENT_FORMAT, body):
        kind, ended = ALERT_KINDS.get(code & ~1), bool(code & 1)
        about, value = "", None
        if kind is None:
            continue
        if kind == "risk":
            about = compiled.cause_name(index) if same_task and not ended else ""
            value = level / CERTAIN
        elif kind.endswith("spectrum"):
            about = "spectrum"
        elif kind != "herd full":
            about = channels[index] if index < len(channels) else f"channel {index}"
            if index < len(channels) and kind in ("limit", "sensor stuck"):
                value = compiled.channels[about].value(level)
        yield time_ms, unpack_subject(subject), kind, ended, about, value


def unpack_scores(compiled: Compiled, body: bytes) -> Iterator[tuple[int, str, int, float, bytes]]:
    """Time, subject, class, probability, and the detail, which only the compiled task can read."""
    (first_ms,), at = struct.unpack_from("<q", body), 8
    width = compiled.detail_bytes
    while at < len(body):
        after_ms, best, level, length = _SCORE.unpack_from(body, at)
        name_at = at + _SCORE.size
        at = name_at + length + width
        if at > len(body) or length > NAME_BYTES or level > CERTAIN or not 0 <= first_ms + after_ms < LAST_MS:
            raise ValueError("it holds a malformed score")
        subject = body[name_at : at - width].decode(errors="replace")
        yield first_ms + after_ms, subject, best, level / CERTAIN, body[at - width : at]


def check_record(compiled: Compiled, channel: str, value: float | None) -> None:
    """A slow channel's value, an outcome (1 or 0), or a calving or sale (1). None withdraws it."""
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
    elif channel not in (CALVING, SALE):
        known = [name for name, settings in channels.items() if settings.is_record]
        raise ByreError(f"{channel!r} takes no records; those that do are: {', '.join(known) or 'none'}.")


def record_frame(compiled: Compiled, record: sqlite3.Row) -> bytes:
    name, value, time_ms = record["channel"], record["value"], record["time_ms"]
    age_ms = max(0, record["entered_ms"] - time_ms)
    if channel := compiled.channels.get(name):
        index, kind = list(compiled.channels).index(name), frames.VALUE
        if name != compiled.target_name:
            kind = frames.CORRECTION if record["corrects"] else frames.VALUE
            # A node takes a slow value as current, so one that is entered late is brought up to date.
            if channel.counts_every and value is not None:
                value += age_ms / channel.counts_every * (1 if channel.counts == "up" else -1)
                value, time_ms = min(max(value, channel.range[0]), channel.range[1]), time_ms + age_ms
            elif channel.counts == "down":
                value = channel.range[0]
            elif channel.valid_for and age_ms > channel.valid_for:
                kind, value = frames.NOTICE, None
        level = MISSING if value is None else int(channel.quantise(value))
    else:
        restarts = value is not None and age_ms < _FRESH_CALVING_MS
        index, kind, level = 0, frames.NEW_BASELINE if restarts else frames.NOTICE, MISSING
    body = struct.pack(frames.EVENT_FORMAT, time_ms, pack_subject(record["subject"]), kind, index, level)
    return bytes(frames.encode(frames.RECORD, compiled.id, body, model=record["id"]))
