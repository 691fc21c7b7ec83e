"""The animals' names, and each one's state. As many states as the heap has room for stay in it.

The names are in the file "roll". A small heap has only a short hash of each, to find her there.
"""

from struct import pack, unpack_from

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.storage import Storage
from byre_node.tags import identity
from byre_node.windowed.sensing.rows import Rows
from byre_node.windowed.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

_ENTRY_BYTES = const(17)
_MARK = const(b"\xff")  # before each name
_RESERVED_BYTES = const(65536)  # of free heap, for the rest of the node and for training or an update


@seldom
def daily_bytes(task: Task) -> int:
    """A daily list holds each animal in the heap until the whole herd is in."""
    return 288 * task.max_subjects * (task.lister == "daily")


def time_of(state: ptr16) -> int:
    """The time of the newest slot."""
    return unpack_from("<q", state)[0]


class Herd:
    @seldom
    def __init__(self, storage: Storage, task: Task) -> None:
        from byre_node.memory import room_bytes
        from byre_node.windowed.sensing.migration import migrate

        self._storage = storage
        places, words = task.max_subjects, task.animal_words
        self.count = 0
        self._roll: IO[bytes] | None = None
        self._found, self._name = -1, b""  # the last animal that was looked for
        self._rows = Rows(storage, places, words)
        migrate(storage, self._rows, places, words)
        spare = room_bytes() - _RESERVED_BYTES - daily_bytes(task)
        held = max(1, min(places, spare // (4 * words + 128)))
        self._states = [zeros("H", words) for _ in range(held)]  # place n can be held only at n % held
        self._places = [-1] * held
        self._changed = bytearray(held)
        self._index: dict[bytes, int] | None = {} if held == places else None
        self._hashes = bytearray(2 * places)
        for place in range(min(places, storage.size("roll") // _ENTRY_BYTES)):
            if any(name := self.name(place)):  # the file may end in empty places
                self._note(place, name)
        self.barn = zeros("H", task.barn_words)
        storage.read("barn", self.barn)
        self.rest()

    def find(self, name: bytes) -> int:
        """The animal's place, or -1."""
        if name != self._name:
            self._found = self._search(name) if self._index is None else self._index.get(name, -1)
            self._name = name
        return self._found

    def _search(self, name: bytes) -> int:
        wanted, at = pack("<H", hash(name) & 65535), -1
        while (at := self._hashes.find(wanted, at + 1, 2 * self.count)) >= 0:
            if not at & 1 and self.name(at >> 1) == name:
                break
        return at >> 1

    def _note(self, place: int, name: bytes) -> None:
        self._hashes[2 * place : 2 * place + 2] = pack("<H", hash(name) & 65535)
        if self._index is not None:
            self._index[name] = place
        self.count = max(self.count, place + 1)

    @seldom
    def known_as(self, name: bytes) -> bytes:
        """The name under which the herd has her, if that is another spelling of this tag."""
        if self.find(name) < 0 and name[0] and self.count:
            text = name.rstrip(b"\0")
            wanted, last = identity(text.decode()), text[-1] | 32
            for place in range(self.count):
                other = self.name(place).rstrip(b"\0")
                if (other[-1] | 32 == last or last > 127) and identity(other.decode()) == wanted:
                    return self.name(place)
        return name

    def name(self, place: int) -> bytes:
        if place == self._found:
            return self._name
        roll = self._roll = self._roll or self._storage.open("roll")
        roll.seek(place * _ENTRY_BYTES + 1)
        return roll.read(_ENTRY_BYTES - 1)

    def rest(self) -> None:
        """Close the files that are being read, to free their heap."""
        if self._roll:
            self._roll.close()
        self._roll = None
        self._rows.rest()

    def state(self, place: int, change: bool = True) -> ptr16:
        """Valid until the next call."""
        at = place % len(self._places)
        if place != self._places[at]:
            self._write(at)
            self._rows.read(place, self._states[at])
            self._places[at] = place
        self._changed[at] |= change
        return self._states[at]

    @seldom
    def enter(self, place: int, name: bytes) -> None:
        """Give `place`, which is taken or is `count`, to a new animal."""
        state = self.state(place)
        if any(state):
            state[:] = zeros("H", len(state))
            self.commit(place)  # first, so that a power cut can't leave her with another's baseline
        if self._index and place < self.count:
            self._index.pop(self.name(place), 0)
        self.rest()
        with self._storage.open("roll", "r+b" if self.count else "wb") as file:
            file.seek(place * _ENTRY_BYTES)
            file.write(_MARK + name)
        self._note(place, name)
        self._found, self._name = place, name

    def commit(self, place: int) -> None:
        """Put her state on flash now."""
        self._write(place % len(self._places))
        self._rows.commit()

    def save(self) -> None:
        for at in range(len(self._places)):
            self._write(at)
        self._rows.commit()
        self.rest()
        self._storage.write("barn", self.barn)

    def _write(self, at: int) -> None:
        if self._changed[at]:
            self._rows.write(self._places[at], self._states[at])
            self._changed[at] = 0
