"""Calibrate a node's pH probe over its serial port, one buffer at a time."""

import argparse
import sys
from contextlib import closing

from byre.errors import ByreError
from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", help="the serial port (default: found)")
    add("--probe", type=shared.whole(1, 32), default=1, metavar="N", help="which of the node's pH probes")
    text = "the buffers' pH (default: 7 4 10)"
    add("--buffers", type=float, nargs=3, default=(7, 4, 10), metavar=("MID", "LOW", "HIGH"), help=text)
    add("--celsius", type=shared.whole(0, 60), default=25, help="the buffers' temperature (default: 25)")


def run(arguments: argparse.Namespace) -> None:
    from byre.flashing.calibration import calibrate
    from byre.flashing.console import Console
    from byre.flashing.ports import only_port

    if not sys.stdin.isatty():
        raise ByreError("Calibration waits for you to move the probe; run it in a terminal.")
    with closing(Console(only_port(arguments.port))) as console:
        console.open()
        try:
            calibrate(console, arguments.probe, tuple(arguments.buffers), arguments.celsius, input, print)
        except EOFError:
            raise KeyboardInterrupt from None
