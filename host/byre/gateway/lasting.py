"""Keeps a gateway going with nobody at the PC: it has a log, and starts again after any fault."""

import asyncio
import errno
import io
import json
import logging
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import NoReturn

from byre.errors import ByreError
from byre.system.notices import for_the_site
from byre_node.boards import cpython
from byre_node.net.link import Link

_log = logging.getLogger(__name__)

LOG_NAME = "gateway.log"
_LOG_BYTES = 1 << 20
_FIRST_WAIT_S, _LONGEST_WAIT_S = 2, 60
_ROOM_BYTES = 1 << 20  # that the disk must take before the gateway starts again
_TELLING_S = 10


def keep_running(run: Callable[[], object], folder: Path) -> NoReturn:
    """All that a gateway has done is stored as it goes, so starting again loses nothing."""
    wait_s, said = _FIRST_WAIT_S, ""
    while True:
        began_s = time.monotonic()
        try:
            run()
        except ByreError:  # only the user can mend it
            raise
        except Exception as error:
            if time.monotonic() - began_s > 10 * _LONGEST_WAIT_S:
                wait_s, said = _FIRST_WAIT_S, ""
            is_of_disk = isinstance(error, OSError | sqlite3.OperationalError)
            if (cause := _cause(error, folder)) != said:
                _log.warning("%s", cause, exc_info=not is_of_disk)
            said = cause
        while True:
            with suppress(OSError, ValueError, TimeoutError):
                asyncio.run(asyncio.wait_for(_tell_site(folder, said), _TELLING_S))
            time.sleep(wait_s)
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)
            if _has_room(folder):
                break


def _cause(error: Exception, folder: Path) -> str:
    is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    if is_full or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        fact, fix = "The gateway's disk is full", "free some space"
    elif isinstance(error, OSError | sqlite3.OperationalError):
        fact = f"The gateway can't use its folder ({getattr(error, 'strerror', None) or error})"
        fix = f"check that the disk of {folder.name} is not full, and the folder's rights"
    else:
        fact, fix = f"The gateway met a fault ({type(error).__name__})", f"report it, with {LOG_NAME}"
    return f"{fact}, so no export is being read; {fix}. It goes on by itself."


def _has_room(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_ROOM_BYTES))
    except OSError:
        return False
    return True


async def _tell_site(folder: Path, cause: str) -> None:
    link = Link(cpython, json.loads((folder / "settings.json").read_bytes()))  # type: ignore[arg-type]
    connection = asyncio.create_task(link.client.run())
    try:
        await link.client.up.wait()
        await link.send("status", json.dumps({"online": False, "files": for_the_site([cause])}), 1)
    finally:
        connection.cancel()


class _Log(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk must not stop what says so."""


class _Printed(io.TextIOBase):
    """What is printed goes to the log too. A gateway that was started with no window has nowhere else."""

    def __init__(self, log: logging.Handler) -> None:
        self._log, self._screen, self._line = log, sys.stdout, ""

    def write(self, text: str) -> int:
        *lines, self._line = (self._line + text).split("\n")
        for line in lines:
            self._log.handle(logging.makeLogRecord({"msg": line}))
            if self._screen:
                with suppress(OSError):
                    print(line, file=self._screen, flush=True)
        return len(text)


@contextmanager
def logged(folder: Path) -> Iterator[None]:
    """What is printed or logged is also kept in the folder."""
    log = _Log(folder / LOG_NAME, "a", _LOG_BYTES, 1, "utf-8", delay=True, errors="replace")
    log.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.root.addHandler(log)
    try:
        with closing(log), redirect_stdout(_Printed(log)):
            yield
    except ByreError as error:
        with closing(log):
            log.handle(logging.makeLogRecord({"msg": str(error)}))
        raise
    finally:
        logging.root.removeHandler(log)
