"""A served site with one farm's real gateway, both of which can be stopped, and a person at the dashboard."""

import asyncio
import csv
import json
import os
import shutil
import sqlite3
import threading
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

from byre.build import image
from byre.coordinator.events import LAST_MS
from byre.gateway import sheet
from byre.store.store import copy_database
from byre.windowed.gateway import running
from support import wait_until
from support.served import serving

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
FARM = "/farms/hill"
ZONE = ZoneInfo("Europe/Dublin")


def iso(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat()


def withhold(until_ms):
    moment = datetime.fromtimestamp(until_ms / 1000, ZONE)
    return f"Withhold until {moment:%a} {moment.day} {moment:%b %H:%M}"


def temperatures(cow, until_ms, count, level=38.6, step=5 * MINUTE):
    """Synthetic rows that end at `until_ms`. They vary a little, as a sensor that is not stuck does."""
    times = range(until_ms - (count - 1) * step, until_ms + 1, step)
    return [{"cow": cow, "time": at, "body_temp_c": round(level + at // step % 5 / 50, 2)} for at in times]


class Visited:
    """What a person sees and does on the farm's pages. A subclass has the node."""

    def __init__(self, compiled, broker, folder, **settings):
        self.compiled, self.broker, self.folder, self._settings = compiled, broker, folder, settings
        self.now = time.time_ns() // 10**6 // (5 * MINUTE) * 5 * MINUTE
        self._site = ExitStack()
        (folder / "site").mkdir()
        self.serve()

    def serve(self):
        self._site.close()
        self.site = self._site.enter_context(
            serving(self.compiled, self.broker, self.folder / "site", **self._settings)
        )
        self.person = self.site.visitor("op")

    def back_up(self):
        copy_database(self.folder / "site" / "site.db", self.folder / "backup.db")

    def restore(self):
        self._site.close()
        for path in (self.folder / "site").glob("site.db*"):
            path.unlink()
        shutil.copy(self.folder / "backup.db", self.folder / "site" / "site.db")
        self.serve()

    def record(self, cow, channel, value, time_ms=None, **more):
        time = iso(time_ms) if isinstance(time_ms, int) else time_ms or ""
        body = {"animal": cow, "channel": channel, "value": value, "time": time} | more
        return self.person.api(f"{FARM}/records", body)["id"]

    def has_reviewed(self):
        """Whether the node has said what is open since the site began to listen."""
        return self.site.coordinator.verdicts._missed_ms.get("n1") == LAST_MS

    def farm(self):
        return self.person.api(FARM)

    def page(self, path=""):
        return self.person.get(FARM + path).text

    def withheld(self):
        return {
            each["name"]: until for each in self.farm()["animals"] if (until := each["withhold_until_ms"])
        }

    def open_alerts(self, kinds=("limit", "sensor fault", "sensor stuck", "sensor silent")):
        """Other than withdrawals."""
        return sorted(
            (alert["animal"], alert["about"])
            for alert in self.farm()["current_alerts"]
            if alert["kind"] in kinds and not (alert["until_ms"] or alert["withhold_until_ms"])
        )

    def close(self):
        self._site.close()


class Dairy(Visited):
    """The gateway runs on a thread. It is stopped with no warning, so it saves nothing on its way out."""

    def __init__(self, compiled, broker, folder, monkeypatch, **settings):
        super().__init__(compiled, broker, folder, **settings)
        self.pc, self.said, self._thread = folder / "pc", [], None
        (self.pc / "exports").mkdir(parents=True)
        connection = {
            "node": "n1",
            "host": broker.host,
            "port": broker.port,
            "board": "cpython",
            "sources": [],
        }
        (self.pc / "settings.json").write_bytes(image.settings_file(compiled, connection))
        monkeypatch.chdir(self.pc)
        monkeypatch.setattr(running, "LOOK_S", 0.02)
        self.start()

    def start(self):
        async def run():
            self._task, self._loop = asyncio.current_task(), asyncio.get_running_loop()
            with suppress(asyncio.CancelledError):
                show = partial(sheet.write, self.pc, "hill")
                await running.run(self.compiled, "hill", self.pc, self.pc / "exports", self.said.append, show)

        self.said.clear()
        self._thread = threading.Thread(target=asyncio.run, args=(run(),))
        self._thread.start()
        self._wait(lambda: self.said)

    def stop(self):
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()
        self._thread = None

    def export(self, name, rows, wait=True):
        """Returns how many of the rows the gateway says were new."""
        draft, before = self.pc / "draft", len(self.said)
        with draft.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(
                row | {"time": iso(at) if isinstance(at := row["time"], int) else at} for row in rows
            )
        os.utime(draft, (time.time() - 10,) * 2)
        draft.replace(self.pc / "exports" / name)
        if not wait:
            return None
        lines = self._wait(lambda: [line for line in self.said[before:] if name in line])
        self.settle()
        return int(lines[0].split()[-3].replace(",", ""))

    def fact(self, key):
        with closing(sqlite3.connect(self.pc / "data" / "rows.db", timeout=60)) as db:
            row = db.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def has_lessons(self):
        """Whether any day that is old enough is yet to be offered to training."""
        with closing(sqlite3.connect(self.pc / "data" / "rows.db", timeout=60)) as db:
            query = "SELECT 1 FROM offered WHERE has_more AND day < ?"
            waiting = db.execute(query, (self.now // DAY - 2,)).fetchone()
        return waiting or (self.pc / "data" / "past").exists()

    def settle(self):
        """Until the gateway and the site have nothing more for each other."""

        def is_quiet():
            if self.site.rows("SELECT 1 FROM records WHERE NOT delivered"):
                return False
            waiting = [self.fact(key) for key in ("redo_ms", "unsent_ms")]
            return all(each is None or each > 1 << 60 for each in waiting) and not any(
                (self.pc / "data" / name).exists() for name in ("alerts", "later")
            )

        self._wait(self.has_reviewed)
        self._wait(is_quiet)
        self.site.send("n2", "status", b"{}")  # which follows the gateway's scores through the broker
        self._wait(lambda: not self.site.rows("SELECT 1 FROM nodes WHERE json_extract(status, '$.loading')"))

    def close(self):
        self.stop()
        super().close()

    def _wait(self, condition):
        found = wait_until(lambda: condition() or not self._thread.is_alive(), 240)
        assert self._thread.is_alive()
        return found
