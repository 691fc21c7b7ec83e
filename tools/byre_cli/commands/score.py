"""Score new readings with a trained run, through the firmware's own code."""

import argparse
from pathlib import Path

from byre.errors import ByreError
from byre_cli import arguments as shared
from byre_cli.progress import show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="RUN", help="the --out folder of `byre fleet` or `demo`")
    parser.add_argument("--data", type=Path, required=True, metavar="FILE", help="the readings")
    parser.add_argument("--out", type=Path, required=True, metavar="PRED.csv", help="a line for each window")
    shared.add_set(parser, "table.day_first=true")


def run(arguments: argparse.Namespace) -> None:
    from byre.report.runs import Run
    from byre_emulation.fleet.family import family_of
    from byre_emulation.windowed.scoring import trained_outcome

    if arguments.out.resolve() == arguments.data.resolve():
        raise ByreError(f"--out {arguments.out} is the --data file; choose another name.")
    trained = Run.open(arguments.folder, arguments.set)
    trained_outcome(trained)
    with show_progress() as progress:
        line = family_of(trained.compiled).score_file(trained, arguments.data, arguments.out, progress)
    print(line)
