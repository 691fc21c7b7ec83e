"""Be a farm's node on a PC or Pi, reading a folder of exported tables, until stopped."""

import argparse
import contextlib
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="made by `byre enroll SITE FARM --gateway DIR`"
    )
    parser.add_argument("--exports", type=Path, metavar="FOLDER", help="what to watch (default: DIR/exports)")


def run(arguments: argparse.Namespace) -> None:
    from byre.gateway.runner import run_gateway

    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    with contextlib.suppress(KeyboardInterrupt):
        run_gateway(arguments.folder, arguments.exports, print)
