"""Whole folders on flash, and what the node remembers of its orders."""

import json
import os
import sys
from binascii import hexlify
from hashlib import sha256

from byre_node.compat import const
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_FOLDER = const(0x4000)
_MEMORY = const("orders")


class Refused(Exception):
    """Why an order is not obeyed."""


def recall() -> "dict[str, Any]":
    """The number of the last `order` obeyed and of the last update that `failed`, and `why` it did."""
    try:
        with open(_MEMORY) as file:
            return json.load(file)
    except (OSError, ValueError):
        return {"format": 1, "order": 0, "failed": 0, "why": "", "cuts": 0}


def remember(changes: "dict[str, Any]") -> None:
    memory = recall()
    memory.update(changes)
    Storage(".").write(_MEMORY, json.dumps(memory).encode())


def walk(folder: str) -> "Iterator[str]":
    """The files' paths."""
    for name in os.listdir(folder):
        path = folder + "/" + name
        if os.stat(path)[0] & _FOLDER:
            yield from walk(path)
        else:
            yield path


def erase(path: str) -> None:
    """A file or a folder, if it is there."""
    try:
        is_folder = os.stat(path)[0] & _FOLDER
    except OSError:
        return
    if is_folder:
        for name in os.listdir(path):
            erase(path + "/" + name)
        os.rmdir(path)
    else:
        os.remove(path)


def spare_slot() -> str:
    return "b" if sys.path[0] == "a" else "a"


def erase_spare_slot() -> bool:
    """False if it was not there."""
    is_there = spare_slot() in os.listdir()
    erase(spare_slot())
    return is_there


def make_room(path: str) -> None:
    """Make the folders above a file."""
    parts = path.split("/")
    for depth in range(1, len(parts)):
        Storage("/".join(parts[:depth]))


def _blocks(path: str) -> "Iterator[bytes]":
    with open(path, "rb") as file:
        while block := file.read(256):
            yield block


def hash_of(path: str) -> str:
    """Empty if there is no such file."""
    digest = sha256()
    try:
        for block in _blocks(path):
            digest.update(block)
    except OSError:
        return ""
    return hexlify(digest.digest()).decode()


def copy(source: str, target: str) -> None:
    make_room(target)
    with open(target, "wb") as file:
        for block in _blocks(source):
            file.write(block)
