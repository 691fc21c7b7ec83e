"""Unpack the summaries that a farm's node sends in place of single scores."""

import sqlite3
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from byre.coordinator.events import LAST_MS
from byre.store import tag_rows
from byre_node import frames
from byre_node.tags import NAME_BYTES


@dataclass(frozen=True)
class Summary:
    subject: str
    peak: float
    times_ms: list[int]  # the quarters that it stands for
    latest: tuple[int, int, float, bytes | None] | None  # time, class, probability and perhaps its detail


def unpack(db: sqlite3.Connection, farm: str, body: bytes, detail_bytes: int) -> Iterator[Summary]:
    """An animal that is sent as a key, and is not known by it, is passed over until her name comes."""
    (quarter, form), at = struct.unpack_from("<IB", body), 5
    width = {frames.PLAIN: 4, frames.WITH_CAUSES: 4 + detail_bytes, frames.BACKLOG: 2}.get(form)
    start_ms = quarter * frames.QUARTER_MS
    if not width or start_ms >= LAST_MS:
        raise ValueError("it is a summary of an unknown form or time")
    names: dict[int, str | None] = {}
    while at < len(body):
        is_keyed = body[at] == frames.KEYED
        size = 4 if is_keyed else body[at]
        label, fields = body[at + 1 : at + 1 + size], body[at + 1 + size : at + 1 + size + width]
        at += 1 + size + width
        if at > len(body) or size > NAME_BYTES or not fields[0]:
            raise ValueError("it holds a malformed summary")
        subject: str | None = label.decode(errors="replace")
        if is_keyed:
            names = names or _names_by_key(db, farm)
            subject = names.get(int.from_bytes(label, "little"))
        if subject is None:
            continue
        if form == frames.BACKLOG:
            held = (i for i in range(frames.BACKLOG_QUARTERS) if fields[1] >> i // 3 & 1)
            yield Summary(subject, _chance(fields[0]), [start_ms + i * frames.QUARTER_MS for i in held], None)
        else:
            latest = start_ms + 60_000 * fields[3], fields[2], _chance(fields[1]), fields[4:] or None
            yield Summary(subject, _chance(fields[0]), [start_ms], latest)


def _chance(level: int) -> float:
    return max(0, level - 1) / frames.LEVELS


def _names_by_key(db: sqlite3.Connection, farm: str) -> dict[int, str | None]:
    names: dict[int, str | None] = {}
    for name in tag_rows.from_nodes(db, farm):
        key = zlib.crc32(name.encode())
        # If two names share a key, drop the score rather than give it to the wrong animal.
        names[key] = None if key in names else name
    return names
