"""A payload too large for a frame: it comes in chunks, goes straight to flash, and survives a restart."""

from struct import pack, unpack_from

from byre_node.frames import Frame
from byre_node.storage import Storage


class Download:
    """The file starts with the payload's CRC-32, which names it. Its size says how much has come."""

    def __init__(self, storage: Storage, name: str) -> None:
        self._storage = storage
        self._name = name

    def progress(self) -> tuple[int, int]:
        """The CRC of the payload under way, and how many of its bytes are here."""
        head = bytearray(4)
        self._storage.read(self._name, head)
        return unpack_from("<I", head)[0], max(0, self._storage.size(self._name) - 4)

    def add(self, chunk: Frame, total_bytes: int) -> bool:
        """Keep the chunk if it is the next one. True once the payload is whole."""
        offset: int = unpack_from("<I", chunk.body)[0]
        data = chunk.body[4:]
        if offset + len(data) > total_bytes:
            return False
        progress = self.progress()
        if offset == 0 and progress[0] != chunk.model:
            self._storage.write(self._name, pack("<I", chunk.model), data)
        elif progress == (chunk.model, offset):
            self._storage.append(self._name, data)
        else:
            return False
        return offset + len(data) == total_bytes

    def take(self, buffer: object) -> None:
        self._storage.read(self._name, bytearray(4), buffer)
        self._storage.remove(self._name)
