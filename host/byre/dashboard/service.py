"""Run the dashboard, the integrations and the site's housekeeping beside a coordinator."""

import gc
import logging
import math
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from byre.coordinator.hub import Hub
from byre.coordinator.service import Coordinator
from byre.dashboard.accounts import Accounts
from byre.dashboard.app import make_app
from byre.dashboard.settings import DEFAULT_PORT, DashboardSettings
from byre.errors import ByreError
from byre.integrations.home_assistant import HomeAssistant
from byre.integrations.webhook import Webhook
from byre.integrations.worker import running
from byre.store import retention

_log = logging.getLogger(__name__)

_REVIEW_S = 5
_PRUNE_S = 3600


class _Server(wsgi.Server):  # type: ignore[misc]
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """A visitor's failed handshake is no news."""
        _log.log(level if level >= logging.ERROR else logging.DEBUG, "%s", msg, exc_info=traceback)


class Dashboard:
    def __init__(self, coordinator: Coordinator, hub: Hub, tls: BuiltinSSLAdapter | None) -> None:
        self.hub, self._coordinator, self._tls = hub, coordinator, tls
        self._review_at = self._prune_at = -math.inf

    @property
    def url(self) -> str:
        return self.hub.url

    def poll(self) -> None:
        """Call it after each of the coordinator's polls."""
        coordinator, now = self._coordinator, time.monotonic()
        if now >= self._review_at:
            self._review_at = now + _REVIEW_S
            coordinator.presence.review()
        if now >= self._prune_at and not retention.prune(coordinator.store):
            self._prune_at = now + _PRUNE_S
            self._reload_certificate()
        if coordinator.paused:  # nothing else then gives a pinned model to a node that was away
            coordinator.welcome()
        self.hub.poll()

    def first_account(self) -> Path | None:
        with closing(Accounts(self.hub.folder)) as accounts:
            return accounts.ensure_operator()

    def _reload_certificate(self) -> None:
        if tls := self._tls:
            try:
                tls.context = BuiltinSSLAdapter(tls.certificate, tls.private_key).context
            except OSError as error:
                _log.warning("Kept the dashboard's old certificate, as the new one won't load (%s).", error)


@contextmanager
def attach(
    coordinator: Coordinator, folder: Path, settings: DashboardSettings, host: str = ""
) -> Iterator[Dashboard]:
    """`host` is this machine's name, for the address that is shown when it listens on every interface."""
    hub = Hub(coordinator, folder, settings.zone)
    tls = _tls(folder, settings)
    coordinator.presence.review()  # before any message, so that the time for which it was stopped is logged
    coordinator.store.commit()
    server = _listen(
        make_app(hub, secure=bool(tls) or (settings.url or "").startswith("https:")), settings, tls
    )
    host = (host or "localhost") if settings.listen.is_unspecified else str(settings.listen)  # type: ignore[attr-defined]
    own_url = f"http{'s' if tls else ''}://{f'[{host}]' if ':' in host else host}:{server.bind_addr[1]}"
    hub.url = (settings.url or own_url).rstrip("/")
    with ExitStack() as stack:
        gc.freeze()  # or now and then a page would wait while the libraries' objects are searched for garbage
        stack.callback(gc.unfreeze)
        threading.Thread(target=server.serve, daemon=True).start()
        stack.callback(server.stop)
        with closing(Accounts(folder)) as accounts:
            accounts.note_address(hub.url)
        if settings.webhook:
            stack.enter_context(running(Webhook(hub, settings.webhook, coordinator.store)))
        else:  # a webhook that is added later starts from then
            coordinator.store.set("webhook_sent", None)
        if settings.home_assistant:
            stack.enter_context(running(HomeAssistant(hub, settings.home_assistant)))
        yield Dashboard(coordinator, hub, tls)


def _tls(folder: Path, settings: DashboardSettings) -> BuiltinSSLAdapter | None:
    if not (settings.certificate and settings.key):
        if settings.listen.is_loopback:  # type: ignore[attr-defined]
            return None
        raise ByreError(
            "Beyond loopback the dashboard needs TLS; give dashboard.certificate and dashboard.key."
        )
    try:
        return BuiltinSSLAdapter(str(folder / settings.certificate), str(folder / settings.key))
    except (OSError, ssl.SSLError) as error:
        raise ByreError(
            f"Cannot load the dashboard's certificate {folder / settings.certificate} and its key ({error}); "
            "give both as PEM files."
        ) from error


def _listen(app: Any, settings: DashboardSettings, tls: BuiltinSSLAdapter | None) -> _Server:
    for port in (DEFAULT_PORT, 0) if settings.port is None else (settings.port,):
        server = _Server((str(settings.listen), port), app, server_name="Byre", request_queue_size=128)
        server.ssl_adapter, server.shutdown_timeout, server.max_request_header_size = tls, 1, 65536
        try:
            server.prepare()
        except OSError:
            continue
        return server
    raise ByreError(
        f"The dashboard cannot listen on {settings.listen}, port {settings.port or DEFAULT_PORT}; "
        "stop the program that has the port, or change dashboard.listen or dashboard.port."
    )
