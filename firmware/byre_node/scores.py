"""Scores that wait for the link, in the form of a SCORES frame's body."""

import asyncio
from struct import pack

from byre_node.compat import const, seldom
from byre_node.frames import SCORE_FORMAT

_BATCH_BYTES = const(320)


class Scores:
    """They gather in `batch` until the link takes it. A full batch drops scores, never alerts."""

    @seldom
    def __init__(self, wake: asyncio.Event) -> None:
        self._wake = wake
        self._first_ms = 0
        self.batch = bytearray()

    @property
    def crowded(self) -> bool:
        return len(self.batch) > _BATCH_BYTES // 2

    def add(self, name: bytes, time_ms: int, best: int, level: int, details: "bytes | bytearray") -> bool:
        """False if there was no room for it."""
        batch = self.batch
        if not batch:
            self._first_ms = time_ms
            batch.extend(pack("<q", time_ms))
        after_ms = time_ms - self._first_ms  # once: a time is a long integer, and slow
        fits = len(batch) < _BATCH_BYTES and -0x3FFFFFFF < after_ms < 0x3FFFFFFF
        if fits:
            batch.extend(pack(SCORE_FORMAT, after_ms, best, level, len(name)))
            batch.extend(name)
            batch.extend(details)
        self._wake.set()
        return fits
