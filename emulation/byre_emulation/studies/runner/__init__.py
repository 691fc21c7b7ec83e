"""The one runner of every study: finds it, runs the jobs that are left, and writes the reports."""

import importlib
import json
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from byre import report as pages
from byre.errors import ByreError
from byre.report.plots import picture
from byre.system.files import write_whole
from byre.tables import write_csv
from byre_emulation import studies
from byre_emulation.studies.runner import workers as pools
from byre_emulation.studies.runner.folder import FORMAT, Folder, plain
from byre_emulation.studies.runner.spec import Job, Plot, Report, Row, Setup, Table, verdict

__all__ = ["Job", "Plot", "Report", "Row", "Setup", "Table", "find", "run_study", "verdict"]


def find(name: str) -> ModuleType:
    if name not in studies.names():
        raise ByreError(f"there is no study {name!r}; use {', '.join(studies.names())}.")
    return importlib.import_module(f"{studies.__name__}.{name}")


def run_study(
    study: ModuleType,
    setup: Setup,
    out: Path,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
    progress: Callable[[str, int, int], None] = lambda label, done, total: None,
) -> Report:
    name = study.__name__.rpartition(".")[2]
    if setup.data and not setup.data.exists():
        raise ByreError(f"{setup.data} does not exist; give --data a data set, or a folder of them.")
    if (setup.task or setup.overrides) and not getattr(study, "TAKES_TASK", False):
        raise ByreError(f"the {name} study has its own tasks; remove --task and --set.")
    if setup.levels and not getattr(study, "TAKES_LEVELS", False):
        raise ByreError(f"the {name} study has no levels; remove --levels.")
    folder = Folder(out, name, setup, overwrite)
    jobs: dict[str, Job] = study.jobs(setup)
    with folder.hold():
        left = {key: job for key, job in jobs.items() if not folder.has(key)}
        done = len(jobs) - len(left)
        label = "Jobs (resumed)" if done else "Jobs"
        progress(label, done, len(jobs))
        if left:
            finished = pools.on_cluster(left, cluster) if cluster else pools.on_cores(left, workers)
            with closing(finished):
                for count, (key, result) in enumerate(finished, done + 1):
                    folder.save(key, result)
                    progress(label, count, len(jobs))
        # Always read back, so that a resumed study reports just what an unbroken one does.
        report: Report = study.report(setup, {key: folder.load(key) for key in jobs})
        _write(name, (study.__doc__ or name).partition("\n")[0], setup, report, out)
    return report


def _write(name: str, title: str, setup: Setup, report: Report, out: Path) -> None:
    tables = [table for table in report.tables if table.rows]
    rows = [{"table": table.name, "method": row["method"]} | row for table in tables for row in table.rows]
    facts: dict[str, Any] = {
        "format": FORMAT,
        "study": name,
        "quick": setup.quick,
        "seed": setup.seed,
        "data": setup.data.name if setup.data else None,
        "synthetic": setup.data is None,
        "findings": report.findings,
        "notes": report.notes,
        **report.facts,
        "results": rows,
    }
    write_csv(pd.DataFrame(plain(rows), dtype=object), out / "results.csv")
    for table in tables:
        write_csv(pd.DataFrame(plain(table.rows), dtype=object), out / "tables" / f"{table.name}.csv")
    plots = [(plot, picture(plot.paint)) for plot in report.plots]
    page = pages.render("study.html", title=title, facts=facts, tables=tables, plots=plots, cell=_cell)
    write_whole(out / "report.html", page)
    write_whole(out / "report.json", json.dumps(plain(facts), indent=1))


def _cell(value: Any, digits: int) -> str:
    match plain(value):
        case None:
            return "\N{EN DASH}"
        case bool(truth):
            return "yes" if truth else "no"
        case int(whole):
            return f"{whole:,}"
        case float(number):
            return f"{number:,.{digits}f}"
        case other:
            return str(other)
