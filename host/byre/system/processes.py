"""Child processes that cannot outlive ours.

Each child joins the process group of its own guard: a shell that waits on a pipe from us, and kills
the group when the pipe closes. The kernel closes it however we die. Linux's parent-death signal would
not do: it fires when the spawning thread ends, is cleared when the child drops root, and macOS lacks it.
"""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from byre.errors import ByreError

_GUARD = "trap '' HUP INT TERM; read line; kill -s KILL 0"
_guards: dict[subprocess.Popen[Any], subprocess.Popen[bytes]] = {}


def refuse_windows(what: str) -> None:
    if sys.platform == "win32":
        raise ByreError(f"{what} needs Linux or macOS; on this PC, run it under WSL.")


def spawn(args: Sequence[str | os.PathLike[str]], **popen_kwargs: Any) -> subprocess.Popen[Any]:
    """Start a child, as `Popen` does. It dies with its descendants at `end`, or when this process does.

    The terminal's Ctrl-C does not reach it, so the caller decides the order in which things stop.
    """
    refuse_windows(f"Starting {Path(args[0]).name}")
    for finished in [process for process in list(_guards) if process.returncode is not None]:
        end(finished)
    popen_kwargs.setdefault("stdin", subprocess.DEVNULL)
    guard = None
    try:
        guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            process_group=0,
        )
        process = subprocess.Popen(args, process_group=guard.pid, **popen_kwargs)
    except OSError as error:
        if guard:
            guard.communicate()
        raise ByreError(
            f"Cannot start {args[0]} ({error.strerror}); check the program, and the limits in `ulimit -a`."
        ) from error
    _guards[process] = guard
    return process


def end(process: subprocess.Popen[Any], grace_s: float = 0) -> None:
    """Kill a child and its descendants, and reap it. With `grace_s` it is first asked to stop."""
    if grace_s:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(grace_s)
    process.kill()
    if guard := _guards.pop(process, None):
        guard.communicate(b"\n")
    process.wait()


def free_port() -> int:
    """A loopback port that is free now. Another program may take it first, so be ready to retry."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _forget_guards() -> None:
    """A forked copy of this process must not hold the pipes open."""
    for guard in _guards.values():
        if guard.stdin:
            guard.stdin.close()
    _guards.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_guards)
