"""Watches a folder by looking at it, which works on every system and on network drives."""

import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

QUIET_S = 2.0  # a file that changed more lately than this may be half written
# What systems and programs leave in a folder of their own accord.
_LITTER = ("desktop.ini", "thumbs.db", "__macosx", "@eadir", "$recycle.bin", "system volume information")

Stamp = tuple[int, int]  # a file's size, and the time of its last change in nanoseconds


@dataclass(frozen=True)
class Seen:
    """`files` has those at any depth, in order of name. The folder itself is "." in `unreadable`."""

    files: dict[PurePosixPath, Stamp]
    unreadable: dict[PurePosixPath, str]  # with the cause

    def still_s(self, name: PurePosixPath) -> float:
        """How long the file has been unchanged. One from a machine whose clock is ahead counts as old."""
        return abs(time.time() - self.files[name][1] / 1e9)

    def complaints(self, folder: Path) -> list[str]:
        return [
            f"{folder / name} can't be opened ({cause}); check that it is there, and its rights."
            for name, cause in self.unreadable.items()
        ]

    @property
    def is_still(self) -> bool:
        return all(self.still_s(name) >= QUIET_S for name in self.files)


def look(folder: Path) -> Seen:
    """Hidden files, and the locks that Excel makes, are left out. Links are followed."""
    seen = Seen({}, {})
    seen.files.update(_walk(folder, PurePosixPath(), set(), seen.unreadable))
    return seen


def _walk(
    folder: Path, name: PurePosixPath, above: set[str], unreadable: dict[PurePosixPath, str]
) -> Iterator[tuple[PurePosixPath, Stamp]]:
    path = folder / name
    try:
        found = path.stat()  # not from the listing, where Windows keeps the old size of a file that is open
        if stat.S_ISREG(found.st_mode):
            yield name, (found.st_size, found.st_mtime_ns)
        elif stat.S_ISDIR(found.st_mode) and (real := os.path.realpath(path)) not in above:
            for entry in sorted(os.listdir(path)):
                if not entry.startswith((".", "~")) and entry.casefold() not in _LITTER:
                    yield from _walk(folder, name / entry, above | {real}, unreadable)
    except OSError as error:
        has_just_gone = isinstance(error, FileNotFoundError) and name.parts and not path.is_symlink()
        if not has_just_gone:
            unreadable[name] = error.strerror or str(error)
