"""Show what a node prints on its serial port, until stopped."""

import argparse
import math
import time
from contextlib import closing, suppress

from byre_cli import arguments as shared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", help="the serial port (default: found)")
    parser.add_argument("--test", action="store_true", help="run the node's self-test, and exit")
    parser.add_argument("--seconds", type=shared.whole(1, 10**9), metavar="N", help="stop after this long")


def run(arguments: argparse.Namespace) -> int:
    from byre.flashing.console import Console, self_test
    from byre.flashing.ports import only_port

    with closing(Console(only_port(arguments.port))) as console:
        console.open()
        if arguments.test:
            return 0 if self_test(console, print, 5, arguments.seconds or 20) else 1
        with suppress(KeyboardInterrupt):
            for line in console.lines(arguments.seconds or math.inf, "state"):
                print(time.strftime("%H:%M:%S"), line, flush=True)
    return 0
