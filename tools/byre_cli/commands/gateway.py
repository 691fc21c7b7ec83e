"""Be a farm's node on a PC or Pi, reading a folder of exported tables, until stopped."""

import argparse
import contextlib
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="made by `byre enroll SITE FARM --gateway DIR`")
    add("--exports", type=Path, metavar="FOLDER", help="what to watch (default: DIR/exports)")
    text = "do not run now, but have it start with this PC, or no longer"
    add("--autostart", nargs="?", const="on", choices=("on", "off"), help=text)


def run(arguments: argparse.Namespace) -> None:
    from byre.gateway.autostart import set_autostart
    from byre.gateway.runner import check_folders, run_gateway

    folder, exports = arguments.folder.absolute(), arguments.exports and arguments.exports.absolute()
    if arguments.autostart:
        if arguments.autostart == "on":
            check_folders(folder, exports)
        print(set_autostart(folder, exports, arguments.autostart == "on"))
        return
    with contextlib.suppress(KeyboardInterrupt):
        run_gateway(folder, exports, print)
