"""An ensemble of oblivious trees for each modality, with their logits summed.

The parameters are the leaves, by output, pack, tree and leaf; then a bias for each output.
"""

from array import array

from byre_node.compat import const, ptr16, ptr32, zeros
from byre_node.kernels import trees
from byre_node.kernels.numbers import ZERO
from byre_node.task import Task

NO_FEATURE = const(255)
_CENTRE = 0xC0C0C0C0  # a feature's word at its centre


class Learner:
    def __init__(self, task: Task, vector: ptr16) -> None:
        self._task = task
        self._vector = vector
        depth, self._outputs, self._modalities = task.shape[:3]
        self._trees = 4 * task.shape[-1]
        self._bias_at = self._outputs * self._trees << depth
        self._present = 0
        self._words = zeros("I", task.features)
        self._paths = zeros("I", task.shape[-1])
        self._parts = zeros("I", self._outputs * self._modalities)
        self._other_parts = array("I", self._parts)
        self._weights = array("H", [256] * self._modalities)
        self._residuals = zeros("I", self._outputs)
        self.levels = bytearray(task.features)
        self.logits = zeros("I", task.classes)
        self.probabilities = zeros("H", task.classes)

    def look(self, features: ptr16, at: int) -> int:
        task = self._task
        return trees.standardise(
            features,
            at,
            task.features,
            self._vector,
            task.parameters,
            task.modalities,
            self.levels,
            self._words,
        )

    def score(self, features: ptr16, at: int) -> int:
        self._present = present = self.look(features, at)
        if not present:
            return -1
        self.walk(present, self._parts)
        self._weigh()
        task = self._task
        trees.combine(
            self._parts, task.shape, present, self._weights, self._vector, self._bias_at, self.logits
        )
        return trees.softmax(self.logits, task.classes, -1, self.probabilities)

    def walk(self, modalities: int, out: ptr32) -> None:
        task = self._task
        trees.walk(self._words, task.tests, task.cuts, self._vector, self._paths, task.shape, modalities, out)

    def accumulate(self, label: int, weight: int, clip: int, sums: ptr32) -> None:
        trees.residuals(self.probabilities, self._outputs, label, weight, clip, self._residuals)
        self._spread(clip, sums)

    def norm_squared(self, clip: int) -> int:
        return clip * clip * self._trees  # each tree has one leaf to put the residual in

    def explain(self, best: int, out: bytearray) -> None:
        """A modality's part is what it adds over having all its features at their centres.

        The feature named is the one, in the leading modality, whose return to its centre takes away most.
        """
        words, other, count = self._words, self._other_parts, self._modalities
        first = best * count if self._outputs > 1 else 0
        held = array("I", words)
        for i in range(len(words)):
            words[i] = _CENTRE
        self.walk(self._present, other)
        words[:] = held
        leader = most = 0
        for m in range(count):
            part = 0
            if self._present >> m & 1:
                part = (self._parts[first + m] - other[first + m]) * self._weights[m] >> 15
            out[1 + m] = 128 + max(-127, min(127, part))
            if part > most:
                leader, most = m, part
        out[0] = NO_FEATURE
        if most:
            least = ZERO * 2
            for i, modality in enumerate(self._task.modalities):
                if modality == leader and self.levels[i] != trees.ABSENT:
                    words[i] = _CENTRE
                    self.walk(1 << leader, other)
                    words[i] = held[i]
                    if other[first + leader] < least:
                        out[0], least = i, other[first + leader]

    def _weigh(self) -> None:
        """Set each modality's weight, in 256ths. Here they stay at one."""

    def _spread(self, clip: int, sums: ptr32) -> None:
        trees.scatter(sums, self._paths, self._task.shape, self._present, self._weights, self._residuals)
