"""On a large synthetic site, time each page, an upload of records, the morning lists and incoming scores."""

import argparse
import io
import json
import re
import statistics
import struct
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from byre.coordinator import alerts
from byre.coordinator.events import Event
from byre.coordinator.hub import View
from byre.coordinator.phases import NEWCOMER, Fit, Outcome, Standing
from byre.coordinator.service import Coordinator
from byre.coordinator.verdicts import Verdicts
from byre.dashboard.accounts import Account, Accounts
from byre.integrations import wording
from byre.service.attachments import attach
from byre.site.settings import DashboardSettings
from byre.status import morning
from byre.store.scores import SLOTS
from byre.store.store import Store, now_ms
from byre.system import topics
from byre.system.broker import LocalBroker
from byre.system.mqtt import Link
from byre.task import compile_task, load_task
from byre.task.fields import DAY_MS
from byre.windowed import Compiled
from byre_node import frames
from byre_node.frames import SCORE_FORMAT

DAYS, ROUNDS, OPEN_ALERTS, ALERTS_A_DAY, SCORES_A_FRAME, VISITS = 30, 30, 20, 40, 10, 9
FARM = "/farms/farm-0"
PAGES = ("/", f"{FARM}?days=30", f"{FARM}/animals/1?days=30", f"{FARM}/records", "/learning", f"{FARM}/audit")


def fill(compiled: Compiled, store: Store, farms: int, cows: int) -> None:
    """Every farm has its scores and open alerts. The one whose pages are timed has its past alerts too."""
    db, rng, now = store.db, np.random.default_rng(0), now_ms()
    status = json.dumps(
        {"online": True, "task": compiled.id, "ready": True, "model": 1, "spent": compiled.budget}
    )
    detail, names = bytes([0, 1] + [140] * len(compiled.modalities)), [f"farm-{n}" for n in range(farms)]
    verdicts = Verdicts(compiled, store, print)
    for farm in names:
        store.add_node(farm, farm)
        insert = (
            "INSERT INTO animals (farm, subject, node, time_ms, class, score, drivers) VALUES (?,?,?,?,0,?,?)"
        )
        db.executemany(insert, ((farm, str(cow), farm, now, rng.random(), detail) for cow in range(cows)))
        for number in range(OPEN_ALERTS):
            event = Event(now - number, str(number % cows), "limit", False, "body_temp_c", 40)
            verdicts.take(farm, farm, event)
    db.execute("UPDATE nodes SET status = ?, heard_ms = ?2, read_ms = ?2", (status, now))
    for number in range(DAYS * ALERTS_A_DAY):
        start_ms = now - DAYS * DAY_MS + number * DAY_MS // ALERTS_A_DAY
        for ended in (False, True):
            event = Event(start_ms + ended, str(number % cows), "risk", ended, "", 0.9)
            verdicts.take(names[0], names[0], event)
    while db.execute("SELECT 1 FROM unsettled").fetchone():
        alerts.settle(compiled, store)
    for day in range(now // DAY_MS - DAYS, now // DAY_MS + 1):
        db.execute(f"INSERT INTO animal_days SELECT ?, id, randomblob({SLOTS}) FROM animals", (day,))
        db.execute(f"INSERT INTO farm_days SELECT ?, farm, randomblob({SLOTS}) FROM nodes", (day,))
        store.commit()
    add_training(compiled, store, names, rng)
    store.commit()


def add_training(compiled: Compiled, store: Store, names: list[str], rng: np.random.Generator) -> None:
    campaign = store.begin_campaign(compiled.id, {"nodes": names, "train": True})
    for round_ in range(1, ROUNDS + 1):
        store.open_phase(campaign, round_ << 8, "gradient", 0)
        store.close_phase(round_ << 8, {"error": 0.3 / round_, "spent": 90_000 * round_}, [])
        store.db.execute(
            "INSERT INTO exchanges SELECT ?, name, NULL, 'ok', 200, 400 FROM nodes", (round_ << 8,)
        )
    fit = Fit(cases=50, auc=0.9, error=0.05)
    outcome = Outcome(
        nodes={
            name: Standing(cluster=n % 5, position=rng.random(2).tolist(), fit=fit)
            for n, name in enumerate(names)
        },
        memory={"offsets": {name: rng.random(len(compiled.features)).tolist() for name in names}},
        models={0: [128] * compiled.parameters},
        holdings={name: (0, rng.bytes(2 * compiled.node.scaling).hex()) for name in [*names, NEWCOMER]},
    )
    store.end_campaign(campaign, outcome)


def year_of_records(cows: int) -> bytes:
    """For each cow and month, a milk test and a condition score. Each also has one treated case."""
    lines = ["cow,time,somatic_cells,milk_yield_l,body_condition,diagnosis,treatment"]
    for cow in range(cows):
        days = [date.today() - timedelta(30 * month + 1) for month in range(12)]
        lines += [f"{cow},{day} 06:00,{100 + cow % 90},{25 + cow % 9},3,," for day in days]
        lines.append(f"{cow},{date.today() - timedelta(1 + cow % 360)} 09:00,,,,1,penicillin")
    return "\n".join(lines).encode()


def time_upload(opener: urllib.request.OpenerDirector, url: str, content: bytes) -> float:
    with opener.open(f"{url}{FARM}/records") as response:
        token = re.findall(r'name="csrf_token" value="([^"]+)"', response.read().decode())[0]
    boundary, body = encode_multipart(
        {"csrf_token": token, "file": FileStorage(io.BytesIO(content), "year.csv")}
    )
    kind, began = f"multipart/form-data; boundary={boundary}", time.perf_counter()
    with opener.open(
        urllib.request.Request(f"{url}{FARM}/records/file", body, {"Content-Type": kind})
    ) as response:
        assert b"records taken from the file" in response.read()
    return round(time.perf_counter() - began, 2)


def time_lists(compiled: Compiled, store: Store, farms: int) -> float:
    """Every farm's morning message, as a channel would be sent it."""
    view, began = View(store.db, compiled, now_ms(), ""), time.perf_counter()
    for farm in range(farms):
        wording.of_list(morning.of_farm(view, f"farm-{farm}"), "")
    return round(time.perf_counter() - began, 2)


def time_pages(url: str, link: str, cows: int) -> dict[str, Any]:
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    opener.open(link).close()
    figures: dict[str, Any] = {"upload_s": time_upload(opener, url, year_of_records(cows))}
    audits = [f"{FARM}/audit?from={date.today() - timedelta(days)}" for days in (DAYS, 365)]
    for page in (*PAGES, *audits, "/api/v1/farms", "/metrics"):
        times_ms, cpu_s = [], time.process_time()
        for _ in range(VISITS):
            began = time.perf_counter()
            with opener.open(url + page) as response:
                response.read()
            times_ms.append(1000 * (time.perf_counter() - began))
        figures[page] = {"median_ms": round(statistics.median(times_ms)), "worst_ms": round(max(times_ms))}
        figures[page]["cpu_ms"] = round(1000 * (time.process_time() - cpu_s) / VISITS)
    return figures


def scores_a_second(coordinator: Coordinator, sender: Link, farms: int, cows: int) -> int:
    """One score for every cow of up to 200 farms, from being published to being committed."""
    compiled, time_ms, farms = coordinator.compiled, now_ms(), min(farms, 200)
    detail, began = bytes([0, 1] + [140] * (compiled.detail_bytes - 2)), time.perf_counter()
    for first in range(0, cows, SCORES_A_FRAME):
        tags = [str(cow).encode() for cow in range(first, min(cows, first + SCORES_A_FRAME))]
        body = b"".join(struct.pack(SCORE_FORMAT, 0, 0, 900, len(tag)) + tag + detail for tag in tags)
        frame = bytes(frames.encode(frames.SCORES, compiled.id, struct.pack("<q", time_ms) + body))
        for farm in range(farms):
            sender.publish(topics.of_node(f"farm-{farm}", "scores"), frame, qos=0)
    count = "SELECT count(*) FROM animals WHERE id <= ? AND time_ms = ?"
    while coordinator.store.db.execute(count, (farms * cows, time_ms)).fetchone()[0] < farms * cows:
        coordinator.poll()
    return round(farms * cows / (time.perf_counter() - began))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--farms", type=int, default=1000)
    parser.add_argument("--cows", type=int, default=200)
    arguments, compiled = parser.parse_args(), compile_task(load_task("dairy-risk"))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="byre-bench-")))
        broker = stack.enter_context(LocalBroker(folder / "broker"))
        store = stack.enter_context(closing(Store(folder / "site.db")))
        fill(compiled, store, arguments.farms, arguments.cows)
        coordinator = Coordinator(compiled, store, broker.host, broker.port)
        dashboard = stack.enter_context(attach(coordinator, folder, DashboardSettings(port=0)))
        stack.enter_context(coordinator)
        accounts = stack.enter_context(closing(Accounts(folder)))
        accounts.add(Account("bench", "operator", None))
        pages = stack.enter_context(ThreadPoolExecutor()).submit(
            time_pages, dashboard.url, accounts.link("bench"), arguments.cows
        )
        while not pages.done():
            coordinator.poll()
            dashboard.poll()
        sender = stack.enter_context(Link(broker.host, broker.port, [], print))
        figures = {
            "pages": pages.result(),
            "lists_s": time_lists(compiled, store, arguments.farms),
            "scores_a_second": scores_a_second(coordinator, sender, arguments.farms, arguments.cows),
            "database_mb": round((folder / "site.db").stat().st_size / 1e6),
        }
    print(json.dumps(vars(arguments) | figures, indent=1))


if __name__ == "__main__":
    main()
