"""The targets of tools/fuzz.py. Each is a function of a scratch folder, which returns a `Target`."""

from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from byre.errors import ByreError


class Target(NamedTuple):
    parse: Callable[[bytes], object]
    seeds: list[bytes]
    clean: tuple[type[Exception], ...] = (ByreError,)  # what the parser may raise


TARGETS: dict[str, Callable[[Path], Target]] = {}


def target(make: Callable[[Path], Target]) -> Callable[[Path], Target]:
    TARGETS[make.__name__.removeprefix("fuzz_")] = make
    return make


def stand_in(**parts: object) -> Any:
    """For a collaborator of which a parser uses only these parts."""
    return SimpleNamespace(**parts)


def message(kind: int, body: bytes) -> bytes:
    return bytes([kind]) + len(body).to_bytes(2, "little") + body


def messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    """An input as up to eight of `message`, so that one can meet the state that another left."""
    for _ in range(8):
        if data:
            end = 3 + int.from_bytes(data[1:3], "little")
            yield data[0], data[3:end]
            data = data[end:]


def text(data: bytes) -> str:
    return data.decode(errors="replace")
