"""Train on a table, with one emulated node for each value of its node column."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from byre.errors import ByreError
from byre_cli import arguments as shared
from byre_cli import summary
from byre_cli.progress import show_progress

BELOW_THE_BAR = 3
_MEASURES = ("accuracy", "auc", "r2", "or another figure of the evaluation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_task(parser)
    shared.add_data(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="RUN", help="a new folder for the run")
    text = "diagnoses from a file of their own: farm, animal, date, and perhaps a value"
    parser.add_argument("--outcomes", type=Path, metavar="FILE", help=text)
    test = parser.add_mutually_exclusive_group()
    text = (
        "evaluate on a part held out: time (the last quarter), animal, time=0.3, time=2026-03-23, animal=0.2"
    )
    test.add_argument("--holdout", nargs="?", const="time", metavar="HOW", help=text)
    test.add_argument("--test", type=Path, metavar="FILE", help="evaluate on these readings")
    for flag, names in (("--at-least", _MEASURES), ("--at-most", summary.COSTS)):
        text = f"exit with status {BELOW_THE_BAR} unless this holds for one of: {', '.join(names)}"
        parser.add_argument(
            flag, type=shared.named_number, action="append", default=[], metavar="NAME=X", help=text
        )
    shared.add_fleet(parser)


def run(arguments: argparse.Namespace) -> int:
    from byre.report.runs import Run
    from byre_emulation.fleet import job
    from byre_emulation.fleet.family import family_of

    Run.check_free(arguments.out, arguments.overwrite)
    compiled, options = shared.compiled_task(arguments.task, arguments), shared.fleet_options(arguments)
    # Nothing shows a run's scores, and sending and storing them would take most of its time.
    options = replace(options, settings={"shares_scores": False})
    family = family_of(compiled)
    _check_bars(arguments, list(family.measures(compiled)))
    with show_progress() as progress:
        paths = [shared.data_files(compiled, arguments.data, arguments.source)]
        one_source = arguments.source if len(arguments.source) == 1 else []
        paths += [shared.data_files(compiled, [[arguments.test]], one_source)] if arguments.test else []
        if arguments.outcomes:
            readings, *tests = family.load_with_outcomes(compiled, paths, arguments.outcomes)
        else:
            readings, *tests = (family.load_all(compiled, files) for files in paths)
        test = tests[0] if tests else None
        if arguments.holdout:
            readings, test = family.split(compiled, readings, arguments.holdout)
        compiled, readings, test = family.fit(compiled, readings, test)
        run = job.prepare(compiled, readings, arguments.out, options, arguments.overwrite)
        job.train(run, readings, options, progress)
        target = family.runs_on or options.target
        facts = job.report(run, readings, test, progress, target=target, seed=options.seed)
    summary.print_summary(facts, run.folder)
    if failures := summary.failures(facts, arguments.at_least, arguments.at_most):
        print(f"byre: failed: {'; '.join(failures)}.", file=sys.stderr)
        return BELOW_THE_BAR
    return 0


def _check_bars(arguments: argparse.Namespace, measures: list[str]) -> None:
    for flag, bars, names in (
        ("--at-least", arguments.at_least, measures),
        ("--at-most", arguments.at_most, summary.COSTS),
    ):
        if unknown := next((name for name, _ in bars if name not in names), None):
            raise ByreError(f"{flag} {unknown}: no such figure; use {', '.join(names)}.")
    if arguments.at_least and not (arguments.holdout or arguments.test):
        raise ByreError("--at-least needs an evaluation; add --holdout or --test FILE.")
