"""Corrects the shared calibration for this node's instrument, from its own laboratory samples.

For each target the candidates are the shared model as it is; with an offset; with an offset and a slope;
that and a ridge regression on what it leaves; and a ridge regression alone. Each is cross-validated here, and
they are averaged with weights that fall steeply with their error. So a few samples move the offset, and many
can replace the shared model. The result stays on the node. This code is loaded only while it runs.
"""

import asyncio
from struct import pack

from byre_node.compat import const, ptr16, zeros
from byre_node.spectra.directions import DIRECTIONS, Directions
from byre_node.spectra.kernels import START, WIDE_ZERO
from byre_node.spectra.model import CORRECTIONS, FOLDS, LIVE, MODEL_BYTES, OWN
from byre_node.spectra.ridge import BIAS, BITS, Ridge
from byre_node.spectra.rows import ROW_FORMAT
from byre_node.spectra.task import LABELS_AT, NONE, UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import IO

    from byre_node.spectra.node import Node

_LEAST_SAMPLES = const(3)
_RECORDS = const("records")  # for each sample: its scores; each target's label and predictions; its fold
_NEW = const("correcting")
_DEVIATION_BITS = const(12)  # of a score in a record
_PLAIN = const(3)  # candidates with no regression on the spectrum
_PLAIN_ODDS = const(200)  # what each weighs beforehand. Any other weighs its samples' count, up to this.
_CLEAR_PERCENT = const(60)  # of the shared model's squared error
_MOST_SHARPNESS = const(8)  # the power of its error that a weight falls by


async def correct(node: "Node", stamp: bytes) -> None:
    """Put a corrected copy of the live model in force, or the live one itself if there are too few samples.

    `stamp` is eight bytes to start the copy with.
    """
    model, storage = node.model, node.storage
    began = model.live_version, node.ledger.blocks()[:1]
    try:
        directions = Directions(node)
        if len(directions.folds) < _LEAST_SAMPLES:
            model.uncorrect()
            return
        await directions.find()
        correction = Correction(node, directions)
        await correction.record()
        fits = []
        for target in range(node.task.targets):
            fits.append(await correction.fit(target))
        # If the model was replaced meanwhile, or the oldest samples dropped, the node starts again.
        if began[0] == model.live_version and began[1] in ([], node.ledger.blocks()[:1]):
            with storage.open(_NEW, "wb") as out:
                out.write(stamp)
                correction.write(out, fits)
            storage.rename(_NEW, OWN)
            model.scoring = OWN
    finally:
        for name in (DIRECTIONS, _RECORDS, _NEW):
            storage.remove(name)


class Correction:
    """A fit is a coefficient for each score, one for the shared prediction, and a constant."""

    def __init__(self, node: "Node", directions: Directions) -> None:
        self._node = node
        self._directions = directions
        self._inputs = len(directions.deviations)
        self._folds = node.task.folds
        self._probes: list[int] = []  # their sums
        self._model_bytes = 0  # without its ending
        self._is_alike = directions.is_typical(self._centre())

    async def record(self) -> None:
        """The shared model has seen these samples, so it is judged by the fits that left each fold out."""
        node, directions, targets = self._node, self._directions, self._node.task.targets
        record = zeros("I", self._inputs + targets * (self._folds + 2) + 1)
        with node.storage.open(_RECORDS, "wb") as out:
            for place, sample in enumerate(directions.samples()):
                await asyncio.sleep(0)
                scores = directions.scores(sample)
                values = [(scores[i] << _DEVIATION_BITS) // by for i, by in enumerate(directions.deviations)]
                with node.model.open(LIVE) as file:
                    found, ending, _ = node.scorer.apply(sample, file)
                    self._model_bytes = file.tell() - 8
                    for i, whole in enumerate(found[-targets:]):
                        values.append(sample[LABELS_AT + i])
                        for _ in range(self._folds):
                            values.append(node.scorer.next_row(file) if ending == FOLDS else whole)
                        values.append(whole)
                self._probes = [sum(both) for both in zip(found[:-targets], self._probes or [0] * len(found))]
                for i, value in enumerate(values + [directions.folds[place]]):
                    record[i] = value + BIAS
                out.write(record)

    async def fit(self, target: int) -> list[int]:
        errors: list[int] = []
        labels: set[int] = set()
        tried = 0
        for values in self._examples(target, self._folds, False):
            if len(labels) < _LEAST_SAMPLES:
                labels.add(values[-2])
        # One milk, measured again and again, says nothing of how the instrument follows the label.
        for fold in range(self._folds if len(labels) == _LEAST_SAMPLES else 0):
            candidates = await self._candidates(target, fold)
            errors = errors or [1] * len(candidates)
            for values in self._examples(target, fold, True) if candidates else ():
                await asyncio.sleep(0)
                label, tried = values.pop(-2), tried + 1
                for i, candidate in enumerate(candidates):
                    value = candidate[-1]
                    for j, given in enumerate(values):
                        value += candidate[j] * given
                    errors[i] += ((value >> BITS) - label) ** 2
            del candidates
        # If this instrument is like the others, a small gain is probably chance among this farm's few cows.
        if tried < _LEAST_SAMPLES or (self._is_alike and 100 * min(errors) > _CLEAR_PERCENT * errors[0]):
            return [0] * self._inputs + [1 << BITS, 0]
        sharpness, least = max(1, min(tried // 4, _MOST_SHARPNESS)), min(errors)
        weights = [
            (least * 1024 // error) ** sharpness * (_PLAIN_ODDS if i < _PLAIN else min(tried, _PLAIN_ODDS))
            for i, error in enumerate(errors)
        ]
        candidates = await self._candidates(target, self._folds)
        return [
            sum(candidate[j] * weights[i] for i, candidate in enumerate(candidates)) // sum(weights)
            for j in range(self._inputs + 2)
        ]

    def write(self, out: "IO[bytes]", fits: list[list[int]]) -> None:
        """The live model, with the corrections as its ending."""
        directions, end = self._directions, len(self._directions.mean)
        with self._node.model.open(LIVE) as file:
            head = file.read(MODEL_BYTES)
            out.write(head[:3] + bytes((CORRECTIONS,)) + head[4:])
            for at in range(MODEL_BYTES, self._model_bytes, 256):
                out.write(file.read(min(256, self._model_bytes - at)))
            for total in self._probes:
                out.write(pack("<i", total // len(directions.folds)))
            for fit in fits:
                vector, length = directions.mix(
                    [(fit[i] << 28) // by for i, by in enumerate(directions.deviations)]
                )
                # A level's weight in a row is vector * length / 2 ** down, before the row's own shift.
                down = 50 + BITS - _DEVIATION_BITS - directions.shift
                largest = max(abs(vector[i] - WIDE_ZERO) for i in range(START, end)) * length
                shift = 32
                while shift and largest << shift >> down > 32766:
                    shift -= 1
                shorts, at_mean = self._centre(), 0
                for i in range(START, end):
                    weight = (((vector[i] - WIDE_ZERO) * length << shift + 1 >> down) + 1) >> 1
                    weight = min(max(weight, -32767), 32767)
                    at_mean += weight * (directions.mean[i] - 256 * shorts[i])
                    shorts[i] = 32768 + weight
                bias = (fit[-1] + (1 << BITS - 1) << shift >> BITS) - at_mean // 64
                out.write(pack(ROW_FORMAT, 1, NONE, shift, NONE, 0, fit[-2], bias))
                out.write(memoryview(shorts)[START:])

    def _centre(self) -> ptr16:
        """The shared model's."""
        shorts = zeros("H", len(self._directions.mean))
        with self._node.model.open(LIVE) as file:
            file.read(MODEL_BYTES)
            file.readinto(memoryview(shorts)[START:])  # type: ignore[attr-defined]
        return shorts

    async def _candidates(self, target: int, fold: int) -> list[list[int]]:
        """Fitted without that fold. There are none if it leaves too few samples."""
        ridge, deviations = Ridge(self._inputs + 2), self._directions.deviations
        for values in self._examples(target, fold, False):
            await asyncio.sleep(0)
            ridge.add(values)
        if ridge.count < 2:
            return []
        slope, nothing = ridge.close(), [0] * self._inputs
        fits = [nothing + [1 << BITS], nothing + [slope]]
        # The penalty is the same along every direction: from 10 ** -2 to 10 ** -10 of the largest variance.
        for power in range(2, 11 if deviations else 0):
            top = max(deviations) ** 2 << 2 * _DEVIATION_BITS
            of_label, of_shared = await ridge.solve([top // (10**power * by * by) for by in deviations])
            fits.append([each - (slope * of_shared[i] >> BITS) for i, each in enumerate(of_label)] + [slope])
            fits.append(of_label + [0])
        label = ridge.totals.pop(-2) << BITS
        for fit in fits:
            fit.append((label - sum(fit[i] * total for i, total in enumerate(ridge.totals))) // ridge.count)
        return [nothing + [1 << BITS, 0]] + fits

    def _examples(self, target: int, fold: int, inside: bool) -> "Iterator[list[int]]":
        """Scores, label and shared prediction, of the labelled samples inside the fold or outside it."""
        inputs, span = self._inputs, self._folds + 2
        record, at = zeros("I", inputs + self._node.task.targets * span + 1), inputs + target * span
        with self._node.storage.open(_RECORDS) as file:
            while file.readinto(record):  # type: ignore[attr-defined]
                if (record[-1] - BIAS == fold) == inside and record[at] - BIAS != UNKNOWN:
                    values = [record[i] - BIAS for i in range(inputs)]
                    yield values + [record[at] - BIAS, record[at + 1 + fold] - BIAS]
