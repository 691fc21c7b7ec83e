"""Watch any MQTT broker: its load, topics, nodes and rounds, with Byre's frames decoded."""

import argparse
import contextlib
import json
import math
import os
import re
import secrets
import sys
import time
from pathlib import Path
from typing import Any

_PASSWORD = "BYRE_MQTT_PASSWORD"
_UNATTENDED_S = 10
_REDRAW_S = 0.5
_FILTER = re.compile(r"((\+|[^/+#]*)/)*(\+|#|[^/+#]*)")


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def _filter(text: str) -> str:
    if text.isprintable() and 0 < len(text) < 10_000 and _FILTER.fullmatch(text):
        return text
    raise argparse.ArgumentTypeError(
        f"{text!r} is no topic filter: + stands for one level, and a last # for the rest"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, source = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    source.add_argument("site", nargs="?", type=Path, metavar="SITE", help="watch this site's broker")
    source.add_argument("--broker", metavar="URL", help="mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
    add("--user", help=f"log in as this user, with the password in {_PASSWORD}")
    add("--ca", type=Path, metavar="FILE", help="the authority of the broker's certificate")
    text = "watch only these topics, such as 'byre/#'; give it once for each filter (default: all)"
    add("--topic", type=_filter, action="append", default=[], metavar="FILTER", help=text)
    text = f"stop after this long (default: at Ctrl-C on a terminal, and otherwise {_UNATTENDED_S})"
    add("--seconds", type=_seconds, metavar="N", help=text)
    add("--json", action="store_true", help="print one JSON object at the end, in place of the live view")


def run(arguments: argparse.Namespace) -> None:
    from rich.console import Console, RenderableType
    from rich.live import Live

    from byre.monitor.listening import listening
    from byre.monitor.screen import draw

    address, options = _connection(arguments)
    live = sys.stdout.isatty() and not arguments.json
    console = Console()

    def screen() -> RenderableType:
        return draw(traffic, address, link.connected, console.width, console.height - 1 if live else 60)

    with listening(arguments.topic, options) as (link, traffic):
        end = time.monotonic() + (arguments.seconds or (math.inf if live else _UNATTENDED_S))
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as inner:
            view = (
                inner.enter_context(Live(console=console, screen=True, auto_refresh=False)) if live else None
            )
            while (left_s := end - time.monotonic()) > 0:
                if view:
                    view.update(screen(), refresh=True)
                time.sleep(min(_REDRAW_S, left_s))
        if arguments.json:
            print(json.dumps(traffic.snapshot() | {"connected": link.connected}))
        else:
            console.print(screen())


def _connection(arguments: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    common = {"client_id": f"byre-monitor-{secrets.token_hex(4)}", "timeout_s": 10}
    if arguments.site:
        from byre.site.folder import MONITOR, Site

        site = Site(arguments.site)
        host, port = site.settings.broker.local
        return site.settings.broker.public_url, {"host": host, "port": port} | site.login(MONITOR) | common
    from byre.system.broker_url import link_options

    login = {"user": arguments.user, "password": os.environ.get(_PASSWORD)}
    return arguments.broker, link_options(arguments.broker, arguments.ca) | login | common
