"""Run a simulated dairy fleet from end to end, and serve its dashboard. Its data is synthetic."""

import argparse
import itertools
from contextlib import ExitStack, suppress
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
    from byre.runs import Run
    from byre_emulation import demo, training
    from byre_emulation.fleet import Fleet

    out = arguments.out or next(
        path for n in itertools.count(1) if not (path := Path(f"runs/demo-{n}")).exists()
    )
    Run.check_free(out, arguments.overwrite)
    compiled, options = shared.compiled_task(demo.TASK, arguments), shared.fleet_options(arguments)
    about = {"target": options.target, "seed": options.seed, "synthetic": True}
    with ExitStack() as running:
        with show_progress() as progress:
            readings, test = demo.demo_readings(compiled, arguments.farms, options.target, options.seed or 0)
            if not arguments.no_serve:
                from byre_emulation import live_demo

                readings, test = live_demo.up_to_now(compiled, readings, test)
            run = training.prepare(compiled, readings, out, options, arguments.overwrite)
            if arguments.no_serve:
                training.train(run, readings, options, progress)
            else:
                fleet = running.enter_context(Fleet(run, readings, options, progress))
                live_demo.train(fleet, readings)
            facts = training.report(run, readings, test, progress, **about)
        summary.print_summary(facts, run.folder)
        if not arguments.no_serve:
            with show_progress() as progress:
                feed = live_demo.catch_up(fleet, test, progress)
            with suppress(KeyboardInterrupt):  # which is how it is meant to end
                live_demo.serve(fleet, feed, lambda line: print(line, flush=True))
