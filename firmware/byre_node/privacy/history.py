"""Training units on flash: a bounded log in numbered blocks, oldest out first.

A unit is `H` words: its subject's key and its last minute, each as two words; then for each of its windows,
newest first, a label and the features. Which units are kept never depends on their values.
"""

from binascii import crc32

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage
from byre_node.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

WINDOWS_AT = const(4)
_BATCH_BYTES = const(400)


def subject_key(subject: bytes) -> int:
    return crc32(subject) & 0x3FFFFFFF


def minute_of(unit: ptr16) -> int:
    return unit[2] | unit[3] << 16


class History:
    @seldom
    def __init__(self, storage: Storage, task: Task, ledger: Ledger) -> None:
        self._storage = storage
        self._task = task
        self._ledger = ledger
        self._unsaved = bytearray()
        self._open_units = 0
        self._open_minute = self._first_minute = 0
        self.in_use = False  # while set, no block is dropped
        for unit in self.units([ledger.open_block]):
            self._open_units += 1
            self._first_minute = self._first_minute or minute_of(unit)
            self._open_minute = max(self._open_minute, minute_of(unit))
        if storage.size(ledger.open_block) != self._open_units * task.unit_words * 2:
            self.seal()  # a power cut tore its last unit, so nothing more can be added to this block
            storage.remove(ledger.open_block)

    @property
    def newest_minute(self) -> int:
        return max(self._open_minute, self._ledger.newest_minute)

    def append(self, unit: ptr16, subject: bytes, minute: int) -> None:
        task = self._task
        if not self._open_units:
            self._first_minute = minute
        elif 0 < task.block_minutes < minute - self._first_minute and task.late_minutes and not self.in_use:
            self.seal()  # or old readings would wait for the labels of new ones
            self._first_minute = minute
        key = subject_key(subject)
        unit[0], unit[1], unit[2], unit[3] = key & 65535, key >> 16, minute & 65535, minute >> 16
        self.hold(unit)
        self._open_units += 1
        self._open_minute = max(self._open_minute, minute)
        if self._open_units >= self._task.block_units and not self.in_use:
            self.seal()
        elif len(self._unsaved) >= _BATCH_BYTES:
            self.save()

    def hold(self, unit: ptr16) -> None:
        self._unsaved.extend(bytes(unit))

    def save(self) -> None:
        if self._unsaved:
            unsaved, self._unsaved = self._unsaved, bytearray()
            self._storage.append(self._ledger.open_block, unsaved)

    @seldom
    def seal(self) -> None:
        """Close the open block, so that it can be trained on."""
        if self._open_units:
            self.save()
            oldest = self._ledger.seal(self._open_minute)
            self._open_units = self._open_minute = 0
            while self._storage.size(oldest - 1):
                oldest -= 1
                self._storage.remove(oldest)

    @seldom
    def units(self, blocks: list[int]) -> "Iterator[ptr16]":
        """Each unit in turn, in one buffer that is used again."""
        unit, size = zeros("H", self._task.unit_words), 2 * self._task.unit_words
        for block in blocks:
            if self._storage.size(block):
                with self._storage.open(block) as file:
                    while file.readinto(unit) == size:  # type: ignore[attr-defined]
                        yield unit
