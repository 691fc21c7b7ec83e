"""Alerts from nodes and records for them, between their packed form and the store's."""

import hashlib
import math
import sqlite3
import struct
from collections.abc import Iterator

from byre.errors import ByreError
from byre.task import Compiled
from byre_node import alerts, frames
from byre_node.kernels import readings
from byre_node.kernels.trees import CERTAIN
from byre_node.sensing.herd import NAME_BYTES

_KINDS = {
    readings.BREACHED: "limit",
    readings.FAULTY: "sensor fault",
    readings.STUCK: "sensor stuck",
    readings.SILENT: "sensor silent",
    alerts.AT_RISK: "risk",
    alerts.HERD_FULL: "herd full",
}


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
    compiled: Compiled, body: bytes | memoryview
) -> Iterator[tuple[int, str, str, bool, str, float | None]]:
    """Time, subject, kind, whether it is an end, the channel or feature that it is about, and a value.

    The end of any sensor alert has the kind "sensor fault".
    """
    channels, features = list(compiled.channels), compiled.features
    for time_ms, subject, code, index, level in struct.iter_unpack(frames.EVENT_FORMAT, body):
        kind, ended = _KINDS.get(code & ~1), bool(code & 1)
        about, value = "", None
        if kind is None:
            continue
        if kind == "risk":
            about = features[index].name if index < len(features) and not ended else ""
            value = level / CERTAIN
        elif kind != "herd full":
            about = channels[index] if index < len(channels) else f"channel {index}"
            if index < len(channels) and kind in ("limit", "sensor stuck"):
                value = compiled.channels[about].value(level)
        yield time_ms, unpack_subject(subject), kind, ended, about, value


def check_record(compiled: Compiled, channel: str, value: float | None) -> None:
    """A record is a slow channel's value, or an outcome: 1, 0, or None to withdraw one."""
    task = compiled.task
    if channel == task.target_name and task.target.source == "outcomes":
        if value not in (0, 1, None):
            raise ByreError(f"{channel} is 1 for a case or 0 for a clean check, not {value}.")
        return
    known = {name: settings for name, settings in task.channels.items() if settings.is_record}
    if channel not in known:
        raise ByreError(f"{channel!r} takes no records; those that do are: {', '.join(known) or 'none'}.")
    low, high = known[channel].range
    if value is None or not low <= value <= high:
        raise ByreError(f"{channel} must be from {low:g} to {high:g} {known[channel].unit}, not {value}.")


def record_frame(compiled: Compiled, record: sqlite3.Row) -> bytes:
    name = record["channel"]
    level = int(compiled.channels[name].quantise(math.nan if record["value"] is None else record["value"]))
    fields = record["time_ms"], pack_subject(record["subject"]), 0, list(compiled.channels).index(name), level
    return bytes(
        frames.encode(
            frames.RECORD, compiled.id, struct.pack(frames.EVENT_FORMAT, *fields), model=record["id"]
        )
    )
