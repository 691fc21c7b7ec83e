"""Post each alert, and each farm that falls silent or comes back, to a URL: in order, and at least once."""

import hashlib
import hmac
import json
import logging
import sqlite3
import urllib.request
from datetime import UTC, datetime
from typing import Any
from urllib.error import HTTPError

from byre.coordinator.hub import Hub
from byre.dashboard.settings import WebhookSettings
from byre.integrations.worker import Worker
from byre.store.store import Store, setting
from byre.system.files import read_text

_log = logging.getLogger(__name__)

_TIMEOUT_S = 10
_BATCH = 100
_REJECTIONS = (400, 413, 422)  # of the message itself, which trying for ever would not mend
_MOST_REJECTIONS = 5
_NEXT = f"""SELECT * FROM audit WHERE id > ?
    AND +kind IN ('alert', 'alert ended', 'not monitored', 'monitored')
    ORDER BY id LIMIT {_BATCH}"""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, which would pass for delivery."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Webhook(Worker):
    """The audit log is its queue, and the store keeps its place, so a restart loses nothing."""

    name = "The alert webhook"

    def __init__(self, hub: Hub, settings: WebhookSettings, store: Store) -> None:
        self._hub, self._url = hub, settings.url
        self._secret = settings.secret_file and read_text(hub.folder / settings.secret_file).strip()
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._rejections = 0
        if setting(store.db, "webhook_sent") is None:  # a new webhook is not sent the past
            store.set(
                "webhook_sent", store.db.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()[0]
            )
        self._sent: int = setting(store.db, "webhook_sent")

    def work(self) -> bool:
        with self._hub.view() as view:
            entries = view.db.execute(_NEXT, (self._sent,)).fetchall()
        before = self._sent
        try:
            for entry in entries:
                self._post(entry)
                self._sent, self._rejections = entry["id"], 0
        finally:
            if (sent := self._sent) != before:
                self._hub.act(lambda coordinator: coordinator.store.set("webhook_sent", sent))
        return bool(entries)

    def _post(self, entry: sqlite3.Row) -> None:
        body = json.dumps(message(entry)).encode()
        headers = {"Content-Type": "application/json", "User-Agent": "Byre", "Idempotency-Key": entry["hash"]}
        if self._secret:
            signature = hmac.new(self._secret.encode(), body, hashlib.sha256).hexdigest()
            headers["X-Byre-Signature"] = f"sha256={signature}"
        try:
            self._opener.open(urllib.request.Request(self._url, body, headers), timeout=_TIMEOUT_S).close()
        except HTTPError as error:
            error.close()
            self._rejections += error.code in _REJECTIONS
            if self._rejections < _MOST_REJECTIONS:
                raise
            _log.warning(
                "The webhook keeps rejecting entry %d of %r; it is passed over.",
                entry["number"],
                entry["farm"],
            )


def message(entry: sqlite3.Row) -> dict[str, Any]:
    facts = json.loads(entry["facts"])
    what = facts.get("text") or f"the {facts['kind']} alert is over"
    # `text` is what chat services show. They take <...> as a link or a mention.
    text = ": ".join(filter(None, (entry["farm"], facts.get("subject"), what)))
    return facts | {
        "id": entry["hash"],
        "event": entry["kind"],
        "farm": entry["farm"],
        "time": datetime.fromtimestamp(entry["time_ms"] // 1000, UTC).isoformat(),
        "text": text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
    }
