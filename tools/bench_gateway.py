"""Processor time and peak memory of a real `byre gateway`, on one synthetic farm's growing export.

    python tools/bench_gateway.py [FILE] [--months N] [--task TASK]

FILE is made by the simulator, with 200 cows for 30 days, unless it exists. With N months it follows N - 1
copies of itself, each 30 days earlier. Needs Linux, and psutil from the `dev` extra.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from pathlib import Path

import psutil

from byre.system.processes import end, free_port, spawn

_BYRE = [sys.executable, "-m", "byre_cli"]
_APPENDED_ROWS = 200
_APPENDS = 5
_IDLE_S = 5  # with this long of no work, the gateway has done all that it will


def _write_log(season: Path, log: Path, months: int) -> list[bytes]:
    """It ends yesterday. Returns its last rows, which are left out, in lots to append."""
    header, *lines = season.read_bytes().splitlines(keepends=True)
    at = header.split(b",").index(b"time")
    by_day = groupby(lines[: -_APPENDS * _APPENDED_ROWS], key=lambda line: line.split(b",")[at][:10])
    days = [(date.fromisoformat(day.decode()), b"".join(its)) for day, its in by_day]
    shift = datetime.now(UTC).date() - timedelta(1) - days[-1][0]

    def moved(day: date, text: bytes, months_back: int) -> bytes:
        return text.replace(str(day).encode(), str(day + shift - timedelta(30 * months_back)).encode())

    with log.open("wb") as file:
        file.write(header)
        file.writelines(moved(day, text, back) for back in reversed(range(months)) for day, text in days)
    starts = range(len(lines) - _APPENDS * _APPENDED_ROWS, len(lines), _APPENDED_ROWS)
    return [moved(days[-1][0], b"".join(lines[start : start + _APPENDED_ROWS]), 0) for start in starts]


def _wait(process: psutil.Process, condition: Callable[[], object]) -> None:
    while not condition():
        if process.status() == psutil.STATUS_ZOMBIE:
            sys.exit("The gateway has stopped.")
        time.sleep(0.05)


def _used_s(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def _peak_mb(process: psutil.Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _until_idle(process: psutil.Process) -> None:
    used_s = -1.0
    while _used_s(process) - used_s > 0.1:
        used_s = _used_s(process)
        time.sleep(_IDLE_S)


def _is_shown(folder: Path) -> bool:
    with closing(sqlite3.connect(folder / "data" / "rows.db", timeout=600)) as db:
        return int(db.execute("SELECT value FROM facts WHERE key = 'redo_ms'").fetchone()[0]) > 1 << 60


def _measure(process: psutil.Process, folder: Path, log: Path, lots: list[bytes]) -> None:
    def loads() -> int:
        return (folder / "gateway.log").read_text().count("new readings")

    def report(title: str) -> None:
        print(f"{_used_s(process):7.2f} s {_peak_mb(process):5.0f} MB  {title}", flush=True)

    _wait(process, (folder / "data" / "exports" / "files-2.json").exists)
    report("the file is read and stored")
    _wait(process, lambda: loads() and _is_shown(folder))
    report("its scores and alerts are at the site")
    _until_idle(process)
    report("its history is ready for training")
    spent = []
    for lot in lots:
        before, before_s = loads(), _used_s(process)
        with log.open("ab") as file:
            file.write(lot)
        _wait(process, lambda: loads() > before)  # noqa: B023
        time.sleep(0.5)
        spent.append(_used_s(process) - before_s)
    print(f"{_APPENDED_ROWS} appended rows, each time:", ", ".join(f"{each:.2f} s" for each in spent))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--months", type=int, default=1)
    parser.add_argument("--task", default="dairy-risk")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        site, folder = Path(scratch, "site"), Path(scratch, "pc")
        season, log = arguments.file or Path(scratch, "season.csv"), folder / "exports" / "log.csv"
        if not season.exists():
            from byre_emulation.simulator import simulate

            simulate(farms=1, cows=200, days=30, seed=0).to_csv(season)
        for command in (
            ["init", site, "--task", arguments.task, "--port", free_port()],
            ["enroll", site, "farm", "--gateway", folder],
        ):
            subprocess.run([*_BYRE, *map(str, command)], check=True, stdout=subprocess.DEVNULL)
        settings = site / "byre.toml"
        settings.write_text(settings.read_text().replace("[dashboard]\n", "[dashboard]\nport = 0\n", 1))
        lots = _write_log(season, log, arguments.months)
        os.utime(log, (time.time() - 10,) * 2)
        server = spawn([*_BYRE, "serve", site], stdout=subprocess.DEVNULL)
        gateway = spawn([*_BYRE, "gateway", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            _measure(psutil.Process(gateway.pid), folder, log, lots)
        finally:
            end(gateway)
            end(server, grace_s=10)


if __name__ == "__main__":
    main()
