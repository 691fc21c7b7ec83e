"""A month's traffic of a 200-cow farm, counted at the TLS listener of a served site.

A flashed node runs on the emulated board while time leaps, with its pings and statuses at their true rate.
Its scores are synthetic, and chosen to be costly: 15-digit tags, and noise that uses all the node's credit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit

from byre.site.folder import Site, create_site
from byre.site.roster import Roster
from byre.store.scores import history
from byre.system.processes import end, free_port, spawn
from byre_emulation.fleet.site_nodes import LEAPING, Relay, flashed_board

_HEADER_BYTES = 2 * 40  # TCP and IPv4 for a packet, and for an acknowledgement of its own
_SCENARIO = """
async def scenario(station):
    import random
    node, client, scorer = station.node, station.link.client, station.node.scorer
    await until(lambda: station.clock.now_ms())
    take_over_time(station, station.clock.now_ms() - (DAYS + 1) * 86400000)
    tags = [b"%d\\0" % (826000123450000 + cow) for cow in range(200)]
    for place, tag in enumerate(tags):
        node.pipeline.herd.enter(place, tag)
    owed_s = 0
    for day in range(DAYS + 1):  # the first uses up the credit that a node starts with
        for tick in range(288):
            now_ms = leap(station, 300000)
            for tag in tags:
                scorer.at_risk = random.getrandbits(10) < 10
                scorer.probability = 30000 if scorer.at_risk else random.getrandbits(12)
                station.summaries.take(tag, now_ms)
                await until(lambda: not node.scores.batch)
            if tick % 3 == 0:  # far more alerts than a herd raises
                node.alerts.add(now_ms, tags[tick // 6], 8 + tick % 2, 0, 30000)
            owed_s += 300
            while owed_s >= station.remote.settings["keepalive_s"] // 2:
                owed_s -= station.remote.settings["keepalive_s"] // 2
                await client._done(client._send(0xC0, b"", -0xD0))
            node.wake.set()
            await until(lambda: not (station.summaries.busy or node.alerts.waiting or node.wake.is_set()))
        print("day", day, "over")
        await asyncio.sleep(1)
"""


def _wait(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 600
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the board or the site has stopped")
        time.sleep(0.05)


def _has_printed(console: Path, words: str) -> bool:
    if "crashed" in (printed := console.read_text()):
        raise RuntimeError(printed)
    return words in printed


def measure(folder: Path, days: int) -> dict[str, float]:
    site = create_site(folder / "site", "dairy-risk", port=free_port())
    Roster(site).add("hill", None, [], None)
    with (log := folder / "serve.log").open("wb") as out:
        command = [sys.executable, "-m", "byre_cli", "serve", str(site.folder)]
        server = spawn(command, stdout=out, stderr=subprocess.STDOUT)
    try:
        _wait(lambda: "broker: " in log.read_text())
        with Relay(site.settings.broker.port) as relay:
            settings: Any = tomlkit.parse(site.settings_file.read_text())
            settings["broker"]["port"] = relay.port
            site.settings_file.write_text(tomlkit.dumps(settings))
            board = flashed_board(
                Site(site.folder), "hill", folder / "board", f"DAYS = {days}\n{LEAPING}{_SCENARIO}"
            )
            board.heap_bytes, counts = 256 * 1024, []
            board.start()
            try:
                for day in (0, days):
                    _wait(partial(_has_printed, board.console_log, f"day {day} over"))
                    counts.append((relay.bytes, relay.pieces))
            finally:
                board.stop()
    finally:
        end(server, 20)
    sent, packets = ((after - before) * 31 / days for before, after in zip(*counts, strict=True))
    with closing(site.store()) as store:
        animals = [row[0] for row in store.db.execute("SELECT id FROM animals")]
        peaks = [
            peak for each in animals for peak in history(store.db, each, store.clock() - 3_600_000, days)
        ]
    return {
        "tls_mb_a_month": round(sent / 1e6, 2),
        "with_tcp_ip_mb_a_month": round((sent + packets * _HEADER_BYTES) / 1e6, 2),
        "animals": len(animals),
        "quarters_with_a_score": sum(peak is not None for peak in peaks) / len(peaks),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=1, help="to measure; the result is for 31")
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Path(scratch), parser.parse_args().days)))
