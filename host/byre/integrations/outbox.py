"""A channel that sends each alert, and each farm that falls silent or comes back: in order, at least once.

The audit log is its queue, and the store keeps its place there, so a restart loses nothing.
"""

import json
import sqlite3
from datetime import UTC, datetime
from typing import Any

from byre.coordinator.hub import Hub
from byre.integrations.worker import Worker
from byre.store import chain
from byre.store.store import Store, setting

_KINDS = ("alert", "alert ended", "not monitored", "monitored")
_BATCH = 100


class Outbox(Worker):
    """`section` is the channel's name in byre.toml. A new channel is not sent the past."""

    def __init__(self, hub: Hub, store: Store, section: str) -> None:
        self._hub, self._key = hub, _key(section)
        if setting(store.db, self._key) is None:
            store.set(self._key, chain.last_id(store.db))
        self._sent: int = setting(store.db, self._key)

    def send(self, message: dict[str, Any]) -> None:
        """If this raises an error, the same message is offered again later."""
        raise NotImplementedError

    def work(self) -> bool:
        with self._hub.view() as view:
            entries = chain.after(view.db, self._sent, _KINDS, _BATCH)
        before = self._sent
        try:
            for entry in entries:
                self.send(message(entry))
                self._sent = entry["id"]
        finally:
            if (sent := self._sent) != before:
                self._hub.act(lambda coordinator: coordinator.store.set(self._key, sent))
        return bool(entries)


def forget(store: Store, section: str) -> None:
    """For a channel that is not configured, so that it starts afresh if it is added again."""
    if setting(store.db, _key(section)) is not None:
        store.set(_key(section), None)


def _key(section: str) -> str:
    return f"{section}_sent"


def message(entry: sqlite3.Row) -> dict[str, Any]:
    facts = json.loads(entry["facts"])
    what = (
        facts.get("text") or f"the {facts['kind']} alert {'was a mistake' if 'void' in facts else 'is over'}"
    )
    text = ": ".join(filter(None, (entry["farm"], facts.get("subject"), what)))
    return facts | {
        "id": entry["hash"],
        "event": entry["kind"],
        "farm": entry["farm"],
        "time": datetime.fromtimestamp(entry["time_ms"] // 1000, UTC).isoformat(),
        "text": text,
    }
