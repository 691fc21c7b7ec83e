"""Files that a power cut leaves either old or new."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any


class Storage:
    """One folder."""

    def __init__(self, root: str) -> None:
        try:
            os.mkdir(root)
        except OSError:
            pass  # if it isn't there, the first write says so
        self._root = root + "/"

    def folder(self, name: str) -> "Storage":
        return Storage(self._root + name)

    def open(self, name: object, mode: str = "rb") -> "IO[bytes]":
        return open(self._root + str(name), mode)

    def size(self, name: object) -> int:
        """0 if there is no such file."""
        try:
            return os.stat(self._root + str(name))[6]
        except OSError:
            return 0

    def read(self, name: object, *buffers: "Any") -> bool:
        """Fill the buffers from the file's start. False if there is no such file."""
        if not self.size(name):
            return False
        with self.open(name) as file:
            for buffer in buffers:
                file.readinto(buffer)  # type: ignore[attr-defined]
        return True

    def write(self, name: object, *buffers: "Any", durable: bool = False) -> None:
        self.replace(name, buffers, durable)

    def replace(self, name: object, buffers: "Any", durable: bool) -> None:
        """`buffers` may be a generator that reads the old file."""
        self._put("~", "wb", buffers, durable)
        self.rename("~", name)

    def rename(self, old: object, new: object) -> None:
        # It replaces `new`. On Windows only os.replace does that, and MicroPython has none.
        getattr(os, "replace", os.rename)(self._root + str(old), self._root + str(new))

    def append(self, name: object, *buffers: "Any", durable: bool = False) -> None:
        """Whole or not at all on littlefs. Elsewhere the reader must allow for a torn tail."""
        self._put(name, "ab", buffers, durable)

    def remove(self, name: object) -> None:
        try:
            os.remove(self._root + str(name))
        except OSError:
            pass

    def names(self) -> "list[str]":
        return os.listdir(self._root)

    def wipe(self) -> None:
        for name in self.names():
            self.remove(name)

    def _put(self, name: object, mode: str, buffers: "Any", durable: bool) -> None:
        with self.open(name, mode) as file:
            for buffer in buffers:
                file.write(buffer)
            if durable:
                file.flush()  # which is an fsync on MicroPython
                if hasattr(os, "fsync"):
                    os.fsync(file.fileno())
