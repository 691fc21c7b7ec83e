"""Keeps each gateway's printed sheet in step with the farm's treatments, wherever they were recorded.

The site sends all the recent ones at once, so a frame that is lost or repeated does no harm.
"""

import json
from collections.abc import Callable
from typing import Annotated

from pydantic import Field, TypeAdapter

from byre.coordinator import events, records, withdrawals
from byre.store import record_rows, tag_rows
from byre.store.store import Store
from byre.task import Compiled
from byre_node import frames

MAX_BYTES = 4 << 20  # of a frame: some 50,000 treatments

_Time = Annotated[int, Field(ge=events.FIRST_MS, le=events.LAST_MS)]
_Hours = Annotated[float, Field(gt=-1e9, lt=1e9)]
_Tag = Annotated[str, Field(max_length=records.MAX_SUBJECT)]
_COLUMNS = ("subject", "channel", "time_ms", "latest_ms", "value", "superseded")
Treatment = tuple[_Tag, str, _Time, _Time, _Hours, bool]
_TREATMENTS = TypeAdapter(list[Treatment])


class Sheets:
    """A gateway is sent them with each of its statuses, and whenever its farm has a new record."""

    def __init__(self, compiled: Compiled, store: Store, send: Callable[[str, bytes], None]) -> None:
        self._compiled, self._store, self._send = compiled, store, send
        self._farms: dict[str, str] = {}  # of each gateway
        self._due: set[str] = set()
        self._last_record = record_rows.last_id(store.db)

    def heard_status(self, node: str, farm: str) -> None:
        self._farms[node] = farm
        self._due.add(node)

    def send(self) -> None:
        db, due, self._due = self._store.db, self._due, set()
        if self._farms and (last := record_rows.last_id(db)) != self._last_record:
            changed, self._last_record = record_rows.farms_after(db, self._last_record), last
            due.update(node for node, farm in self._farms.items() if farm in changed)
        for node in due:
            if (row := self._store.node(node)) and row["active"]:
                body = json.dumps(self._recent(row["farm"]), separators=(",", ":")).encode()
                self._send(node, bytes(frames.encode(frames.TREATMENTS, self._compiled.id, body)))

    def _recent(self, farm: str) -> list[list[object]]:
        """Corrected ones too, as the gateway may have read them in an export."""
        found = []
        for name, channel in withdrawals.channels(self._compiled).items():
            since_ms = self._store.clock() - withdrawals.longest_ms(channel)
            for row in record_rows.given_since(self._store.db, farm, name, since_ms):
                found.append([*(row[column] for column in _COLUMNS[:-1]), bool(row["superseded"])])
        return found


def unpack(body: bytes) -> list[Treatment]:
    """Raises ValueError."""
    return _TREATMENTS.validate_json(body)


def enter(store: Store, farm: str, node: str, treatments: list[Treatment]) -> None:
    """Put the site's treatments in the gateway's own store, before those of its exports."""
    origin = {"farm": farm, "node": node, "author": "", "note": "", "corrects": None}
    for subject, *others in treatments:
        given = zip(_COLUMNS, (tag_rows.enter(store.db, farm, subject), *others), strict=True)
        record_rows.add(store.db, dict(given) | origin | {"entered_ms": store.clock(), "delivered": True})
