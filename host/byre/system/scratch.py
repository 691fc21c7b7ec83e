"""Temporary folders that a killed process does not leave for long. They may hold a farm's readings."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".byre-scratch-"
_LOCK = "owner.lock"


@contextmanager
def scratch_folder(use: str, parent: Path | None = None) -> Iterator[Path]:
    """An empty folder, by default in the system's temporary one. Those of dead processes there are removed.

    Its owner holds a lock beside it, which the kernel releases however the process ends.
    """
    parent = parent or Path(tempfile.gettempdir())
    sweep(parent)
    with (
        tempfile.TemporaryDirectory(prefix=f"{_PREFIX}{use}-", dir=parent) as name,
        FileLock(Path(name, _LOCK)),
    ):
        (inner := Path(name, "s")).mkdir()
        try:
            yield inner
        finally:
            shutil.rmtree(inner, ignore_errors=True)  # before the lock is free, or a sweep might join in


def sweep(parent: Path) -> None:
    """A folder with nothing in it yet is passed over, as its owner may be about to take the lock."""
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # the lock fails if the folder's owner is still running
            is_ours = os.name != "posix" or folder.lstat().st_uid == os.geteuid()
            if is_ours and not folder.is_symlink() and (folder / "s").exists():
                FileLock(folder / _LOCK).acquire(timeout=0).lock.release()
                shutil.rmtree(folder)
