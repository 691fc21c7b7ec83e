"""Be a farm's node on a PC or Pi, reading a folder of exported tables, until stopped."""

import argparse
import contextlib
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="made by `byre enroll SITE FARM --gateway DIR`"
    )
    parser.add_argument("--exports", type=Path, metavar="FOLDER", help="what to watch (default: DIR/exports)")


def run(arguments: argparse.Namespace) -> None:
    from byre.site.gateway import run_gateway

    with contextlib.suppress(KeyboardInterrupt):
        run_gateway(arguments.folder, arguments.exports, lambda line: print(line, flush=True))
