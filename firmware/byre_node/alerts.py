"""Alerts wait on flash until the coordinator has stored them. It knows a repeat by its content."""

import asyncio
from struct import pack

from byre_node.compat import const
from byre_node.frames import EVENT_BYTES, EVENT_FORMAT
from byre_node.storage import Storage

# Kinds 0 to 7 are the limit and sensor events of kernels.readings. An odd kind ends the even one before it.
AT_RISK = const(8)
HERD_FULL = const(10)

_BATCH_BYTES = const(224)
MAX_BYTES = const(262144)  # over 9,000 alerts


class Alerts:
    def __init__(self, storage: Storage, wake: asyncio.Event) -> None:
        self._storage = storage
        self._wake = wake
        self._size = storage.size("alerts")
        self._delivered = 0
        self.lost = 0
        if self._size % EVENT_BYTES:  # finish a torn alert with a kind that the coordinator passes over
            self._append(b"\xff" * (-self._size % EVENT_BYTES))

    @property
    def waiting(self) -> int:
        return (self._size - self._delivered) // EVENT_BYTES

    def add(self, time_ms: int, subject: bytes, kind: int, channel: int, value: int) -> None:
        if self._size < MAX_BYTES:
            self._append(pack(EVENT_FORMAT, time_ms, subject, kind, channel, value))
        else:
            self.lost += 1
        self._wake.set()

    def oldest(self) -> bytes:
        """The next batch to send."""
        with self._storage.open("alerts") as file:
            file.seek(self._delivered)
            return file.read(_BATCH_BYTES)

    def delivered(self, batch: bytes) -> None:
        self._delivered += len(batch)
        if self._delivered == self._size:
            self._storage.remove("alerts")
            self._size = self._delivered = 0

    def _append(self, data: bytes) -> None:
        self._storage.append("alerts", data, durable=True)
        self._size += len(data)
