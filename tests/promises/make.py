"""Make the archives in first_release/. Only the first release can run this: see the README beside it."""

import json
import os
import shutil
import struct
import sys
import tarfile
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
import time_machine
from byre.readings import frame_readings
from byre_emulation.field import flashed_board
from spectra_rig import as_table

from byre import image
from byre.coordinator.events import pack_subject
from byre.dashboard.accounts import Account, Accounts
from byre.flashing.chips import CHIPS
from byre.flashing.plan import NodeImage
from byre.site import authority
from byre.site.folder import Site
from byre.task import compile_task, load_task
from byre_emulation.boards.unix import UnixBoard
from byre_emulation.simulator import Fever, Outbreak, simulate
from byre_emulation.spectra.synthetic import synthetic_spectra
from byre_node import frames
from promises import looking
from promises.looking import LAST_READING_S, STORED, command, running, served
from support import run_on, wait_until

LAST = pd.Timestamp(LAST_READING_S, unit="s")
OFFLINE, LIVE = LAST - pd.Timedelta("1h"), LAST - pd.Timedelta("6h")
# The board has no UART, so its readings come from a file.
TAKE = """\
import os, struct
from array import array
def readings(node):
    size = 24 + 2 * (node.task.animal_channels + node.task.barn_channels)
    with open("feed", "rb") as file:
        while row := file.read(size):
            node.pipeline.take(row[8:24], struct.unpack_from("<q", row)[0], array("H", row[24:]))
            yield
    os.remove("feed")
"""
IN_BULK = f"""{TAKE}
from byre_node import start
node = start.load("a")[0]
for _ in readings(node):
    pass
node.pipeline.save()
"""
ON_THE_BOARD = f"""{TAKE}
import asyncio
async def scenario(station):
    if "feed" in os.listdir():
        await asyncio.sleep(2)
        for _ in readings(station.node):
            await asyncio.sleep(0)
            while station.digest.busy and station.link.client.connected:
                await asyncio.sleep_ms(2)
        await asyncio.sleep(3)
        station.save()
        print("fed")
"""


def simulated():
    scripts = [Outbreak(farm, at) for farm in ("farm-01", "farm-02") for at in (2.5, 6)]
    scripts += [Fever("farm-01", "1003", at=15.9), Fever("farm-01", "1017", at=16.21, rise_c=3)]
    rows = simulate(farms=2, cows=30, days=17, seed=1, faults=False, scripts=scripts).readings
    rows["time"] = pd.to_datetime(rows["time"]).dt.tz_localize(None)
    return rows[rows.time <= LAST]


def feed(site, rows):
    readings = frame_readings(Site(site).compiled, rows.reset_index(drop=True), "feed")
    columns = zip(readings.times_ms, readings.subjects, readings.values, strict=True)
    return {"feed": b"".join(struct.pack("<q", t) + pack_subject(s) + v.tobytes() for t, s, v in columns)}


def feed_board(board, files):
    board.write_files(files)
    seen = board.console_log.read_text().count("fed") if board.console_log.exists() else 0
    board.start()
    wait_until(lambda: board.console_log.read_text().count("fed") > seen, 300)


def export(rows, path):
    columns = ["cow", "time", "body_temp_c", "activity_g", "milk_ph", "diagnosis"]
    rows[columns].to_csv(path, index=False, float_format="%.2f", date_format="%Y-%m-%d %H:%M")
    os.utime(path, (time.time() - 60,) * 2)


def enter_records(site):
    def record(cow, channel, value, hours_ago, farm="hill", **more):
        when = datetime.fromtimestamp(LAST_READING_S, UTC) - timedelta(hours=hours_ago)
        body = {"animal": cow, "channel": channel, "value": value, "time": when.isoformat()}
        return site.api(f"/farms/{farm}/records", **body, **more)["id"]

    record("1003", "diagnosis", 1, 3, note="left hind quarter")
    record("1003", "withdrawal_h", "penicillin", 3)
    wrong = record("1005", "withdrawal_h", "pirlimycin", 30)
    record("1005", "withdrawal_h", "ceftiofur", 30, corrects=wrong, note="the wrong bottle was noted")
    record("1007", "calving", 1, 20)
    record("1009", "sale", 1, 2)
    record("1011", "somatic_cells", 180, 4)
    record("2003", "withdrawal_h", "cephapirin", 5, farm="vale")
    for farm in ("hill", "vale"):
        wait_until(lambda farm=farm: not site.api(f"/farms/{farm}")["undelivered"])


def make_site(work, rows):
    site, gateway, flash = work / "site", work / "gateway", work / "flash"
    authority._AUTHORITY_LIFE = authority._BROKER_LIFE = timedelta(days=365 * 500)
    command("init", site)
    with (site / "byre.toml").open("a") as settings:  # [dashboard] is its last section
        settings.write('port = 0\ntimezone = "UTC"\n')
    Site(site).authority.certify_broker("127.0.0.1")
    command("enroll", site, "vale", "--gateway", gateway)
    command("accounts", "add", site, "herd-software", "--role", "operator")
    (STORED / "token.txt").write_text(command("accounts", "token", site, "herd-software"))
    hill = rows[rows.farm == "farm-01"]
    vale = rows[rows.cow.astype(str).isin(["2001", "2002", "2003"])]
    export(vale[vale.time.between("2026-03-06", "2026-03-09")], gateway / "exports" / "march.csv")
    with running("gateway", gateway, ready="new readings") as taken:
        with served(site) as first:  # which closes the gateway's first block of history
            wait_until(lambda: "training: finished" in first.printed(), 300)
        export(vale[vale.time.between(LIVE - pd.Timedelta("2h"), LIVE)], gateway / "exports" / "night.csv")
        wait_until(lambda: "night.csv" in taken())
        os.environ["BYRE_WIFI_PASSWORD"] = looking.PASSWORD
        command("enroll", site, "hill", "--wifi", "barn")
        node, bulk = NodeImage(Site(site), "hill"), UnixBoard(work / "bulk", heap_bytes=1 << 22)
        files = image.node_files(node.compiled, bulk.arch, node.settings | {"board": "unix"})
        files = {name: files[name] for name in ("a/task.json", "settings.json")}
        run_on(bulk, IN_BULK, files | feed(site, hill[hill.time <= LIVE]), 600)
        board = flashed_board(Site(site), "hill", work / "board", ON_THE_BOARD)
        board.write_files({name: data for name, data in bulk.read_files().items() if name[:5] == "data/"})
        board.start()
        with served(site, "--train-now") as live:
            wait_until(lambda: "training: finished" in live.printed(), 600)
            assert "waits" not in live.printed(), live.printed()
            board.stop()
            export(vale[vale.time > LIVE], gateway / "exports" / "latest.csv")
            feed_board(board, feed(site, hill[(hill.time > LIVE) & (hill.time <= OFFLINE)]))
            wait_until(lambda: "latest.csv" in taken(), 300)
            enter_records(live)
            fever = next(alert for alert in live.alerts("hill") if alert["animal"] == "1003")
            live.api(f"/farms/hill/alerts/{fever['id']}", note="the vet is coming")
            command("enroll", site, "dale")
            board.stop()
    feed_board(board, feed(site, hill[hill.time > OFFLINE]))
    board.stop()
    plain = node.files(CHIPS["esp32c3"])
    for name, content in (
        board.read_files() | {name: plain[name] for name in files | {"main.py": 0}}
    ).items():
        (flash / name).parent.mkdir(parents=True, exist_ok=True)
        (flash / name).write_bytes(content)
    accounts = Accounts(site)
    for account in (Account("ann", "farm", "hill"), Account("ivor", "inspector", None)):
        accounts.add(account, looking.PASSWORD)
    accounts.close()
    command("backup", site, STORED / "backup.zip")
    (STORED / "hill-log.jsonl").write_text(command("audit", "export", site, "--farm", "hill"))
    (STORED / "hill-checkpoint.json").write_text(command("audit", "checkpoint", site, "--farm", "hill"))
    return site, gateway, flash


def make_run(work, rows):
    (run := work / "run").mkdir()
    rows = rows[(rows.time < "2026-03-12") & (rows.cow.astype(str).str[-2:] <= "12")]
    rows.to_csv(work / "all.csv", index=False)
    today = rows[
        rows.cow.astype(str).isin(["1001", "2002"]) & rows.time.between("2026-03-08", "2026-03-09 06:00")
    ]
    today.to_csv(run / "today.csv", index=False, float_format="%.2f")
    command("fleet", "dairy-risk", "--data", work / "all.csv", "--out", run / "run", "--seed", 1)
    return run


def make_spectra_run(work):
    (run := work / "spectra-run").mkdir()
    compiled = compile_task(load_task("milk-nir"))
    as_table(compiled, synthetic_spectra(compiled, 90, 3)).to_csv(work / "milk.csv", index=False)
    as_table(compiled, synthetic_spectra(compiled, 6, 3, seed=1)).to_csv(run / "today.csv", index=False)
    command("fleet", "milk-nir", "--data", work / "milk.csv", "--out", run / "run", "--seed", 1)
    shutil.rmtree(run / "run" / "private")  # the nodes' own samples, which are large
    return run


def make_study(work):
    command("study", "milk", "--quick", "--workers", 1, "--out", work / "study")
    return work / "study"


def some_frames():
    event = struct.pack(frames.EVENT_FORMAT, 1000 * LAST_READING_S, b"1003", 0, 0, 23000)
    bodies = {
        "ASK": struct.pack(frames.ASK_FORMAT, 0, 256, 1000, 500, 0, 200),
        "ADOPT": b"",
        "RECORD": event,
        "CLOCK": struct.pack("<q", 1000 * LAST_READING_S),
        "REFUSED": struct.pack("<BI", 4, 513),
        "ALERTS": event * 2,
        "RECEIPT": b"",
    }
    made = []
    for name, body in bodies.items():
        fields = {"kind": getattr(frames, name), "task": 0x9ABCDEF0, "step": 770, "model": 0xFEDC0123}
        made.append(
            fields | {"name": name, "body": body.hex(), "frame": frames.encode(body=body, **fields).hex()}
        )
    return made


def pack(folder):
    def anonymous(entry):
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", LAST_READING_S
        return entry

    with tarfile.open(STORED / f"{folder.name}.tar.xz", "w:xz") as archive:
        archive.add(folder, folder.name, filter=anonymous)


def look(work):
    site, gateway, flash, run = (looking.unpack(name, work) for name in ("site", "gateway", "flash", "run"))
    looking.move_to_free_port(site, gateway, flash)
    board = looking.board_with(flash, work / "board")
    with served(site) as live:
        seen = {"site": looking.site_facts(live), "accounts": command("accounts", "list", site)}
        seen["gateway"] = looking.gateway_facts(live, gateway)
        board.start()
        seen["board"] = looking.board_facts(live, board)
        board.stop()
    seen |= {"scores": looking.scores_of(run, work / "scores.csv"), "frames": some_frames()}
    seen["spectra scores"] = looking.scores_of(looking.unpack("spectra-run", work), work / "spectra.csv")
    (STORED / "seen.json").write_text(json.dumps(seen, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    work = Path(tempfile.gettempdir(), "first-release")
    if "site" in sys.argv:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        with time_machine.travel(LAST_READING_S + 1):
            for folder in make_site(work, simulated()):
                pack(folder)
    if "run" in sys.argv:
        pack(make_run(Path(tempfile.mkdtemp()), simulated()))
    if "spectra" in sys.argv:
        pack(make_spectra_run(Path(tempfile.mkdtemp())))
    if "study" in sys.argv:
        pack(make_study(Path(tempfile.mkdtemp())))
    with time_machine.travel(looking.OPENED_S), tempfile.TemporaryDirectory() as scratch:
        look(Path(scratch))
