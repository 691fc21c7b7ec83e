"""Run a simulated dairy fleet from end to end, and serve its dashboard. Its data is synthetic."""

import argparse
import itertools
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from byre_cli import arguments as shared
from byre_cli import summary
from byre_cli.progress import show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--farms", type=shared.whole(1, 200), default=20, metavar="N", help="default: 20")
    parser.add_argument("--out", type=Path, metavar="RUN", help="a new folder (default: runs/demo-N)")
    parser.add_argument("--no-serve", action="store_true", help="exit when training ends")
    shared.add_fleet(parser)


def run(arguments: argparse.Namespace) -> None:
    from byre.report.runs import Run
    from byre_emulation.demo import herds
    from byre_emulation.fleet import job
    from byre_emulation.fleet.fleet import Fleet

    out = arguments.out or next(
        path for n in itertools.count(1) if not (path := Path(f"runs/demo-{n}")).exists()
    )
    Run.check_free(out, arguments.overwrite)
    compiled, options = shared.compiled_task(herds.TASK, arguments), shared.fleet_options(arguments)
    about = {"target": options.target, "seed": options.seed, "synthetic": True}
    with ExitStack() as running:
        with show_progress() as progress:
            readings, test = herds.demo_readings(compiled, arguments.farms, options.target, options.seed or 0)
            if not arguments.no_serve:
                from byre_emulation.demo import live

                readings, test = live.up_to_now(compiled, readings, test)
            run = job.prepare(compiled, readings, out, options, arguments.overwrite)
            if arguments.no_serve:
                job.train(run, readings, options, progress)
            else:
                fleet = running.enter_context(Fleet(run, readings, replace(options, is_open=True), progress))
                live.train(fleet, readings)
            facts = job.report(run, readings, test, progress, **about)
        summary.print_summary(facts, run.folder)
        if not arguments.no_serve:
            with show_progress() as progress:
                feed = live.catch_up(fleet, test, progress)
            with suppress(KeyboardInterrupt):  # which is how it is meant to end
                live.serve(fleet, feed, lambda line: print(line, flush=True))
