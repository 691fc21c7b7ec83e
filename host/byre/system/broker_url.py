"""A broker's URL, as the arguments of a `Link`."""

import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from byre.errors import ByreError

_PORTS = {"mqtt": 1883, "mqtts": 8883}


def split_broker_url(url: str) -> tuple[str, int, bool]:
    """The host, the port, and whether it has TLS."""
    if "@" in url:  # it may hold a password, so the message does not repeat it
        raise ByreError("A broker's URL takes no user or password; give those apart.")
    try:
        parts = urlsplit(url if "://" in url else f"mqtt://{url}")
        if parts.scheme in _PORTS and parts.hostname and parts.port != 0:
            return parts.hostname, parts.port or _PORTS[parts.scheme], parts.scheme == "mqtts"
    except ValueError:
        pass
    raise ByreError(f"{url!r} is not a broker's URL; write mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS.")


def link_options(url: str, ca: Path | None) -> dict[str, Any]:
    """With no `ca`, TLS trusts this machine's own authorities."""
    host, port, tls = split_broker_url(url)
    if ca and not tls:
        raise ByreError(f"A certificate authority is given, but {url} has no TLS; write mqtts:// instead.")
    if tls and not ca:
        if not (system := ssl.get_default_verify_paths().cafile):
            raise ByreError("This machine has no list of certificate authorities; give the broker's own.")
        ca = Path(system)
    return {"host": host, "port": port, "ca": ca}
