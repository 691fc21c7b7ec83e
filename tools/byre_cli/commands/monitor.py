"""Watch any MQTT broker: its load, topics, nodes and rounds, with Byre's frames decoded."""

import argparse
import contextlib
import json
import math
import os
import secrets
import sys
import time
from pathlib import Path
from typing import Any

from byre.errors import ByreError

_PASSWORD = "BYRE_MQTT_PASSWORD"
_UNATTENDED_S = 10
_REDRAW_S = 0.5


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, source = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    source.add_argument("site", nargs="?", type=Path, metavar="SITE", help="watch this site's broker")
    source.add_argument("--broker", metavar="URL", help="mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
    add("--user", help=f"log in as this user, with the password in {_PASSWORD}")
    add("--ca", type=Path, metavar="FILE", help="the authority of the broker's certificate")
    text = f"stop after this long (default: at Ctrl-C on a terminal, and otherwise {_UNATTENDED_S})"
    add("--seconds", type=_seconds, metavar="N", help=text)
    add("--json", action="store_true", help="print one JSON object at the end, in place of the live view")


def run(arguments: argparse.Namespace) -> None:
    from rich.console import Console, RenderableType
    from rich.live import Live

    from byre.monitor.screen import draw
    from byre.monitor.traffic import TOPICS, Traffic
    from byre.system.mqtt import Link

    address, options = _connection(arguments)
    live = sys.stdout.isatty() and not arguments.json
    console, traffic = Console(), Traffic()

    def screen() -> RenderableType:
        return draw(traffic, address, link.connected, console.width, console.height - 1 if live else 60)

    with contextlib.ExitStack() as stack:
        try:
            link = stack.enter_context(Link(topics=TOPICS, on_message=traffic.take, **options))
        except ByreError as error:
            if "subscription to $SYS" not in str(error):
                raise
            traffic = Traffic()  # many hosted brokers keep $SYS to themselves
            link = stack.enter_context(Link(topics=TOPICS[:1], on_message=traffic.take, **options))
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
