"""The dashboard's web server."""

import gc
import logging
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from cheroot import wsgi
from cheroot.ssl.builtin import BuiltinSSLAdapter

from byre.coordinator.hub import Hub
from byre.dashboard.accounts import Accounts
from byre.dashboard.website import make_website
from byre.errors import ByreError
from byre.site.settings import DASHBOARD_PORT, DashboardSettings

_log = logging.getLogger(__name__)


class _Server(wsgi.Server):  # type: ignore[misc]
    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """A visitor's failed handshake is no news."""
        _log.log(level if level >= logging.ERROR else logging.DEBUG, "%s", msg, exc_info=traceback)


@contextmanager
def serving(hub: Hub, settings: DashboardSettings, host: str) -> Iterator[Callable[[], None]]:
    """Sets `hub.url`, and gives a function that reads the certificate again, for when it has been renewed.

    `host` is this machine's name, for the address that is shown when it listens on every interface.
    """
    tls = _tls(hub.folder, settings)
    website = make_website(hub, secure=bool(tls) or (settings.url or "").startswith("https:"))
    server = _listen(website, settings, tls)
    host = (host or "localhost") if settings.listen.is_unspecified else str(settings.listen)  # type: ignore[attr-defined]
    own_url = f"http{'s' if tls else ''}://{f'[{host}]' if ':' in host else host}:{server.bind_addr[1]}"
    hub.url = (settings.url or own_url).rstrip("/")
    with ExitStack() as stack:
        gc.freeze()  # or now and then a page would wait while the libraries' objects are searched for garbage
        stack.callback(gc.unfreeze)
        threading.Thread(target=server.serve, daemon=True).start()
        stack.callback(server.stop)
        with closing(Accounts(hub.folder)) as accounts:
            accounts.note_address(hub.url)
        yield lambda: _reload_certificate(tls)


def _reload_certificate(tls: BuiltinSSLAdapter | None) -> None:
    if tls:
        try:
            tls.context = BuiltinSSLAdapter(tls.certificate, tls.private_key).context
        except OSError as error:
            _log.warning("Kept the dashboard's old certificate, as the new one won't load (%s).", error)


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


def _listen(website: Any, settings: DashboardSettings, tls: BuiltinSSLAdapter | None) -> _Server:
    for port in (DASHBOARD_PORT, 0) if settings.port is None else (settings.port,):
        server = _Server((str(settings.listen), port), website, server_name="Byre", request_queue_size=128)
        server.ssl_adapter, server.shutdown_timeout, server.max_request_header_size = tls, 1, 65536
        try:
            server.prepare()
        except OSError:
            continue
        return server
    raise ByreError(
        f"The dashboard cannot listen on {settings.listen}, port {settings.port or DASHBOARD_PORT}; "
        "stop the program that has the port, or change dashboard.listen or dashboard.port."
    )
