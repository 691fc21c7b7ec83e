"""One process at a time works on a site. A command that must have it alone asks `byre serve` to pause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from byre.errors import ByreError
from byre.site.folder import Site

_PATIENCE_S = 120


@contextmanager
def alone(lock: Path, complaint: str, timeout_s: float = 0) -> Iterator[None]:
    try:
        held = FileLock(lock).acquire(timeout=timeout_s)
    except Timeout:
        raise ByreError(complaint) from None
    with held:
        yield


def _is_held(lock: Path) -> bool:
    try:
        with alone(lock, ""):
            return False
    except ByreError:
        return True


def is_served(site: Site) -> bool:
    return _is_held(site.folder / "serve.lock")


def is_wanted(folder: Path) -> bool:
    """Whether a command waits for `serving` to end."""
    return _is_held(folder / "pause.lock")


@contextmanager
def serving(folder: Path) -> Iterator[None]:
    """It waits for any pause to end."""
    with FileLock(folder / "pause.lock"):
        held = FileLock(folder / "work.lock").acquire()
    with held:
        yield


@contextmanager
def paused(folder: Path) -> Iterator[None]:
    """The broker, coordinator and dashboard stop for this, and then start afresh. Nodes hold their alerts."""
    complaint = f"{folder} stayed busy for {_PATIENCE_S} s; stop `byre serve`, and try again."
    with (
        alone(folder / "pause.lock", complaint, _PATIENCE_S),
        alone(folder / "work.lock", complaint, _PATIENCE_S),
    ):
        yield
