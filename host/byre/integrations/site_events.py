"""What a channel of the whole site is sent: each alert, and each node that falls silent or comes back."""

import json
import sqlite3
from datetime import UTC, datetime
from typing import Any

from byre.coordinator.hub import View
from byre.integrations.channel_book import Channel
from byre.integrations.outbox import Courier, Parcel
from byre.store import chain

_KINDS = ("alert", "alert ended", "not monitored", "monitored")


class SiteCourier(Courier):
    def send(self, message: dict[str, Any]) -> None:
        """If this raises an error, the same message is offered again later."""
        raise NotImplementedError

    def next(self, view: View, channel: Channel) -> Parcel | None:
        if entries := chain.after(view.db, channel.sent, _KINDS, 1):
            return Parcel(lambda: self.send(_message(entries[0])), {"sent": entries[0]["id"]})
        last_id = chain.last_id(view.db)
        return Parcel(None, {"sent": last_id}) if last_id > channel.sent else None


def _message(entry: sqlite3.Row) -> dict[str, Any]:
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
