"""Look for what would stop a site or a flashing, and say how to mend it."""

import json
import os
import socket
import sqlite3
import ssl
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from byre.build.compile import compile_module
from byre.coordinator import presence
from byre.errors import ByreError
from byre.flashing import ports
from byre.flashing.plan import NodeImage
from byre.integrations.channel_book import ChannelBook
from byre.site.authority import read_certificate
from byre.site.folder import DOCTOR, Site
from byre.site.pause import is_served, paused
from byre.site.recovery import daily_backups
from byre.site.roster import PASSWORD_LIFE_S, Roster
from byre.site.settings import is_loopback
from byre.store.clock import CLOCK_ADVICE
from byre.store.damage import absence, damage
from byre.store.store import now_ms
from byre.system import programs
from byre.system.mqtt import Link
from byre.updates.orders import obstacle, statuses
from byre.updates.progress import outcome
from byre.updates.queue import FAILED, OrderQueue
from byre_node.station.clock import EARLIEST_MS

_TIMEOUT_S = 5


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "FAILED"]
    text: str


Findings = Iterator[Finding]


def examine(folder: Path | None) -> Iterator[tuple[str, Finding]]:
    """Each check's name and what it found. One that fails does not stop the rest."""
    site = None
    if folder:
        try:
            site = Site(folder)
        except ByreError as error:
            yield "settings", Finding("FAILED", str(error))
    checks: dict[str, Callable[[], Findings]] = {
        "tools": lambda: _tools(site),
        "serial": _serial,
        "clock": lambda: _clock(site),
    }
    if site:
        checks |= {
            "databases": lambda: _databases(site),
            "backups": lambda: _backups(site),
            "nodes": lambda: _nodes(site),
            "channels": lambda: _channels(site),
            "secrets": lambda: _secrets(site),
            "certificates": lambda: _certificates(site),
            "renewals": lambda: _renewals(site),
            "broker": lambda: _broker(site),
        }
    for name, check in checks.items():
        try:
            yield from ((name, finding) for finding in check())
        except ByreError as error:
            yield name, Finding("FAILED", str(error))
        except sqlite3.DatabaseError as error:
            yield name, Finding("FAILED", f"A database can't be read ({error}); mend that first.")
        except OSError as error:
            yield name, Finding("FAILED", f"{error}; restore the file or its permissions.")


def trust_clock(site: Site) -> None:
    """The operator vouches for this machine's clock."""
    with paused(site.folder), closing(site.store()) as store, store.db:
        site.clock(store).keep(believe=True)


def _tools(site: Site | None) -> Findings:
    compile_module("probe.py", b"", "rv32imc")
    yield Finding(
        "ok",
        f"Python {sys.version.split()[0]}, esptool {version('esptool')}, mpy-cross {version('mpy-cross')}",
    )
    if not (site and site.settings.broker.url):
        yield Finding("ok", f"Mosquitto at {programs.find('mosquitto').path}")


def _serial() -> Findings:
    if not (found := ports.board_ports()):
        yield Finding("warning", "No board is plugged in. To flash one, use a USB cable that carries data.")
    for port in found:
        problem = ports.obstacle(port)
        yield Finding("FAILED", problem + ".") if problem else Finding("ok", f"{port} is free to use")


def _clock(site: Site | None) -> Findings:
    now = datetime.now(UTC)
    shown, mend = f"{now:%Y-%m-%d %H:%M} UTC", "run `sudo timedatectl set-ntp true`"
    if now.timestamp() * 1000 < EARLIEST_MS:
        yield Finding("FAILED", f"It says {shown}, which is in the past; {mend}.")
        return
    if site and not damage(site.database, thorough=False):
        with closing(site.store()) as store:
            clock = site.clock(store)
            if clock.doubt:
                yield Finding("FAILED" if clock.jump_ms < 0 else "warning", f"{clock.doubt} {CLOCK_ADVICE}")
                return
    try:
        command = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
        synchronised = subprocess.run(
            command, capture_output=True, text=True, timeout=_TIMEOUT_S
        ).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        synchronised = ""
    if synchronised == "no":
        yield Finding("warning", f"{shown}, and not synchronised. Nodes take their time from here; {mend}.")
    else:
        yield Finding("ok", f"{shown}, " + ("synchronised" if synchronised else "which nodes will copy"))


def _nodes(site: Site) -> Findings:
    names = [name for name, each in Roster(site).everyone().items() if each.password]
    yield Finding("ok", f"{len(names)} enrolled, for the task {site.compiled.task.name}")
    for name in names:
        try:
            NodeImage(site, name)
        except ByreError as error:
            yield Finding("FAILED", str(error))
    if not absence(site.database):
        with closing(site.store()) as store:
            for name, row in store.nodes().items():
                code, _ = presence.trouble(site.compiled, row, json.loads(row["status"]), store.clock())
                if code in presence.COMPLAINTS:
                    yield Finding("warning", "{} {}. {}".format(name, *presence.COMPLAINTS[code]))


def _channels(site: Site) -> Findings:
    with closing(ChannelBook(site.folder)) as book:
        channels = book.all()
    zone = site.settings.dashboard.zone
    for channel in (failing := [each for each in channels if each.failing_ms]):
        mend = "check its server, or replace it with `byre notify`" if channel.farm else "check its server"
        yield Finding("FAILED", f"{channel.trouble(zone, now_ms())}; {mend}.")
    if not failing:
        yield Finding("ok", f"{sum(each.is_on for each in channels)} switched on, and none is failing")


def _databases(site: Site) -> Findings:
    found = [Finding("FAILED", f"{each}; {site.way_back()}.") for each in site.damage()]
    yield from found or [Finding("ok", "none is damaged")]


def _backups(site: Site) -> Findings:
    kept = daily_backups(site.backups)
    if not site.settings.backups.keep:
        yield Finding("warning", "Daily backups are off; run `byre backup` yourself, or set backups.keep.")
    elif not kept:
        yield Finding("warning", "There is no daily backup yet; `byre serve` makes one when it starts.")
    elif datetime.now(UTC).timestamp() - kept[-1].stat().st_mtime > 2 * 86400:
        yield Finding(
            "warning", f"The latest is {kept[-1]}; start `byre serve`, or see why it made no other."
        )
    else:
        yield Finding("ok", f"{len(kept)} kept; the latest is {kept[-1]}")


def _secrets(site: Site) -> Findings:
    paths = [site.secrets, *sorted(site.secrets.rglob("*")), *site.broker_folder.glob("passwords")]
    exposed = [path for path in paths if os.stat(path).st_mode & (stat.S_IRWXG | stat.S_IRWXO)]
    if exposed:
        yield Finding("FAILED", f"Others can read {exposed[0]}; run `chmod -R go= '{site.folder}'`.")
    else:
        yield Finding("ok", "only their owner can read them")


def _certificates(site: Site) -> Findings:
    renews = "`byre serve` renews it, so run that"
    mend = "put the next one in that file beside it, and `byre serve` sends it to the nodes"
    watched = [(site.trusted, 365, mend) if site.settings.broker.ca else (site.trusted, 4 * 365, renews)]
    if not site.settings.broker.ca and site.authority.broker_certificate.exists():  # or `serve` makes it
        watched.append((site.authority.broker_certificate, 170, renews))
    now = datetime.now(UTC)
    for path, days, mend in watched:
        ends = read_certificate(path).not_valid_after_utc
        if ends > now + timedelta(days=days):
            yield Finding("ok", f"{path.name} is good until {ends:%Y-%m-%d}")
        else:
            yield Finding("warning" if ends > now else "FAILED", f"{path} ends on {ends:%Y-%m-%d}; {mend}.")


def _renewals(site: Site) -> Findings:
    roster, now_s, behind = Roster(site), datetime.now(UTC).timestamp(), []
    with closing(OrderQueue(site)) as queue:
        updates = queue.updates()
    for node, status in statuses(site).items():
        if obstacle(status):
            continue
        if not status.get("signer"):
            behind.append(f"{node} would take new code from whoever holds this server; run `byre update`.")
        if status.get("authority") != roster.trust()["authority"]:
            behind.append(
                f"{node} lacks the newest certificate authority; it gets it when it is next online."
            )
        if now_s - roster.read(node).issued_s > PASSWORD_LIFE_S + 7 * 86400:
            behind.append(f"The password of {node} is over a year old; it is renewed when it is next online.")
        if node in updates and updates[node]["state"] in FAILED:
            behind.append(
                f"The last update of {node} was {outcome(updates[node])}; mend it and send it again."
            )
    yield from [Finding("warning", text) for text in behind] or [Finding("ok", "no node is behind")]


def _broker(site: Site) -> Findings:
    broker = site.settings.broker
    if is_loopback(broker.public[0]):
        yield Finding(
            "warning", f"No real board can reach loopback; set broker.address in {site.settings_file}."
        )
    if not (broker.url or is_served(site)):
        try:
            socket.create_server(broker.local).close()
        except OSError as error:
            raise ByreError(
                f"Port {broker.port} can't be used ({error.strerror}); change broker.port."
            ) from error
        yield Finding(
            "warning", f"It is not running; start it with `byre serve {site.settings_file.parent}`."
        )
        return
    with Link(*broker.local, [], print, timeout_s=_TIMEOUT_S, **site.login(DOCTOR)):
        yield Finding("ok", "it takes a login over TLS")
    try:
        with Link(*broker.local, [], print, ca=site.trusted, timeout_s=_TIMEOUT_S):
            yield Finding("FAILED", "It lets anyone in; set `allow_anonymous false` in its configuration.")
    except ByreError:
        yield Finding("ok", "it refuses anonymous clients")
    yield _as_a_node(site)


def _as_a_node(site: Site) -> Finding:
    tls, url = Roster(site).tls(), site.settings.broker.public_url
    context = ssl.create_default_context(cadata=tls["ca"])
    try:
        with socket.create_connection(site.settings.broker.public, _TIMEOUT_S) as plain:
            context.wrap_socket(plain, server_hostname=tls["name"]).close()
    except ssl.SSLError as error:
        return Finding(
            "FAILED", f"Nodes would refuse the certificate at {url} ({error}); check what answers there."
        )
    except OSError as error:
        return Finding("warning", f"{url} does not answer from here ({error}); check DNS and the firewall.")
    return Finding("ok", f"{url} has the certificate that nodes expect")
