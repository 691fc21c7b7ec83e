"""The animals' states on flash, as a log, so that the order in which they come costs no wear.

Flash is erased a block at a time. Each state that changes is added to the newest of some numbered files, and
an index says where each animal's latest is. Once there are enough files the oldest goes, and the few states
that are still current in it move to the newest. A row is a place, a length and a packed state.

Opening a file costs as much as the rest of a reading does. So the files are few, and stay open for a whole
pass over the herd.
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
_BLOCK_BYTES = const(4080)  # what a block of flash holds of a longer file
_FULL_FILES = const(9)  # that a herd fills, at the worst
_NOWHERE = const(255)  # the index has a file's number modulo this


@seldom
def geometry(places: int, words: int) -> tuple[int, int, int]:
    """The most bytes in a row and in a file, and how many files are kept."""
    row_bytes = _HEAD_BYTES + 2 * words + (words + 3 >> 2) + 1
    rows = max(2, -(-places // _FULL_FILES))
    file_bytes = -(-rows * row_bytes // _BLOCK_BYTES) * _BLOCK_BYTES
    return row_bytes, file_bytes, -(-places // (file_bytes // row_bytes)) + 2


class Rows:
    """A power cut loses what was written since the last `commit`, or since a file filled."""

    @seldom
    def __init__(self, storage: Storage, places: int, words: int) -> None:
        row_bytes, self._file_bytes, self._most_files = geometry(places, words)
        self._storage = storage
        self._row = bytearray(row_bytes)
        self._files = bytearray(b"\xff" * places)
        sizes = [storage.size(name) for name in storage.names()]  # the herd may have been larger
        self._offsets = zeros(
            "I" if max(sizes + [self._file_bytes, places * row_bytes]) >> 16 else "H", places
        )
        self._oldest, self._newest = self._scan()
        self._writer: IO[bytes] | None = None
        self._readers: dict[int, IO[bytes]] = {}  # by the file's number
        self._size = 0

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
        self._append(self._row, place, size)

    def commit(self) -> None:
        """littlefs keeps nothing of a file until it is closed, and adding to it later would cost a block."""
        self.rest()
        self._end_file()

    def rest(self) -> None:
        """Close the files that are being read, to free their heap."""
        while self._readers:
            self._readers.popitem()[1].close()

    def _end_file(self) -> None:
        if self._writer:
            writer, self._writer = self._writer, None
            writer.close()
            while self._newest - self._oldest >= self._most_files:
                if self._oldest in self._readers:
                    self._readers.pop(self._oldest).close()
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
        self._end_file()
        self._newest += 1
        self._writer, self._size = self._storage.open(_PREFIX + str(self._newest), "wb"), 0
        row = bytearray(len(self._row))
        for number in range(self._oldest, self._newest - self._most_files + 1):
            while (place := self._files.find(bytes((number % _NOWHERE,)))) >= 0:
                self._append(self._fetch(place, row), place, row[2] | row[3] << 8)

    def _append(self, row: bytearray, place: int, size: int) -> None:
        assert self._writer
        self._writer.write(memoryview(row)[:size])
        self._note(place, self._newest, self._size)
        self._size += size

    def _note(self, place: int, number: int, offset: int) -> None:
        if place < len(self._files):  # the herd may have been made smaller
            self._files[place], self._offsets[place] = number % _NOWHERE, offset

    def _fetch(self, place: int, row: bytearray) -> bytearray:
        number = self._newest - (self._newest - self._files[place]) % _NOWHERE
        if number == self._newest and self._writer:  # a new pass over the herd has begun
            self.commit()
        if number not in self._readers:
            self._readers[number] = self._storage.open(_PREFIX + str(number))
        self._readers[number].seek(self._offsets[place])
        self._readers[number].readinto(row)  # type: ignore[attr-defined]
        return row
