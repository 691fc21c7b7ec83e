"""Parse the command line, run one command, and turn any user's error into one line."""

import argparse
import importlib
import io
import logging
import os
import pkgutil
import signal
import sqlite3
import sys
from collections.abc import Sequence
from typing import NoReturn

from byre.errors import ByreError
from byre.system.processes import refuse_windows
from byre_cli import commands

_INTERRUPTED = 130
# They start a broker, MicroPython or an emulator.
_NOT_ON_WINDOWS = ("bench", "demo", "emulate", "fleet", "serve", "study")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see `{self.prog} --help`.\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from importlib.metadata import version

        print(f"byre {version('byre')}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="byre", description="Private federated learning for farms.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        summary = (module.__doc__ or "").partition("\n")[0]
        command = parsers.add_parser(found.name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run, command_name=found.name)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a console or a file may lack a letter of a farm's name
            stream.reconfigure(errors="backslashreplace")
    parsed = build_parser().parse_args(arguments)
    # The matrices are small, and the nodes need the cores.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    logging.basicConfig(format="byre: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if parsed.command_name in _NOT_ON_WINDOWS:
            refuse_windows(f"`byre {parsed.command_name}`")
        return parsed.run(parsed) or 0
    except ByreError as error:
        _complain(str(error))
    except OSError as error:
        _complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except sqlite3.OperationalError as error:
        _complain(
            f"the database failed ({error}). Nothing acknowledged is lost; check the disk, and start again."
        )
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:  # the others are faults of Byre's
            raise
        _complain(f"a database is damaged ({error}); `byre doctor SITE` says which, and how to restore it.")
    except KeyboardInterrupt:
        _complain("stopped.")
        return _INTERRUPTED
    return 1


def _complain(message: str) -> None:
    print("byre:", "".join(c if c.isprintable() else " " for c in message), file=sys.stderr)
