"""Every channel, and how far it has got. It is a database of its own, as a URL may hold a password.

A restore leaves it as it is, so it brings back no channel that was removed, and nothing is sent twice.
"""

import secrets
import sqlite3
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path
from typing import Any

from byre.errors import ByreError
from byre.system.secret_db import open_secret
from byre.task import words

_FORMAT = 1
_TABLES = """
    CREATE TABLE IF NOT EXISTS channels (
        id TEXT PRIMARY KEY, farm TEXT, url TEXT NOT NULL, label TEXT NOT NULL,
        sent INTEGER NOT NULL, listed_ms INTEGER NOT NULL, is_on INTEGER NOT NULL DEFAULT 1,
        alerts INTEGER NOT NULL DEFAULT 0, silences INTEGER NOT NULL DEFAULT 0,
        delivered_ms INTEGER, failing_ms INTEGER, failure TEXT NOT NULL DEFAULT '', UNIQUE (farm, url))
"""


@dataclass(frozen=True)
class Channel:
    id: str
    farm: str | None  # None for one of the whole site, whose id is its section of byre.toml
    url: str = field(repr=False)
    label: str  # what people are shown, which has no password
    sent: int  # the id of the last audit entry that it has dealt with
    listed_ms: int  # when it was last sent a list, or 0 if it is owed one
    is_on: bool
    alerts: int  # urgent messages since that list
    silences: int  # messages about nodes since that list
    delivered_ms: int | None
    failing_ms: int | None  # since when
    failure: str

    def trouble(self, zone: tzinfo, now_ms: int) -> str:
        """Empty unless it is failing."""
        if not self.failing_ms:
            return ""
        name = f"{self.farm}: {self.label}" if self.farm else self.label
        return f"{name} has been failing since {words.when(self.failing_ms, zone, now_ms)} ({self.failure})"


class ChannelBook:
    """Use each from one thread. Each change is stored at once."""

    def __init__(self, folder: Path) -> None:
        self._db = open_secret(folder / "secrets" / "channels.db", _FORMAT, _TABLES)
        self._db.execute("PRAGMA secure_delete = ON")

    def close(self) -> None:
        self._db.close()

    def all(self, farm: str | None = None) -> list[Channel]:
        """The site's come first, and then the oldest."""
        query = "SELECT * FROM channels WHERE ?1 IS NULL OR farm = ?1 ORDER BY farm NOT NULL, rowid"
        return [Channel(*row) for row in self._db.execute(query, (farm,))]

    def find(self, channel_id: str) -> Channel | None:
        row = self._db.execute("SELECT * FROM channels WHERE id = ?", (channel_id,)).fetchone()
        return Channel(*row) if row else None

    def add_for_site(self, section: str, sent: int) -> None:
        """One that is there already keeps its place."""
        insert = "INSERT OR IGNORE INTO channels (id, url, label, sent, listed_ms) VALUES (?, '', ?, ?, 0)"
        self._db.execute(insert, (section, f"The {section}", sent))

    def add_for_farm(self, farm: str, url: str, label: str, sent: int, now_ms: int) -> str:
        """Returns its id."""
        channel_id = secrets.token_hex(4)
        insert = "INSERT INTO channels (id, farm, url, label, sent, listed_ms) VALUES (?, ?, ?, ?, ?, ?)"
        try:
            self._db.execute(insert, (channel_id, farm, url, label, sent, now_ms))
        except sqlite3.IntegrityError:
            raise ByreError(f"{farm} has this channel already ({label}).") from None
        return channel_id

    def update(self, channel_id: str, **fields: Any) -> None:
        changes = ", ".join(f"{name} = ?" for name in fields)
        self._db.execute(f"UPDATE channels SET {changes} WHERE id = ?", (*fields.values(), channel_id))

    def note_delivery(self, channel_id: str, now_ms: int, **progress: int) -> None:
        self.update(channel_id, delivered_ms=now_ms, failing_ms=None, failure="", **progress)

    def note_failure(self, channel_id: str, now_ms: int, failure: str) -> None:
        update = (
            "UPDATE channels SET failing_ms = coalesce(failing_ms, ?), failure = ? WHERE id = ? AND is_on"
        )
        self._db.execute(update, (now_ms, failure, channel_id))

    def switch(self, channel: Channel, is_on: bool, sent: int, now_ms: int) -> None:
        """It is not sent what happened while it was off."""
        if is_on != channel.is_on:
            self.update(channel.id, is_on=is_on, sent=sent, listed_ms=now_ms, failing_ms=None, failure="")

    def remove(self, channel_id: str) -> None:
        self._db.execute("DELETE FROM channels WHERE id = ?", (channel_id,))
