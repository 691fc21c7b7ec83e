"""Flood a served site from one node, and time another farm's fevers until they are stored.

It runs `byre serve` on loopback, and prints one JSON object. The flood is written to the broker as fast as
the socket takes it, or at --rate messages a second, which can stay under the rate at which a topic is muted.
"""

import argparse
import json
import multiprocessing
import os
import socket
import sqlite3
import ssl
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from byre.coordinator.events import pack_subject
from byre.dashboard.accounts import Account, Accounts
from byre.site.folder import Site, create_site
from byre.site.roster import Roster
from byre.system.mqtt import Link
from byre.system.processes import end, free_port, spawn
from byre_node import frames
from byre_node.frames import SCORE_FORMAT
from byre_node.kernels.readings import BREACHED

ALERTS, NAMES, STATUSES = 740_000, 200_000, 50_000
_EVERY_S, _AFTER_S, _PATIENCE_S = 0.2, 5, 60
Messages = Iterator[tuple[str, bytes]]


def _fevers(site: Site, events: list[tuple[str, int]]) -> bytes:
    """Each event is a cow and a number; those with odd numbers are ends."""
    level, now_ms = int(site.compiled.channels["body_temp_c"].quantise(40.6)), int(1000 * time.time())
    fields = (
        (now_ms - ALERTS * (n > 0) + n, pack_subject(cow), BREACHED + n % 2, 0, level) for cow, n in events
    )
    body = b"".join(struct.pack(frames.EVENT_FORMAT, *each) for each in fields)
    return bytes(frames.encode(frames.ALERTS, site.compiled.id, body))


def alerts(site: Site) -> Messages:
    for first in range(0, ALERTS, 8):
        yield "alerts", _fevers(site, [(str(cow), 0) for cow in range(first, first + 8)])


def one_cow(site: Site) -> Messages:
    for first in range(2, ALERTS, 8):
        yield "alerts", _fevers(site, [("7", number) for number in range(first, first + 8)])


def names(site: Site) -> Messages:
    head, detail = struct.pack("<q", int(1000 * time.time())), bytes(site.compiled.detail_bytes)
    for first in range(0, NAMES, 20):
        tags = (b"%06d" % cow for cow in range(first, first + 20))
        body = b"".join(struct.pack(SCORE_FORMAT, 0, 0, 9, 6) + tag + detail for tag in tags)
        yield "scores", bytes(frames.encode(frames.SCORES, site.compiled.id, head + body))


def statuses(site: Site) -> Messages:
    for number in range(STATUSES):
        status = {"online": True, "task": site.compiled.id, "model": number, f"key{number}": "x" * 3000}
        yield "status", json.dumps(status).encode()


FLOODS: dict[str, Callable[[Site], Messages]] = {f.__name__: f for f in (alerts, one_cow, names, statuses)}


def _packet(kind: int, *texts: str, head: bytes = b"", tail: bytes = b"") -> bytes:
    """MQTT by hand, as a client library is too slow to be a flood."""
    body = head + b"".join(struct.pack(">H", len(text)) + text.encode() for text in texts) + tail
    size, length = len(body), bytearray()
    while size >> 7:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([kind, *length, size]) + body


def _flood(site: Site, kind: str, rate: float, seconds: float, ready: Any) -> None:
    packets = [_packet(0x30, f"byre/bad/{leaf}", tail=payload) for leaf, payload in FLOODS[kind](site)]
    login, context = Roster(site).find("bad").credentials(), ssl.create_default_context(cafile=site.trusted)
    with context.wrap_socket(
        socket.create_connection(site.settings.broker.local), server_hostname="localhost"
    ) as link:
        link.sendall(_packet(0x10, "bad", login["user"], login["password"], head=b"\0\4MQTT\4\xc2\0\0"))
        link.recv(4)
        ready.set()
        began = time.monotonic()
        for first in range(0, len(packets), 20):
            time.sleep(max(0, began + first / rate - time.monotonic()))
            link.sendall(b"".join(packets[first : first + 20]))
            if time.monotonic() > began + seconds:
                break
        link.sendall(b"\xe0\0")
        with suppress(OSError):
            link.recv(1)


def _time_fever(site: Site, link: Link, db: sqlite3.Connection, cow: str) -> float:
    began = time.monotonic()
    link.publish("byre/good/alerts", _fevers(site, [(cow, 0)]))
    while not db.execute("SELECT 1 FROM alerts WHERE farm = 'good' AND subject = ?", (cow,)).fetchone():
        if time.monotonic() - began > _PATIENCE_S:
            break
        time.sleep(0.01)
    return time.monotonic() - began


def _processor_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _open_pages(site: Site, url: str) -> dict[str, Any]:
    """The flooded farm's, as an operator sees them."""
    with closing(Accounts(site.folder)) as accounts:
        accounts.add(Account("bench", "operator", None))
        token, link = accounts.issue("bench", "api"), accounts.link("bench")
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    browser.open(link).read()
    found = {}
    for path in ("/farms/bad", "/api/v1/farms/bad"):
        began, headers = time.monotonic(), {"Authorization": f"Bearer {token}"} if "api" in path else {}
        size = len(browser.open(urllib.request.Request(url + path, headers=headers)).read())
        found[path] = {"kb": size // 1000, "s": round(time.monotonic() - began, 2)}
    return found


def measure(folder: Path, kind: str, rate: float, seconds: float) -> dict[str, Any]:
    site, log = create_site(folder / "site", "dairy-risk", port=free_port()), folder / "log"
    for farm in ("good", "bad"):
        Roster(site).add(farm, None, [], None)
    login = {key: Roster(site).find("good").credentials()[key] for key in ("user", "password")}
    with log.open("wb") as out:
        server = spawn(
            [sys.executable, "-m", "byre_cli", "serve", site.folder], stdout=out, stderr=subprocess.STDOUT
        )
    flooder = multiprocessing.Process(
        target=_flood, args=(site, kind, rate, seconds, ready := multiprocessing.Event())
    )
    try:
        while "backup: " not in log.read_text():
            if server.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.1)
        flooder.start()
        with (
            Link(*site.settings.broker.local, [], print, ca=site.trusted, **login) as link,
            closing(sqlite3.connect(site.database, timeout=30)) as db,
        ):
            ready.wait(_PATIENCE_S)
            waits: list[float] = []
            work: list[float] = []  # the server's processor time in each, which other load does not stretch
            until = time.monotonic() + _AFTER_S
            while time.monotonic() < until:
                busy_s = _processor_s(server.pid)
                waits.append(_time_fever(site, link, db, str(len(waits))))
                work.append(_processor_s(server.pid) - busy_s)
                time.sleep(_EVERY_S)
                until = time.monotonic() + _AFTER_S if flooder.is_alive() else until
            (trouble,) = db.execute("SELECT trouble FROM nodes WHERE name = 'bad'").fetchone()
        pages = _open_pages(site, (site.secrets / "dashboard.url").read_text().strip())
        peak_kib = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    finally:
        if flooder.is_alive():
            flooder.kill()
        end(server, grace_s=20)
    return {
        "fevers": len(waits),
        "median_s": round(statistics.median(waits), 3),
        "worst_s": round(max(waits), 3),
        "worst_processor_s": round(max(work), 2),
        "server_peak_mb": round(peak_kib * 1024 / 1e6),
        "database_mb": round(site.database.stat().st_size / 1e6, 1),
        "shown_as": trouble,
        "pages": pages,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flood", action="append", choices=FLOODS, help="default: each in turn")
    parser.add_argument("--rate", type=float, default=float("inf"), help="messages a second")
    parser.add_argument("--seconds", type=float, default=30, help="the longest that a flood lasts")
    arguments, results = parser.parse_args(), {}
    for kind in arguments.flood or FLOODS:
        with tempfile.TemporaryDirectory(prefix="byre-bench-") as folder:
            results[kind] = measure(Path(folder), kind, arguments.rate, arguments.seconds)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
