"""An ensemble of oblivious trees for each modality, with their logits summed.

The parameters are the leaves, by output, pack, tree and leaf. The scaling is each feature's centre, each
feature's gain, each output's bias, and what one step of a leaf is worth.
"""

from array import array

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.kernels import explain, trees
from byre_node.windowed.model import READY, Model
from byre_node.windowed.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.listing.lister import Lister

_LEAF_STEP = const(-3)  # in the scaling: in 16ths of the unit of a logit


class Learner:
    @seldom
    def __init__(self, task: Task, model: Model) -> None:
        self._task = task
        self._leaves, self.scaling = model.parameters, model.scaling
        shape = self._shape = task.shape
        self._features, self._classes, self._groups = task.features, task.classes, task.modalities
        self._attends = task.hidden  # then a subclass weighs the modalities; otherwise each weighs one
        self._present = self.uncorrected = 0
        self.start: Lister | None = None
        self._words = array("I", [0xC0C0C0C0] * task.features)  # each at its centre
        self._paths = zeros("I", shape[-1])
        self._parts = zeros("I", shape[1] * shape[2])
        self._weights = array("H", [256] * shape[2])
        self._residuals = zeros("I", shape[1])
        self._credits = zeros("I", task.features)
        self.walk(255)
        self._centre_paths = array("I", self._paths)
        self.levels = bytearray(task.features)
        self.logits = zeros("I", task.classes)
        self.probabilities = zeros("H", task.classes)

    def look(self, features: ptr16, at: int) -> int:
        return trees.standardise(
            features, at, self._features, self.scaling, self._groups, self.levels, self._words
        )

    def score(self, features: ptr16, at: int, turn: int = 0, distance: int = -1) -> int:
        scaling, count = self.scaling, self._features
        # This is `look`, without the cost of calling it for every example.
        present = trees.standardise(features, at, count, scaling, self._groups, self.levels, self._words)
        self._present = present
        if not present:
            return -1
        self.walk(present)
        if self._attends:
            self._weigh(turn)
        logits = self.logits
        trees.combine(self._parts, self._shape, present, self._weights, scaling, 2 * count, logits)
        corrects = scaling[READY] >> 1
        self.uncorrected = 0  # or one animal's live score could reach a release
        if corrects and self.start is not None:
            offset = (self.start.of_window(self.levels) if distance < 0 else distance) * corrects >> 3
            logits[1] += offset
            self.uncorrected = offset + scaling[2 * count] - 32768
        return trees.softmax(logits, self._classes, -1, self.probabilities)

    def walk(self, modalities: int) -> None:
        task, step = self._task, self.scaling[_LEAF_STEP]
        trees.walk(
            0,
            0,
            self._words,
            task.tests,
            task.cuts,
            self._leaves,
            self._paths,
            self._shape,
            modalities,
            step,
            self._parts,
        )

    def learn(self, unit: ptr16, at: int, label: int, weight: int, turn: int, clip: int, sums: ptr16) -> int:
        best = self.score(unit, at, turn)
        if best >= 0:
            shape, residuals = self._shape, self._residuals
            trees.residuals(self.probabilities, shape[1], label, weight, turn * 157 & 255, clip, residuals)
            if self._attends:
                self._learn_weights(turn, clip, sums)
            trees.scatter(0, 0, sums, self._paths, shape, self._present, self._weights, residuals)
        return best

    def norm_squared(self, clip: int) -> int:
        return clip * clip * 4 * self._shape[-1]  # each tree has one leaf to put the residual in

    def explain(self, best: int, out: bytearray) -> None:
        task, shape, credits = self._task, self._shape, self._credits
        output = best if shape[1] > 1 else 0
        explain.credit(
            0,
            0,
            self._paths,
            self._centre_paths,
            task.tests,
            self._leaves,
            shape,
            self._present,
            output,
            self._features,
            credits,
        )
        explain.rank(
            credits, self._features, self._groups, self._weights, self.scaling[_LEAF_STEP], shape[2], out
        )

    def _weigh(self, turn: int) -> None:
        """Set each modality's weight, in 256ths."""
        raise NotImplementedError

    def _learn_weights(self, turn: int, clip: int, sums: ptr16) -> None:
        raise NotImplementedError
