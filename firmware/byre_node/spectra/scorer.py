"""Score a spectrum: a value for each target, and how unlike the training spectra it is.

The probes are directions in which those spectra vary independently, each scaled to one deviation. So the mean
of their squares is a Mahalanobis distance, with UNIT for a typical spectrum.
"""

from binascii import hexlify, unhexlify
from struct import unpack

from byre_node import alerts
from byre_node.alerts import BREACHED
from byre_node.compat import const, ptr32, seldom, zeros
from byre_node.spectra.kernels import START, centre
from byre_node.spectra.model import CORRECTIONS, MODEL_BYTES, MODEL_FORMAT, NETWORKS
from byre_node.spectra.network import MAX_UNITS, Network
from byre_node.spectra.rows import LARGEST, UNIT, Row
from byre_node.spectra.task import NONE, TOP_VALUE
from byre_node.tags import NAME_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

    from byre_node.spectra.node import Node

UNUSUAL = const(12)  # kinds of alert. The next number ends each.
UNREADABLE = const(14)
FAR = const(0xFFFFF)  # the furthest from 0 that a probe or a prediction is followed, before it is corrected
SLOPE_BITS = const(16)


class Scorer:
    @seldom
    def __init__(self, node: "Node", shares_scores: bool) -> None:
        self._node = node
        self._shares = shares_scores
        self._row = Row(node.task, 1)
        self._gaps = zeros("H", START + node.task.points)
        self._probes = zeros("H", MAX_UNITS + 1)
        self._raised = node.storage.folder("raised")
        self._shift = 0
        self.values = zeros("H", node.task.targets)
        self.distance = 0  # in 256ths of what counts as unusual
        self.unusual = False

    def score(self, sample: ptr32, model: str = "") -> None:
        """With the model that is in force, unless another is named."""
        models, targets, total = self._node.model, len(self.values), 0
        with models.open(model or models.scoring) as file:
            found, ending, threshold = self.apply(sample, file)
            count = len(found) - targets
            if ending == CORRECTIONS:
                for i in range(count):
                    found[i] -= unpack("<i", file.read(4))[0]
                for i in range(count, len(found)):
                    found[i] = self.next_row(file) + (found[i] * self._row.gain >> SLOPE_BITS)
        for i in range(count):
            total += min(abs(found[i]), LARGEST) ** 2 >> 10
        for i in range(targets):
            self.values[i] = min(max(found[count + i], 0), TOP_VALUE)
        self.distance = min(total // max(1, count) * 256 // threshold, TOP_VALUE)
        self.unusual = self.distance > 256

    def apply(self, sample: ptr32, file: "IO[bytes]") -> "tuple[list[int], int, int]":
        """A model's probes and then its predictions, what it ends with, and the distance that is unusual."""
        probes, gaps = self._probes, self._gaps
        _, kind, count, ending, _, threshold = unpack(MODEL_FORMAT, file.read(MODEL_BYTES))
        file.readinto(memoryview(gaps)[START:])  # type: ignore[attr-defined]
        self._shift = centre(START, 0, sample, gaps, len(gaps))
        found = [0] * (count + len(self.values))
        probes[count] = 32768 + UNIT
        for i in range(len(found)):
            if i >= count and kind == NETWORKS:
                found[i] = min(max(Network(file).predict(probes), -FAR), FAR)
            else:
                found[i] = self.next_row(file)
            if i < count:
                probes[i] = 32768 + min(max(found[i], -LARGEST), LARGEST)
        return found, ending, threshold

    def next_row(self, file: "IO[bytes]") -> int:
        """The value of the file's next row, for the sample that `apply` was last given."""
        self._row.read(file)
        return self._row.score(self._gaps, self._shift, -FAR, FAR)

    def report(self, subject: bytes, time_ms: int) -> None:
        """An unusual spectrum's values neither raise nor end a limit's alert."""
        limits = self._node.task.limits
        self.alert(subject, time_ms, UNUSUAL, NONE, self.distance, self.unusual)
        for i in range(0 if self.unusual else len(self.values)):
            past = not limits[2 * i] <= self.values[i] <= limits[2 * i + 1]
            self.alert(subject, time_ms, BREACHED, i, self.values[i], past)
        if self._shares:
            self._node.scores.add(
                subject.rstrip(b"\0"), time_ms, self.unusual, self.distance, bytes(self.values)
            )

    @seldom
    def say_what_is_open(self) -> None:
        """For a site that was restored or away. No value goes with it."""
        add, barn = self._node.alerts.add, bytes(NAME_BYTES)
        add(0, barn, alerts.REVIEWING, 0, 0)
        for name in self._raised.names():
            if name.count("-") == 2:
                subject, kind, target = name.split("-")
                add(0, unhexlify(subject), alerts.STILL_OPEN, int(target), int(kind))
        add(0, barn, alerts.REVIEWED, 0, 0)

    def alert(self, subject: bytes, time_ms: int, kind: int, target: int, value: int, holds: bool) -> None:
        """Raise or end it, if it has changed. A file for each that is raised outlasts a restart."""
        name = "%s-%d-%d" % (hexlify(subject.rstrip(b"\0")).decode(), kind, target)
        if holds != bool(self._raised.size(name)):
            self._node.alerts.add(time_ms, subject, kind + (not holds), target, value)
            if holds:
                self._raised.write(name, b"1")
            else:
                self._raised.remove(name)
