"""Run a paper's experiments, and write them up as tables and plots.

An interrupted study resumes when the same command is given again.
"""

import argparse
from pathlib import Path

from byre_cli import arguments as shared
from byre_cli.progress import show_progress
from byre_emulation import studies


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help=f"one of: {', '.join(studies.names())}")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder, or one to resume")
    text = "a data set, or a folder that holds data sets under their names (default: synthetic data)"
    add("--data", type=Path, metavar="PATH", help=text)
    add("--quick", action="store_true", help="scale down to under two minutes on two cores")
    add("--task", metavar="TASK", help="a task file or an example's name, for a study that takes one")
    add("--levels", default="", metavar="A,B", help="the columns of the hierarchy, such as farm,province")
    shared.add_set(parser)
    add("--seed", type=shared.whole(0, 2**31), default=0, metavar="N", help="of every random choice")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--workers", type=shared.whole(1, 1024), metavar="N", help="processes (default: one a core)")
    text = "run on this Dask scheduler, whose workers have Byre and see the data at the same path"
    where("--cluster", metavar="ADDRESS", help=text)
    add("--overwrite", action="store_true", help="replace an earlier study in the --out folder")


def run(arguments: argparse.Namespace) -> None:
    from byre_emulation.studies.runner import Setup, find, run_study

    data = arguments.data and arguments.data.resolve()
    task = arguments.task
    if task and Path(task).is_file():
        task = str(Path(task).resolve())
    levels = tuple(filter(None, map(str.strip, arguments.levels.split(","))))
    setup = Setup(data, arguments.quick, arguments.seed, task, tuple(arguments.set), levels)
    with show_progress() as progress:
        report = run_study(
            find(arguments.name),
            setup,
            arguments.out,
            workers=arguments.workers,
            cluster=arguments.cluster,
            overwrite=arguments.overwrite,
            progress=progress,
        )
    print(f"Ran the {arguments.name} study on {arguments.data or 'synthetic data; give --data for your own'}")
    for finding in report.findings:
        print(f"  {finding}")
    print(f"  Report: {arguments.out / 'report.html'}")
