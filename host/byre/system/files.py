"""Read files, and write them whole or not at all, so that no crash or power cut leaves half of one."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from byre.errors import ByreError


def partial_name(name: str) -> str:
    return f".{name}.part"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ByreError(f"{path}, byte {error.start}: not UTF-8 text; save it as UTF-8.") from error


def read_folder(folder: Path, prefix: str = "") -> dict[str, bytes]:
    """Every file below it, in order, by `prefix` and its path from there."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {prefix + path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """The reverse of `read_folder`, for working files that need not survive a power cut."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def check_new(path: Path) -> None:
    if path.exists():
        raise ByreError(f"{path} exists already; give a new name.")
    if not path.parent.is_dir():
        raise ByreError(f"{path.parent} is not a folder; make it, or give another.")


def write_whole(path: Path, content: bytes | str) -> None:
    with whole(path) as partial:
        partial.write_bytes(_encoded(content))


def write_private(path: Path, content: bytes | str) -> None:
    with private_file(path) as file:
        file.write(_encoded(content))


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Gives a name to write under, which then takes the place of `path`. It is for one writer at a time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _replacing(path, path.with_name(partial_name(path.name))) as partial:
        yield partial


@contextmanager
def private_file(path: Path) -> Iterator[BinaryIO]:
    """As `whole`, for a file that is never for a moment readable by anyone but its owner."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".")
    with _replacing(path, Path(name)), os.fdopen(handle, "w+b") as file:
        if os.name == "posix" and os.geteuid() == 0:  # under sudo, the service's user must still read it
            folder = path.parent.stat()
            os.fchown(handle, folder.st_uid, folder.st_gid)
        yield file


@contextmanager
def _replacing(path: Path, partial: Path) -> Iterator[Path]:
    """`partial` must be closed by the end, as Windows does not rename an open file."""
    try:
        yield partial
        _sync(partial, os.O_RDWR)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":  # Windows can't open a folder, and some network drives can't sync one
        with suppress(OSError):
            _sync(path.parent, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    handle = os.open(path, flags)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _encoded(content: bytes | str) -> bytes:
    return content.encode() if isinstance(content, str) else content
