"""Post each alert, and each farm that falls silent or comes back, to a URL: in order, and at least once."""

import hashlib
import hmac
import html
import json
import logging
import urllib.request
from typing import Any
from urllib.error import HTTPError

from byre.coordinator.hub import Hub
from byre.integrations.site_events import SiteCourier
from byre.system.files import read_text
from byre.task.fields import Section, WebUrl

_log = logging.getLogger(__name__)

_TIMEOUT_S = 10
_REJECTIONS = (400, 413, 422)  # of the message itself, which trying for ever would not mend
_MOST_REJECTIONS = 5


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, which would pass for delivery."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Settings(Section):
    url: WebUrl
    secret_file: str | None = None

    def make(self, hub: Hub) -> SiteCourier:
        return Webhook(hub, self)


class Webhook(SiteCourier):
    def __init__(self, hub: Hub, settings: Settings) -> None:
        self._url = settings.url
        self._secret = settings.secret_file and read_text(hub.folder / settings.secret_file).strip()
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._rejections = 0

    def send(self, message: dict[str, Any]) -> None:
        # `text` is what chat services show. They take <...> as a link or a mention.
        body = json.dumps(message | {"text": html.escape(message["text"], quote=False)}).encode()
        headers = {"Content-Type": "application/json", "User-Agent": "Byre", "Idempotency-Key": message["id"]}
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
            _log.warning("The webhook keeps rejecting %r; it is passed over.", message["text"])
        self._rejections = 0
