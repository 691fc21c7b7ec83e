"""Write a file whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def partial_name(name: str) -> str:
    return f".{name}.part"


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A name to write under, so that `path` is never left half written. It is for one writer at a time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name(path.name))
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
