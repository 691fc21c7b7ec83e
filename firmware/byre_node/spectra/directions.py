"""A node's own samples, and the directions in which their spectra vary most.

`correction` works in those few directions, since the heap has no room for a regression on every point.
They are found by Lanczos's method, one for each two passes over the samples, and are kept on flash.
"""

import asyncio
import os

from byre_node.compat import const, ptr16, ptr32
from byre_node.memory import room_bytes
from byre_node.spectra.kernels import START, WIDE_ONE, WIDE_ZERO, fill, wide_add, wide_dot, widen
from byre_node.spectra.sums import whole_root

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from byre_node.spectra.node import Node

LEAST_ROOM_BYTES = const(98304)  # what a board's flash is sure to have for the work; with more, it uses more
_SPARE_BYTES = const(32768)  # left for the node's other files meanwhile
_MOST_DIRECTIONS = const(64)
_ROOMY_HEAP_BYTES = const(110000)  # with less free, as on a board with no PSRAM, half as many are used
_MOST_SAMPLES = const(1000)  # the newest
DIRECTIONS = const("directions")  # the file
_TELLING = const(20)  # directions by which instruments are told apart
_AT_A_TIME = const(16)  # samples, between turns for the node's other work


class Directions:
    """A direction is a unit vector of wide numbers. A sample's score is its gap from the mean, along one."""

    def __init__(self, node: "Node") -> None:
        self._node = node
        self._blocks = node.ledger.blocks() + [node.ledger.open_block]
        self._sample, self.mean, self._gap, self._vector, self._other = (
            node.task.blank_sample() for _ in range(5)
        )
        self._end = len(self.mean)
        folds = bytes(dealt[1] for dealt in node.history.dealt(self._blocks, self._sample))
        # Half of the room is for the directions, and half for a record of each sample.
        flash, task = os.statvfs("."), node.task
        half_bytes = max(LEAST_ROOM_BYTES, flash[1] * flash[4] - _SPARE_BYTES) // 2
        is_cramped = room_bytes() < _ROOMY_HEAP_BYTES
        self._most = min(_MOST_DIRECTIONS >> is_cramped, task.points, half_bytes // (4 * self._end))
        record_bytes = 4 * (self._most + task.targets * (task.folds + 2) + 1)
        self._skipped = max(0, len(folds) - min(_MOST_SAMPLES, half_bytes // record_bytes))
        self.folds = folds[self._skipped :]  # of each sample
        if len(set(self.folds)) < min(len(self.folds), node.task.folds):
            self.folds = bytes(place % node.task.folds for place in range(len(self.folds)))
        self.shift = 0  # a gap is multiplied by 2 ** this, so that the longest is just under WIDE_ONE
        self.deviations: list[int] = []  # of the scores along each direction

    def samples(self) -> "Iterator[ptr32]":
        """Those that there were at first, though more may come meanwhile."""
        for place, sample in enumerate(self._node.history.units(self._blocks, self._sample)):
            if 0 <= place - self._skipped < len(self.folds):
                yield sample

    async def find(self) -> None:
        vector, count, storage = self._vector, len(self.folds), self._node.storage
        await self._centre()
        storage.write(DIRECTIONS)
        # The first is as good as random. Each next one is the samples weighted by their scores on the last.
        scores = [(place * 7919 + 1) % 201 - 100 for place in range(count)]
        for _ in range(min(self._most, count - 1)):
            total = sum(map(abs, scores))
            fill(vector, self._end, WIDE_ZERO)
            for place, sample in enumerate(self.samples()):
                wide_add(START, scores[place] * WIDE_ONE // total, vector, self._widened(sample), self._end)
                if not place % _AT_A_TIME:
                    await asyncio.sleep(0)
            if not (self._make_new() and self._make_new()):  # once leaves the rounding of a large part
                return
            for place, sample in enumerate(self.samples()):
                scores[place] = wide_dot(START, 0, vector, self._widened(sample), 0, self._end)
            deviation = whole_root(sum(score * score for score in scores) // count)
            if deviation * deviation < 4 * self._end:  # nothing is left but rounding
                return
            storage.append(DIRECTIONS, vector)
            self.deviations.append(deviation)

    def scores(self, sample: ptr32) -> list[int]:
        gap = self._widened(sample)
        return [wide_dot(START, 0, gap, direction, 0, self._end) for direction in self._each()]

    def is_typical(self, coarse: ptr16) -> bool:
        """Whether a model's centre, in units of 256 levels, could be the mean of this instrument's spectra.

        Another instrument's lies tens of deviations away, and other cows' a fraction of one.
        """
        sample, total = self._sample, 0
        for i in range(START, self._end):
            sample[i] = 256 * coarse[i] + 128
            total += (sample[i] - self.mean[i]) ** 2
        if whole_root(total) << 32 + self.shift >> 60:  # further than any sample, and too far to widen
            return False
        scores, count = self.scores(sample)[:_TELLING], len(self.folds)
        total = sum(256 * score * score // self.deviations[i] ** 2 for i, score in enumerate(scores))
        return total * count < 256 * len(scores) * (count + _TELLING)  # few samples understate their spread

    def mix(self, amounts: list[int]) -> tuple[ptr32, int]:
        """The sum of so much of each direction: a unit vector, and its length."""
        vector, length = self._vector, whole_root(sum(amount * amount for amount in amounts))
        fill(vector, self._end, WIDE_ZERO)
        for place, direction in enumerate(self._each()):
            wide_add(START, amounts[place] * WIDE_ONE // length, vector, direction, self._end)
        return vector, length

    async def _centre(self) -> None:
        mean, totals, longest = self.mean, [0] * self._end, 1
        for sample in self.samples():
            await asyncio.sleep(0)
            for i in range(START, self._end):
                totals[i] += sample[i] >> 4  # which keeps them small integers
        for i in range(START, self._end):
            mean[i] = 16 * totals[i] // len(self.folds)
        for sample in self.samples():
            await asyncio.sleep(0)
            longest = max(longest, sum((sample[i] - mean[i]) ** 2 for i in range(START, self._end)))
        longest, self.shift = whole_root(longest), 28
        while longest:
            longest, self.shift = longest >> 1, self.shift - 1

    def _widened(self, sample: ptr32) -> ptr32:
        widen(START, sample, self.mean, self._end, self._gap, max(self.shift, 0), max(-self.shift, 0))
        return self._gap

    def _each(self) -> "Iterator[ptr32]":
        with self._node.storage.open(DIRECTIONS) as file:
            while file.readinto(self._other):  # type: ignore[attr-defined]
                yield self._other

    def _make_new(self) -> bool:
        """Take the directions so far out of the vector, and make it a unit one. False if nothing is left."""
        vector, end = self._vector, self._end
        for direction in self._each():
            wide_add(START, -wide_dot(START, 0, vector, direction, 0, end), vector, direction, end)
        length = whole_root(sum((vector[i] - WIDE_ZERO) ** 2 for i in range(START, end)) << 32)
        for i in range(START, end):
            vector[i] = ((vector[i] - WIDE_ZERO) * WIDE_ONE << 16) // length + WIDE_ZERO
        return length > 1
