"""The sums that training is made of, each over the samples that were selected for the fit."""

import asyncio
from struct import pack, unpack

from byre_node.compat import const, ptr16, ptr32, zeros
from byre_node.kernels.numbers import ZERO
from byre_node.privacy.noise import Noise
from byre_node.spectra.kernels import START, WORD, accumulate, fill
from byre_node.spectra.model import DRAFT
from byre_node.spectra.rows import LARGEST, UNIT, Row
from byre_node.spectra.task import LABELS_AT, NONE, UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from byre_node.spectra.node import Node

# A row's mode. With t its value, each sums 1, t and t * t, and then what it says.
PRODUCT = const(0)  # t * levels, outside the row's fold
SQUARES = const(1)  # levels * levels, outside it
HELD_OUT = const(2)  # nothing more, inside it
SCALARS = const(3)
MOST_SCORE = const(0x1FFFFFFF)

CLIPPED = const(256)  # what a sample as long as the radius is scaled to
MAX_COLUMNS = const(72)
BUCKETS = const(40)  # of distance, two to an octave
# This file has the first of its blocks, a count of columns and the digest of their rows. Then it has, for
# each sample, its value in each column, and its fold.
_PROJECTED = const("projection")
_HEAD_FORMAT = const("<IB32s")
_HEAD_BYTES = const(37)
_MISSING = const(0)
_AT_A_TIME = const(16)


def whole_root(value: int) -> int:
    """The least number whose square is `value` or more."""
    root = 1
    while root * root < value:
        root <<= 4
    while (better := root + value // root >> 1) < root and better:
        root = better
    return root + (root * root < value)


class Sums:
    """Each sum is left in `lanes`, and its method returns their count."""

    def __init__(self, node: "Node", masked: bool) -> None:
        self._node = node
        self._masked = masked
        self._row = Row(node.task, 2)
        self.lanes = node.lanes

    def get(self, lane: int) -> int:
        return ((self.lanes[2 * lane + 1] ^ ZERO) - ZERO << 30) + self.lanes[2 * lane]

    def put(self, lane: int, value: int) -> None:
        self.lanes[2 * lane], self.lanes[2 * lane + 1] = value & WORD, value >> 30 & WORD

    def choose_folds(self) -> bytes:
        """Deal by animal if each fold then has every target, or else by sample. Empty if neither does.

        Returns how many samples in each fold have never been in any sum, up to 255.
        """
        task, ledger = self._node.task, self._node.ledger
        unspent = [block for block, at in zip(ledger.blocks(1), ledger.places(1)) if not ledger.table[at]]
        for by_sample in (False, True):
            # Under masks with no noise, two targets' totals must not differ by one spectrum.
            self._node.history.deal(by_sample, self._masked and ledger.budget is None)
            seen, new = set(), bytearray(task.folds)
            for fold, sample in self._samples():
                seen.update([fold << 4 | i for i in range(task.targets) if sample[LABELS_AT + i] != UNKNOWN])
                new[fold] = min(255, new[fold] + (self._block in unspent))
            if len(seen) == task.folds * task.targets:
                return bytes(new)
        return b""

    async def of_rows(self) -> int:
        """For each row of the draft."""
        row, points, lane = self._row, self._node.task.points, 0
        fill(self.lanes, len(self.lanes), 0)
        with self._node.model.open(DRAFT) as file:
            while row.read(file):
                held_out, count, total, squares = row.mode == HELD_OUT, 0, 0, 0
                after = lane + SCALARS + points * (not held_out)
                if 2 * after > len(self.lanes):
                    raise ValueError("too many rows")
                for fold, sample in self._samples():
                    if (fold == row.fold) == held_out and row.fits(sample):
                        if not count % _AT_A_TIME:
                            await asyncio.sleep(0)
                        score = row.value(sample, -MOST_SCORE, MOST_SCORE)
                        count, total, squares = count + 1, total + score, squares + score * score
                        if not held_out:
                            at = 2 * (lane + SCALARS)
                            accumulate(START, at, sample, START + points, self.lanes, score, row.mode)
                for i, value in enumerate((count, total, squares)):
                    self.put(lane + i, value)
                lane = after
        return lane

    async def project(self, columns: int, draft_digest: bytes) -> None:
        """Keep each sample's value in each row of the draft, for the sums below."""
        node, row, values = self._node, self._row, zeros("H", columns + 1)
        with node.storage.open("projecting", "wb") as out:
            out.write(pack(_HEAD_FORMAT, node.ledger.blocks(1)[0], columns, draft_digest))
            for fold, sample in self._samples():
                await asyncio.sleep(0)
                with node.model.open(DRAFT) as file:
                    for i in range(columns):
                        known = row.read(file) and row.fits(sample)
                        values[i] = 32768 + row.value(sample, -LARGEST, LARGEST) if known else _MISSING
                values[columns] = fold
                out.write(values)
        node.storage.rename("projecting", _PROJECTED)

    def projection(self) -> bytes:
        """What was projected: its count of columns, and the digest of their rows."""
        head = bytearray(_HEAD_BYTES)
        # Once its oldest block has been dropped, it holds samples that the ledger could not charge.
        found = self._node.storage.read(_PROJECTED, head)
        if not found or [unpack(_HEAD_FORMAT, head)[0]] != self._node.ledger.blocks(1)[:1]:
            raise ValueError("no projection")
        return bytes(head[4:])

    def check(self, inputs: int, first: int, labels: int) -> None:
        """Raises ValueError unless those columns were projected, and their products fit the lanes."""
        width = inputs + 1 + labels
        if not inputs <= first <= self.projection()[0] - labels or width * (width + 1) > len(self.lanes):
            raise ValueError("bad columns")

    def projected(self, inputs: int, first: int, labels: int, fold: int = NONE) -> "Iterator[ptr16]":
        """The first `inputs` columns, UNIT, and `labels` columns from `first`, of samples that have them."""
        with self._node.storage.open(_PROJECTED) as file:
            values = zeros("H", file.read(_HEAD_BYTES)[4] + 1)
            one = zeros("H", 1)
            one[0] = 32768 + UNIT
            while file.readinto(values) == 2 * len(values):  # type: ignore[attr-defined]
                chosen = values[:inputs] + one + values[first : first + labels]
                if fold in (NONE, values[-1]) and min(chosen) != _MISSING:
                    yield chosen

    async def gram(self, inputs: int, first: int, labels: int, fold: int, radius: int) -> int:
        """The lower triangle of the products of those columns. A `radius` clips each sample."""
        width = inputs + 1 + labels
        count = width * (width + 1) // 2
        fill(self.lanes, 2 * count, 0)
        # `accumulate` takes no negative levels, so they are biased, and the bias is taken off below.
        levels, totals = zeros("I", width), [0] * width
        for chosen in self.projected(inputs, first, labels, fold):
            await asyncio.sleep(0)
            values = [value - 32768 for value in chosen]
            if radius:
                length = max(whole_root(sum(value * value for value in values)), radius)
                values = [abs(value) * CLIPPED // length * (1 if value > 0 else -1) for value in values]
            for i, value in enumerate(values):
                levels[i] = value + 32768
                totals[i] += value
                accumulate(0, i * (i + 1), levels, i + 1, self.lanes, value, 0)
        for i in range(width):
            for lane in range(i * (i + 1) // 2, (i + 1) * (i + 2) // 2):
                self.put(lane, self.get(lane) - 32768 * totals[i])
        return count

    def spread(self, inputs: int) -> int:
        """A histogram of the samples' distances, as the scorer measures them."""
        fill(self.lanes, 2 * BUCKETS, 0)
        for chosen in self.projected(inputs, inputs, 0):
            distance = sum((value - 32768) ** 2 >> 10 for value in chosen[:-1]) // max(1, inputs)
            bucket = 0
            while distance * distance >> bucket:
                bucket += 1
            self.lanes[2 * bucket] += 1
        return BUCKETS

    def add_noise(self, count: int, noise: Noise, sigma: int) -> None:
        draws = zeros("I", 16)
        for lane in range(count):
            if not lane % len(draws):
                fill(draws, len(draws), ZERO)
                add_all(noise, draws, sigma)
            self.put(lane, self.get(lane) + draws[lane % len(draws)] - ZERO)

    def forget(self) -> None:
        self._node.storage.remove(_PROJECTED)

    def _samples(self) -> "Iterator[tuple[int, ptr32]]":
        """Each with its fold."""
        node = self._node
        for block, fold, is_summed, sample in node.history.dealt(node.ledger.blocks(1)):
            self._block = block
            if is_summed:
                yield fold, sample


def add_all(noise: Noise, sums: ptr32, sigma: int) -> None:
    at = 0
    while at < len(sums):
        at = noise.add(sums, at, len(sums), sigma)
