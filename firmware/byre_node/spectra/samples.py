"""Spectra on flash: those with laboratory values, and those that await them."""

from byre_node.compat import const, ptr32, zeros
from byre_node.privacy.history import History, minute_of, subject_key
from byre_node.privacy.ledger import Ledger
from byre_node.spectra.task import LABELS_AT, UNKNOWN, Task
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MATCH_MINUTES = const(360)  # the most that a laboratory value's time may be from its spectrum's


def key_of(sample: ptr32) -> int:
    """Of its animal."""
    return sample[0] | sample[1] << 16


class Samples(History):
    """The history, with a sample as its unit."""

    def __init__(self, storage: Storage, task: Task, ledger: Ledger) -> None:
        self._sample = task.blank_sample()
        super().__init__(storage, task, ledger)

    def hold(self, unit: ptr32) -> None:
        """Straight to flash: the heap has no room for a copy."""
        self._storage.append(self._ledger.open_block, unit)

    def units(self, blocks: list[int]) -> "Iterator[ptr32]":
        sample = self._sample
        for block in blocks:
            if self._storage.size(block):
                with self._storage.open(block) as file:
                    while file.readinto(sample) == 4 * len(sample):  # type: ignore[attr-defined]
                        yield sample


class Waiting:
    """A file for each spectrum. One joins the history once it has every value, or must make room."""

    def __init__(self, storage: Storage, task: Task, history: Samples) -> None:
        self._storage = storage
        self._task = task
        self._history = history

    def add(self, sample: ptr32, subject: bytes, minute: int) -> None:
        slot = min((head[1], slot) for slot, head in enumerate(self._heads()))[1]
        key = subject_key(subject)
        sample[0], sample[1], sample[2], sample[3] = key & 65535, key >> 16, minute & 65535, minute >> 16
        self._storage.write("new", sample, subject)
        self._retire(slot, sample)
        self._storage.rename("new", slot)

    def label(self, subject: bytes, minute: int, target: int, value: int, scratch: ptr32) -> bool:
        """False if no spectrum of that animal and time is waiting."""
        key = subject_key(subject)
        near = [(abs(head[1] - minute), slot) for slot, head in enumerate(self._heads()) if head[0] == key]
        if not near or min(near)[0] > MATCH_MINUTES:
            return False
        slot = min(near)[1]
        self._storage.read(slot, scratch)
        scratch[LABELS_AT + target] = value
        self._storage.write(slot, scratch, subject)
        if self._known(scratch) == self._task.targets:
            self._retire(slot, scratch)
        return True

    def _heads(self) -> "Iterator[tuple[int, int]]":
        """Each slot's animal and minute. An empty one's are -1."""
        head = zeros("I", LABELS_AT)
        for slot in range(self._task.waiting):
            yield (key_of(head), minute_of(head)) if self._storage.read(slot, head) else (-1, -1)

    def _known(self, sample: ptr32) -> int:
        return sum(sample[LABELS_AT + i] != UNKNOWN for i in range(self._task.targets))

    def _retire(self, slot: int, scratch: ptr32) -> None:
        """It goes first, since a sample that was kept twice would be paid for once."""
        subject = bytearray(16)
        if self._storage.read(slot, scratch, subject):
            self._storage.remove(slot)
            if self._known(scratch):
                self._history.append(scratch, bytes(subject), minute_of(scratch))
