"""Each animal's state. One page of animals is in the heap, and the rest are on flash."""

from struct import unpack_from

from byre_node.compat import const, ptr16, zeros
from byre_node.storage import Storage
from byre_node.task import Task

NAME_BYTES = const(16)  # UTF-8, padded with zeros
_ENTRY_BYTES = const(17)
_MARK = const(b"\xff")  # never in UTF-8, so a search of the roll can't straddle two names
_PAGE_BYTES = const(4000)  # within one flash block


def time_of(state: ptr16) -> int:
    """The time of the newest slot."""
    return unpack_from("<q", state)[0]


def page_size(task: Task) -> int:
    return max(1, min(task.max_subjects, _PAGE_BYTES // (2 * task.animal_words)))


class Herd:
    """Readings that come in the order of `find` touch each page once, which spares the flash."""

    def __init__(self, storage: Storage, task: Task) -> None:
        self._storage = storage
        self._states = [zeros("H", task.animal_words) for _ in range(page_size(task))]
        self._page = -1
        self._found = 0
        self._changed = False
        self._roll = bytearray(task.max_subjects * _ENTRY_BYTES)
        storage.read("roll", self._roll)
        self.count = self._roll.count(_MARK)
        self.barn = zeros("H", task.barn_words)
        storage.read("barn", self.barn)

    def find(self, name: bytes) -> int:
        """The animal's place, or -1."""
        entry = _MARK + name
        at = self._roll.find(entry, self._found)  # most often she is the next
        self._found = at = self._roll.find(entry) if at < 0 else at
        return at // _ENTRY_BYTES

    def name(self, place: int) -> bytes:
        return bytes(self._roll[place * _ENTRY_BYTES + 1 : (place + 1) * _ENTRY_BYTES])

    def state(self, place: int, change: bool = True) -> ptr16:
        """Valid until the next call."""
        page, row = divmod(place, len(self._states))
        if page != self._page:
            self._save_page()
            self._storage.read(page, *self._states)  # a new page's rows are blanked as they are entered
            self._page = page
        self._changed |= change
        return self._states[row]

    def enter(self, place: int, name: bytes) -> None:
        """Give `place`, which is taken or is `count`, to a new animal."""
        state = self.state(place)
        for i in range(len(state)):
            state[i] = 0
        self._save_page()  # first, so that a power cut can't leave her with another's baseline
        self._roll[place * _ENTRY_BYTES : (place + 1) * _ENTRY_BYTES] = _MARK + name
        self.count = max(self.count, place + 1)
        self._storage.write("roll", self._roll)

    def save(self) -> None:
        self._save_page()
        self._storage.write("barn", self.barn)

    def _save_page(self) -> None:
        if self._changed:
            self._storage.write(self._page, *self._states)
            self._changed = False
