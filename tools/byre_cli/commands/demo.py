"""Run a simulated dairy fleet from end to end, and serve its dashboard. Its data is synthetic."""

import argparse
import itertools
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from byre_cli import arguments as shared
from byre_cli import summary
from byre_cli.progress import show_progress

if TYPE_CHECKING:
    from byre_emulation.fleet.fleet import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--farms", type=shared.whole(1, 200), metavar="N", help="default: 10, or 20 with --no-serve"
    )
    parser.add_argument("--out", type=Path, metavar="RUN", help="a new folder (default: runs/demo-N)")
    parser.add_argument(
        "--no-serve",
        action="store_true",
        help="train on three weeks of small herds, report how well it did, and exit",
    )
    shared.add_fleet(parser)


def run(arguments: argparse.Namespace) -> None:
    from byre.report.runs import Run

    out = arguments.out or next(
        path for n in itertools.count(1) if not (path := Path(f"runs/demo-{n}")).exists()
    )
    Run.check_free(out, arguments.overwrite)
    options = shared.fleet_options(arguments)
    about = {"target": options.target, "seed": options.seed, "synthetic": True}
    (_compare if arguments.no_serve else _serve)(arguments, out, options, about)


def _compare(arguments: argparse.Namespace, out: Path, options: "Options", about: dict[str, Any]) -> None:
    from byre_emulation.demo import herds
    from byre_emulation.fleet import job

    compiled, farms = shared.compiled_task(herds.TASK, arguments), arguments.farms or herds.FARMS
    options = replace(options, settings={"shares_scores": False})  # nothing would show them
    with show_progress() as progress:
        readings, test = herds.demo_readings(compiled, farms, options.target, options.seed or 0)
        run = job.prepare(compiled, readings, out, options, arguments.overwrite)
        job.train(run, readings, options, progress)
        facts = job.report(run, readings, test, progress, **about)
    summary.print_summary(facts, run.folder)


def _serve(arguments: argparse.Namespace, out: Path, options: "Options", about: dict[str, Any]) -> None:
    from byre_emulation.demo import farmers, herds, live
    from byre_emulation.fleet import job
    from byre_emulation.fleet.fleet import Fleet

    arguments.set = herds.LIVE_SETTINGS + arguments.set
    compiled, farms = shared.compiled_task(herds.TASK, arguments), arguments.farms or herds.LIVE_FARMS
    with ExitStack() as running:
        with show_progress() as progress:
            past, later, cases = herds.live_readings(compiled, farms, options.target, options.seed or 0)
            moved_ms = live.days_behind_ms(later)
            past, later = live.up_to_now(compiled, past, later)
            run = job.prepare(compiled, past, out, options, arguments.overwrite)
            fleet = running.enter_context(Fleet(run, past, replace(options, is_open=True), progress))
            live.train(fleet, past)
            facts = job.report(run, past, None, progress, **about)  # a few days hold too few cases to test on
        summary.print_summary(facts, run.folder)
        with show_progress() as progress:
            answer = partial(farmers.answer_lists, fleet.coordinator, cases, moved_ms)
            feed = live.catch_up(fleet, later, progress, answer)
        with suppress(KeyboardInterrupt):  # which is how it is meant to end
            live.serve(fleet, feed, lambda line: print(line, flush=True))
