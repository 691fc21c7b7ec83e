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
    from byre.readings import load_readings
    from byre.runs import Run
    from byre.tables import write_csv
    from byre_emulation import scoring

    if arguments.out.resolve() == arguments.data.resolve():
        raise ByreError(f"--out {arguments.out} is the --data file; choose another name.")
    trained = Run.open(arguments.folder, arguments.set)
    scoring.trained_outcome(trained)
    with show_progress() as progress:
        readings = load_readings(trained.compiled, arguments.data, labelled=False)
        scores = scoring.score(trained, readings, progress)
    if not len(scores.at):
        least = trained.compiled.task.window.least_readings
        raise ByreError(f"{arguments.data} has no window to score; one needs {least} readings with no gap.")
    write_csv(scoring.predictions(trained, readings, scores), arguments.out)
    print(f"Scored {len(scores.at):,} windows from {len(readings):,} readings into {arguments.out}")
