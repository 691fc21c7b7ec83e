"""Rows: linear functions of a sample. A scorer, a basis and the coordinator's questions are all rows.

A row's value is (weights . levels / 64 + gain * label + bias) >> shift. Its weights are int16. For training
it may have a second plane of them, worth 2 ** -15 of the first.
"""

from struct import unpack

from byre_node.compat import const, ptr16, ptr32, zeros
from byre_node.spectra.kernels import START, dot, int16_dot
from byre_node.spectra.task import LABELS_AT, NONE, UNKNOWN, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

ROW_FORMAT = const("<BBBBBxxxqq")  # planes, target, shift, fold, mode, gain and bias; then the planes
ROW_BYTES = const(24)
UNIT = const(1024)  # one standard deviation, in a projection
LARGEST = const(16383)  # and the most that one can be


class Row:
    """Buffers for one row at a time."""

    def __init__(self, task: Task, planes: int) -> None:
        self._end = START + task.points
        self._planes = [zeros("H", self._end) for _ in range(planes)]
        self._out = zeros("I", 2)
        self._count = self._shift = self.gain = self._bias = self.target = self.fold = self.mode = 0

    def read(self, file: "IO[bytes]") -> bool:
        """Take the file's next row. False at its end."""
        head = file.read(ROW_BYTES)
        if len(head) < ROW_BYTES:
            return False
        fields = unpack(ROW_FORMAT, head)
        self._count, self.target, self._shift, self.fold, self.mode, self.gain, self._bias = fields
        for plane in range(self._count):
            file.readinto(memoryview(self._planes[plane])[START:])  # type: ignore[attr-defined]
        return True

    def fits(self, sample: ptr32) -> bool:
        """Whether the sample has the label that this row needs."""
        return self.target == NONE or sample[LABELS_AT + self.target] != UNKNOWN

    def score(self, gaps: ptr16, shift: int, low: int, high: int) -> int:
        """The value of a model's row, from what `kernels.centre` gave. It is quicker than `value`."""
        total = self._bias
        if self._count:
            total += int16_dot(START, self._end >> 2, gaps, self._planes[0], self._end) << shift + 5
        return min(max(total >> self._shift, low), high)

    def value(self, sample: ptr32, low: int, high: int) -> int:
        """Held between `low` and `high`."""
        total, out = 0, self._out
        for plane in range(self._count):
            dot(START, 0, sample, self._planes[plane], self._end, out)
            total = (total + out[0] - 0x20000000 << 15) + out[1]
        if self.gain:
            total += self.gain * sample[LABELS_AT + self.target]
        return min(max(total + self._bias >> self._shift, low), high)
