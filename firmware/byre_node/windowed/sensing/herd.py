"""Each animal's state. A page of animals is in the heap, or more if it has room; the rest are on flash."""

import gc
from struct import unpack_from

from byre_node.compat import const, ptr16, zeros
from byre_node.storage import Storage
from byre_node.task import Task

NAME_BYTES = const(16)  # UTF-8, padded with zeros
_ENTRY_BYTES = const(17)
_MARK = const(b"\xff")  # never in UTF-8, so a search of the roll can't straddle two names
_PAGE_BYTES = const(4000)  # within one flash block
_RESERVED_BYTES = const(120000)  # of free heap, for Wi-Fi and TLS too


def time_of(state: ptr16) -> int:
    """The time of the newest slot."""
    return unpack_from("<q", state)[0]


def page_size(task: Task) -> int:
    return max(1, min(task.max_subjects, _PAGE_BYTES // (2 * task.animal_words)))


class Herd:
    """Readings that come in the order of `find` touch each page once, which spares the flash."""

    def __init__(self, storage: Storage, task: Task) -> None:
        self._storage = storage
        rows = self._rows = page_size(task)
        spare = gc.mem_free() - _RESERVED_BYTES if hasattr(gc, "mem_free") else 1 << 20
        held = max(1, min(spare // (2 * _PAGE_BYTES), (task.max_subjects + rows - 1) // rows))
        self._states = [[zeros("H", task.animal_words) for _ in range(rows)] for _ in range(held)]
        self._pages = [-1] * held  # page n can be held only at n % held
        self._changed = bytearray(held)
        self._found = 0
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
        page = place // self._rows
        at = page % len(self._pages)
        if page != self._pages[at]:
            self.save_page(place)
            self._storage.read(page, *self._states[at])  # a new page's rows are blanked as they are entered
            self._pages[at] = page
        self._changed[at] |= change
        return self._states[at][place % self._rows]

    def enter(self, place: int, name: bytes) -> None:
        """Give `place`, which is taken or is `count`, to a new animal."""
        state = self.state(place)
        for i in range(len(state)):
            state[i] = 0
        self.save_page(place)  # first, so that a power cut can't leave her with another's baseline
        self._roll[place * _ENTRY_BYTES : (place + 1) * _ENTRY_BYTES] = _MARK + name
        self.count = max(self.count, place + 1)
        self._storage.write("roll", self._roll)

    def save(self) -> None:
        for at in range(len(self._pages)):
            self.save_page(at * self._rows)
        self._storage.write("barn", self.barn)

    def save_page(self, place: int) -> None:
        """Whichever page is held where this place's belongs."""
        at = place // self._rows % len(self._pages)
        if self._changed[at]:
            self._storage.write(self._pages[at], *self._states[at])
            self._changed[at] = 0
