"""Run one script on any board, for tests and benchmarks."""

import time
from collections.abc import Collection, Mapping

from byre.build.compile import compile_app
from byre.errors import ByreError
from byre_emulation.boards.base import Board

_BEGIN, _DONE, _FAILED = "<<script begins>>\n", "<<script done>>\n", "<<script failed>>\n"

# The script is a module of its own, so that an error that ends it differs from one that it only prints.
_MAIN = f"""\
import sys
print({_BEGIN!r}, end="")
try:
    import script
except BaseException as error:
    sys.print_exception(error)
    print({_FAILED!r}, end="")
else:
    print({_DONE!r}, end="")
"""


class ScriptError(ByreError):
    """The script raised, hung or took the board down. The message ends with what it printed."""


def run_on(
    board: Board,
    source: str,
    files: Mapping[str, bytes] | None = None,
    timeout_s: float = 120,
    linked: bool = False,
    program: str = "",
    **economies: Collection[str],
) -> str:
    """Put the firmware and `files` on a stopped board, run `source` to its end, and return what it printed.

    The script is compiled on the host, so its text takes none of the heap. The board is left stopped.
    """
    board.write_files(
        {
            **compile_app(board.arch, source, linked, program, None, **economies),
            **(files or {}),
            "main.py": _MAIN.encode(),
        }
    )
    board.console_log.touch()
    offset = board.console_log.stat().st_size
    deadline = time.monotonic() + timeout_s
    try:
        board.start()
        while True:
            alive = board.running  # before the read, or its last words could be missed
            console = board.console_log.read_bytes()[offset:].decode(errors="replace").replace("\r\n", "\n")
            printed = console.split(_BEGIN, 1)[-1]
            if _DONE in printed:
                return printed.partition(_DONE)[0]
            if _FAILED in printed:
                raise ScriptError(f"The script failed:\n{printed.partition(_FAILED)[0]}")
            if not alive:
                raise ScriptError(f"The board stopped before the script ended:\n{printed}")
            if time.monotonic() > deadline:
                raise ScriptError(f"The script did not end in {timeout_s} s:\n{printed}")
            time.sleep(0.01)
    finally:
        board.stop()
