"""Spectra on flash: those with laboratory values, and those that await them."""

from hashlib import sha256
from struct import pack, unpack

from byre_node.compat import const, ptr32, zeros
from byre_node.privacy.history import History, minute_of, subject_key
from byre_node.privacy.ledger import Ledger
from byre_node.spectra.kernels import START
from byre_node.spectra.task import LABELS_AT, UNKNOWN, Task
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MATCH_MINUTES = const(360)  # the most that a laboratory value's time may be from its spectrum's
# Two files of marks, eight bytes for each spectrum that was stored. Each file starts with a floor: the
# minute up to which no spectrum is taken, because the marks of those times are gone.
_MARKS = const("marks")
_OLDER = const("older")
_MARKS_BYTES = const(32768)
_DEALING = const("dealing")


def key_of(sample: ptr32) -> int:
    """Of its animal."""
    return sample[0] | sample[1] << 16


def _mark(sample: ptr32) -> bytes:
    return sha256(memoryview(sample)[START:]).digest()[:8]


class Samples(History):
    """The history, with a sample as its unit. It takes no spectrum twice, whatever its animal and time."""

    def __init__(self, storage: Storage, task: Task, ledger: Ledger) -> None:
        self._spectra = task
        self._sample = task.blank_sample()
        super().__init__(storage, task, ledger)
        if not storage.size(_MARKS):  # they were wiped with the history, or it is older than they are
            floor, marks = self.newest_minute + 1, bytearray()
            for sample in self.units(ledger.blocks() + [ledger.open_block]):
                floor = min(floor, minute_of(sample))
                marks.extend(_mark(sample))
            nothing_lost = not self.newest_minute or storage.size(0)  # the very first block is still there
            storage.write(_MARKS, pack("<q", -1 if nothing_lost else floor - 1), marks, durable=True)

    def append(self, unit: ptr32, subject: bytes, minute: int) -> None:
        storage, mark = self._storage, _mark(unit)
        oldest = _OLDER if storage.size(_OLDER) else _MARKS
        for name in (_OLDER, _MARKS):
            if storage.size(name):
                with storage.open(name) as file:
                    if minute <= unpack("<q", file.read(8))[0] and name == oldest:
                        return
                    while part := file.read(256):
                        if mark in part:
                            return
        if storage.size(_MARKS) >= _MARKS_BYTES:
            storage.rename(_MARKS, _OLDER)
            storage.write(_MARKS, pack("<q", self.newest_minute), durable=True)
        # The mark goes first, so a power cut can lose the sample but never let it in twice.
        storage.append(_MARKS, bytes(-storage.size(_MARKS) % 8) + mark, durable=True)
        super().append(unit, subject, minute)

    def edition(self) -> int:
        """It changes whenever a sample is stored."""
        return self._storage.size(_MARKS)

    def hold(self, unit: ptr32) -> None:
        """Straight to flash: the heap has no room for a copy."""
        self._storage.append(self._ledger.open_block, unit)

    def units(self, blocks: list[int], buffer: "ptr32 | None" = None) -> "Iterator[ptr32]":
        """Whatever reads them alongside the trainer brings its own `buffer`."""
        sample = buffer or self._sample
        for block in blocks:
            if self._storage.size(block):
                with self._storage.open(block) as file:
                    while file.readinto(sample) == 4 * len(sample):  # type: ignore[attr-defined]
                        yield sample

    def deal(self, by_sample: bool, whole_only: bool) -> None:
        """Set how `dealt` works: by sample or by animal, and whether a sum needs a sample's every label."""
        self._storage.write(_DEALING, bytes((by_sample, whole_only)))

    def dealt(
        self, blocks: list[int], buffer: "ptr32 | None" = None
    ) -> "Iterator[tuple[int, int, bool, ptr32]]":
        """Each sample's block, its fold, whether it is summed, and itself.

        Animals are dealt to the folds in turn, so that every node is in every fold.
        """
        dealing, task, place = bytearray(2), self._spectra, 0
        self._storage.read(_DEALING, dealing)
        by_sample, whole_only = dealing
        turns: dict[int, int] = {}
        for block in blocks:
            for sample in self.units([block], buffer):
                is_summed = not whole_only or max(sample[LABELS_AT : LABELS_AT + task.targets]) != UNKNOWN
                turn = place if by_sample else turns.get(key_of(sample), len(turns))
                if is_summed:
                    place += 1
                    if not by_sample:
                        turns[key_of(sample)] = turn
                yield block, turn % task.folds, is_summed, sample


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
