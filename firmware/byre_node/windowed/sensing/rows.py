"""The animals' states on flash, as a log, so that the order in which they come costs no wear.

Flash is erased a block at a time. Each state that changes is added to the newest of some numbered files, and
an index says where each animal's latest is. Once there are enough files the oldest goes, and the few states
that are still current in it move to the newest. A row is a place, a length and a packed state.
"""

from struct import pack_into, unpack_from

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.kernels.packing import pack_words, unpack_words
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

_PREFIX = const("rows2-")  # the digit is the format's version
_HEAD_FORMAT = const("<HH")
_HEAD_BYTES = const(4)
_BLOCK_BYTES = const(4096)
_NOWHERE = const(255)  # the index has a file's number modulo this


@seldom
def geometry(places: int, words: int) -> tuple[int, int, int]:
    """The most bytes in a row and in a file, and how many files are kept."""
    row_bytes = _HEAD_BYTES + 2 * words + (words + 3 >> 2) + 1
    file_bytes = max(_BLOCK_BYTES, row_bytes * max(2, places >> 6))
    return row_bytes, file_bytes, -(-places // (file_bytes // row_bytes)) + 4


class Rows:
    """A power cut loses what was written since the last `commit`, or since a file filled."""

    @seldom
    def __init__(self, storage: Storage, places: int, words: int) -> None:
        row_bytes, self._file_bytes, self._most_files = geometry(places, words)
        self._storage = storage
        self._row = bytearray(row_bytes)
        self._files = bytearray(b"\xff" * places)
        self._offsets = zeros("H" if self._file_bytes == _BLOCK_BYTES else "I", places)
        self._oldest, self._newest = self._scan()
        self._writer: IO[bytes] | None = None
        self._reader: IO[bytes] | None = None
        self._reading = self._size = 0

    def read(self, place: int, state: ptr16) -> None:
        """All zeros for a place that has none."""
        if self._files[place] == _NOWHERE:
            self._row[:] = bytes(len(self._row))
        else:
            self._fetch(place, self._row)
        unpack_words(0, _HEAD_BYTES, state, len(state), self._row)

    def write(self, place: int, state: ptr16) -> None:
        size = pack_words(0, _HEAD_BYTES, state, len(state), self._row)
        pack_into(_HEAD_FORMAT, self._row, 0, place, size)
        while not self._writer or self._size + size > self._file_bytes:
            self._next_file()
        self._append(self._row)

    def commit(self) -> None:
        """littlefs keeps nothing of a file until it is closed, and adding to it later would cost a block."""
        self._close_reader()
        if self._writer:
            writer, self._writer = self._writer, None
            writer.close()
            while self._newest - self._oldest >= self._most_files:
                self._storage.remove(_PREFIX + str(self._oldest))
                self._oldest += 1

    @seldom
    def _scan(self) -> tuple[int, int]:
        """Note each row's place, file and offset, oldest first. Returns the first and last files' numbers."""
        storage = self._storage
        numbers = sorted(int(name[len(_PREFIX) :]) for name in storage.names() if name.startswith(_PREFIX))
        if numbers and not storage.size(_PREFIX + str(numbers[-1])):  # a power cut came before it was closed
            storage.remove(_PREFIX + str(numbers.pop()))
        for number in numbers:
            end, offset = storage.size(_PREFIX + str(number)), 0
            with storage.open(_PREFIX + str(number)) as file:
                while offset + _HEAD_BYTES <= end:
                    file.seek(offset)
                    place, size = unpack_from(_HEAD_FORMAT, file.read(_HEAD_BYTES))
                    if size <= _HEAD_BYTES or offset + size > end:  # torn, which can happen on a PC
                        break
                    self._note(place, number, offset)
                    offset += size
        return (numbers[0], numbers[-1]) if numbers else (1, 0)

    @seldom
    def _next_file(self) -> None:
        self.commit()
        self._newest += 1
        self._writer, self._size = self._storage.open(_PREFIX + str(self._newest), "wb"), 0
        for number in range(self._oldest, self._newest - self._most_files + 1):
            while (place := self._files.find(bytes((number % _NOWHERE,)))) >= 0:
                self._append(self._fetch(place, bytearray(len(self._row))))

    def _append(self, row: bytearray) -> None:
        assert self._writer
        place, size = unpack_from(_HEAD_FORMAT, row)
        self._writer.write(memoryview(row)[:size])
        self._note(place, self._newest, self._size)
        self._size += size

    def _note(self, place: int, number: int, offset: int) -> None:
        if place < len(self._files):  # the herd may have been made smaller
            self._files[place], self._offsets[place] = number % _NOWHERE, offset

    def _fetch(self, place: int, row: bytearray) -> bytearray:
        number = self._newest - (self._newest - self._files[place]) % _NOWHERE
        if number == self._newest and self._writer:
            self.commit()
        if not self._reader or number != self._reading:
            self._close_reader()
            self._reader, self._reading = self._storage.open(_PREFIX + str(number)), number
        self._reader.seek(self._offsets[place])
        self._reader.readinto(row)  # type: ignore[attr-defined]
        return row

    def _close_reader(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None
