"""The animals' names, and each one's state. As many states as the heap has room for stay in it.

The names are in the file "roll". The heap has only a key for each, which is the start of its hash.
"""

from hashlib import sha256
from struct import unpack_from

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.storage import Storage
from byre_node.tags import identity
from byre_node.windowed.sensing.rows import Rows
from byre_node.windowed.task import Task

_ENTRY_BYTES = const(17)
_MARK = const(b"\xff")  # before each name
_KEY_BYTES = const(6)  # among 20,000 animals, two share a key less than once in a million herds
_RESERVED_BYTES = const(65536)  # of free heap, for the rest of the node and for training or an update
DAILY_BYTES = const(288)  # for each animal, as a daily list holds her until the whole herd is in


def time_of(state: ptr16) -> int:
    """The time of the newest slot."""
    return unpack_from("<q", state)[0]


def _key(name: bytes) -> bytes:
    return sha256(name).digest()[:_KEY_BYTES]


class Herd:
    @seldom
    def __init__(self, storage: Storage, task: Task) -> None:
        from byre_node.memory import room_bytes
        from byre_node.windowed.sensing.migration import migrate

        self._storage = storage
        places, words = task.max_subjects, task.animal_words
        self._keys = bytearray(places * _KEY_BYTES)
        self.count = 0
        self._found, self._name = -1, b""  # the last animal that was looked for
        for place in range(min(places, storage.size("roll") // _ENTRY_BYTES)):
            if any(name := self.name(place)):  # the file may end in empty places
                self._keys[place * _KEY_BYTES : (place + 1) * _KEY_BYTES] = _key(name)
                self.count = place + 1
        self._rows = Rows(storage, places, words)
        migrate(storage, self._rows, places, words)
        spare = room_bytes() - _RESERVED_BYTES - places * DAILY_BYTES * (task.lister == "daily")
        held = max(1, min(places, spare // (4 * words + 128)))
        self._states = [zeros("H", words) for _ in range(held)]  # place n can be held only at n % held
        self._places = [-1] * held
        self._changed = bytearray(held)
        self.barn = zeros("H", task.barn_words)
        storage.read("barn", self.barn)

    def find(self, name: bytes) -> int:
        """The animal's place, or -1."""
        if name != self._name:
            key = _key(name)
            at = self._keys.find(key)
            while at > 0 and at % _KEY_BYTES:
                at = self._keys.find(key, at + 1)
            self._found, self._name = at // _KEY_BYTES, name
        return self._found

    @seldom
    def known_as(self, name: bytes) -> bytes:
        """The name under which the herd has her, if that is another spelling of this tag."""
        if self.find(name) < 0 and name[0] and self.count:
            text = name.rstrip(b"\0")
            wanted, last = identity(text.decode()), text[-1] | 32
            with self._storage.open("roll") as file:
                for _ in range(self.count):
                    known = file.read(_ENTRY_BYTES)[1:]
                    other = known.rstrip(b"\0")
                    if (other[-1] | 32 == last or last > 127) and identity(other.decode()) == wanted:
                        return known
        return name

    def name(self, place: int) -> bytes:
        if place == self._found:
            return self._name
        with self._storage.open("roll") as file:
            file.seek(place * _ENTRY_BYTES + 1)
            return file.read(_ENTRY_BYTES - 1)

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
        with self._storage.open("roll", "r+b" if self.count else "wb") as file:
            file.seek(place * _ENTRY_BYTES)
            file.write(_MARK + name)
        self._keys[place * _KEY_BYTES : (place + 1) * _KEY_BYTES] = _key(name)
        self.count, self._found, self._name = max(self.count, place + 1), place, name

    def commit(self, place: int) -> None:
        """Put her state on flash now."""
        self._write(place % len(self._places))
        self._rows.commit()

    def save(self) -> None:
        for at in range(len(self._places)):
            self._write(at)
        self._rows.commit()
        self._storage.write("barn", self.barn)

    def _write(self, at: int) -> None:
        if self._changed[at]:
            self._rows.write(self._places[at], self._states[at])
            self._changed[at] = 0
