"""Run a site's broker and coordinator until stopped."""

import argparse
import contextlib

from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_site(parser)
    parser.add_argument(
        "--train-now", action="store_true", help="train once without waiting for the schedule"
    )


def run(arguments: argparse.Namespace) -> None:
    from byre.service.serving import serve
    from byre.site.folder import Site

    with contextlib.suppress(KeyboardInterrupt):  # which is how a service is meant to end
        serve(Site(arguments.site), lambda line: print(line, flush=True), arguments.train_now)
