"""Processor time and peak memory of work on one synthetic farm's export, each in a process of its own.

    python tools/bench_tables.py [FILE]

FILE is made by the simulator, with 200 cows for 30 days, unless it exists. Needs Linux or macOS.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_APPENDED_ROWS = 200


def _simulate(path: Path) -> None:
    from byre_emulation.simulator import simulate

    simulate(farms=1, cows=200, days=30, seed=0).to_csv(path)


def _load(path: Path) -> None:
    from byre.task import compile_task, load_task
    from byre.windowed.readings import load_readings

    load_readings(compile_task(load_task("dairy-risk")), path)


def _follow(path: Path) -> None:
    """As a gateway does: the whole file in pieces, and then the rows that are added to it."""
    from byre.task import compile_task, load_task
    from byre.windowed.export_rows import read_export

    compiled = compile_task(load_task("dairy-risk"))
    for piece in read_export(compiled, path, "farm"):
        mark = piece.table.bookmark
    with path.open("r+b") as file:
        file.seek(-1 << 16, os.SEEK_END)
        file.writelines(file.readlines()[-_APPENDED_ROWS:])
    before = time.process_time()
    count = sum(len(piece.readings) for piece in read_export(compiled, path, "farm", after=mark))
    print(f"{time.process_time() - before:6.2f} s            {count} rows that are then appended")


def _measure(title: str, *arguments: object) -> None:
    shown = None if __file__ in arguments else subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=shown, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{title} failed; run it alone: {process.args!r}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{usage.ru_utime + usage.ru_stime:6.2f} s  {peak_bytes / 1e6:5.0f} MB  {title}", flush=True)


def main() -> None:
    if len(sys.argv) == 3:
        {"simulate": _simulate, "load": _load, "follow": _follow}[sys.argv[1]](Path(sys.argv[2]))
        return
    with tempfile.TemporaryDirectory() as scratch:
        season, log = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/season.csv"), Path(scratch, "log.csv")
        if not season.exists():
            _measure("simulating it", __file__, "simulate", season)
        _measure("byre task new", "-m", "byre_cli", "task", "new", season, "--out", f"{scratch}/task.toml")
        _measure("reading it whole", __file__, "load", season)
        for command, *more in (["score"], ["fleet", "--holdout"]):
            arguments = "dairy-risk", "--data", season, "--out", f"{scratch}/{command}", *more
            _measure(" ".join(["byre", command, *more]), "-m", "byre_cli", command, *arguments)
        shutil.copyfile(season, log)
        _measure("reading it in pieces", __file__, "follow", log)
        with log.open("wb") as year:
            for _ in range(12):
                with season.open("rb") as month:
                    shutil.copyfileobj(month, year)
        _measure("reading twelve copies of it, joined, in pieces", __file__, "follow", log)


if __name__ == "__main__":
    main()
