"""The animals' names, and each one's state. As many states as the heap has room for stay in it."""

from struct import unpack_from

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.storage import Storage
from byre_node.tags import identity
from byre_node.windowed.sensing.rows import Rows
from byre_node.windowed.task import Task

_ENTRY_BYTES = const(17)
_MARK = const(b"\xff")  # never in UTF-8, so a search of the roll can't straddle two names
_RESERVED_BYTES = const(65536)  # of free heap, for the rest of the node and for training or an update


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
        self._roll = bytearray(places * _ENTRY_BYTES)
        storage.read("roll", self._roll)
        self.count = self._roll.count(_MARK)
        self._found = 0
        self._rows = Rows(storage, places, words)
        migrate(storage, self._rows, places, words)
        held = max(1, min(places, (room_bytes() - _RESERVED_BYTES) // (4 * words + 128)))
        self._states = [zeros("H", words) for _ in range(held)]  # place n can be held only at n % held
        self._places = [-1] * held
        self._changed = bytearray(held)
        self.barn = zeros("H", task.barn_words)
        storage.read("barn", self.barn)

    def find(self, name: bytes) -> int:
        """The animal's place, or -1."""
        entry = _MARK + name
        at = self._roll.find(entry, self._found)  # most often she is the next
        self._found = at = self._roll.find(entry) if at < 0 else at
        return at // _ENTRY_BYTES

    @seldom
    def known_as(self, name: bytes) -> bytes:
        """The name under which the herd has her, if that is another spelling of this tag."""
        if self.find(name) < 0 and name[0]:
            text = name.rstrip(b"\0")
            wanted, last = identity(text.decode()), text[-1] | 32
            for place in range(self.count):
                other = self.name(place).rstrip(b"\0")
                if (other[-1] | 32 == last or last > 127) and identity(other.decode()) == wanted:
                    return self.name(place)
        return name

    def name(self, place: int) -> bytes:
        return bytes(self._roll[place * _ENTRY_BYTES + 1 : (place + 1) * _ENTRY_BYTES])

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
        self._roll[place * _ENTRY_BYTES : (place + 1) * _ENTRY_BYTES] = _MARK + name
        self.count = max(self.count, place + 1)
        self._storage.write("roll", memoryview(self._roll)[: self.count * _ENTRY_BYTES])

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
