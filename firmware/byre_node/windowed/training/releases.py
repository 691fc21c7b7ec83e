"""The only things that a node computes for the coordinator: sums over training units, called releases.

Changing one reading replaces one unit, so each release states how far one unit can move its sums. That sets
its noise. A unit's weight is shared equally among its labelled windows. In `add`, `ways` is the number of
those windows, and `turn` is the unit's place in the history. `add` runs with the heap locked, so it must make
no object.
"""

from struct import unpack_from

from byre_node.compat import const, ptr16, ptr32, seldom
from byre_node.kernels.numbers import ZERO, root
from byre_node.kernels.trees import ABSENT, CERTAIN, RESIDUAL, softmax
from byre_node.windowed.model import READY
from byre_node.windowed.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.privacy.gate import Gate
    from byre_node.windowed.learners import Learner

UNIT = const(60)  # what one unit counts for
ERROR_SHARE = const(32)  # a gradient's count of errors takes this fraction of its cost
BINS = const(32)
HISTOGRAMS = const(12)  # the most features in one release of them
_REACH = const(28)  # a typical feature's distance from its centre, in levels, before a summary clips it
# Top k, clip, local steps, divisor, retention and feedback; then each class's weight.
GRADIENT_FORMAT = const("<HHBIHH")
MAX_STEPS = const(20)  # each local step writes the model to flash
_GRADIENT_BYTES = const(13)
COMPARISON_FORMAT = const("<hHBB")  # the correction's mean and its clip, as logits; each class's weight
WHOLE = const(4096)  # what a unit adds at most to a comparison, either way
CORRECTING = const(8)  # the number of the first of CORRECTING_RELEASES; FedLO's come before


def is_held_out(unit: ptr16) -> bool:
    """Whether a unit is among the quarter that judge a correction and never train it.

    Each animal's units are held out in stretches of 11 days.
    """
    return not unit[0] + (unit[2] >> 14) & 3


class Census:
    """Units in each class."""

    name = "census"
    steps = 1
    unlabelled = False  # whether a unit with no label counts too, as one more class
    is_long = False  # whether it has a sum for each parameter; a plug-in may hold its own copy of Gradient
    top_k = 0
    feedback = 0  # how much of what the last reply left out is added to this one, in 4096ths

    sums: ptr32  # the trainer gives them once it knows `count`; a gradient's entries have 16 bits

    def __init__(self, task: Task, learner: "Learner", arguments: bytes) -> None:
        self._learner = learner
        self.count = task.classes
        self.sensitivity_squared = 2 * UNIT * UNIT
        self._prepare(task, arguments)

    def _prepare(self, task: Task, arguments: bytes) -> None:
        pass

    def price(self, gate: "Gate", cost: int) -> None:
        """Settle the noise that `cost` buys, before anything is paid."""
        self.sigma = gate.sigma(self.sensitivity_squared, cost)

    def add(self, unit: ptr16, at: int, label: int, ways: int, turn: int) -> None:
        if self._learner.look(unit, at):
            self.sums[label] += UNIT // ways


class Histogram(Census):
    """Of each of the features that the arguments list, standardised."""

    name = "histogram"
    unlabelled = True

    @seldom
    def _prepare(self, task: Task, arguments: bytes) -> None:
        if max(arguments) >= task.features:
            raise ValueError("no such feature")
        self._features = arguments
        self.count = len(arguments) * BINS
        self.sensitivity_squared *= len(arguments)

    def add(self, unit: ptr16, at: int, label: int, ways: int, turn: int) -> None:
        self._learner.look(unit, at)
        for i in range(len(self._features)):
            level = self._learner.levels[self._features[i]]
            if level != ABSENT:
                self.sums[i * BINS + (level >> 2)] += UNIT // ways


def summary_weights(features: int) -> tuple[int, int]:
    """The norm to which a summary clips a window's levels, and what a feature's presence counts for."""
    return root(_REACH * _REACH * features), _REACH // 2


class Summary(Histogram):
    """How often each listed feature is present; then for each class, its units and each feature's sum."""

    name = "summary"

    @seldom
    def _prepare(self, task: Task, arguments: bytes) -> None:
        super()._prepare(task, arguments)
        self.count = len(arguments) + (task.classes + 1) * (1 + len(arguments))
        self._bound, self._presence = summary_weights(len(arguments))
        # A window may swing to its opposite or change class, and gain or lose any feature.
        self.sensitivity_squared = (4 * self._bound**2 + len(arguments) * self._presence**2) * UNIT * UNIT

    def add(self, unit: ptr16, at: int, label: int, ways: int, turn: int) -> None:
        if self._learner.look(unit, at):
            sums, levels = self.sums, self._learner.levels
            weight, bound = UNIT // ways, self._bound
            square = i = 0
            for feature in self._features:
                square += ((levels[feature] & 127) - 64) ** 2
            norm = max(bound, root(square) + 1)
            row = len(self._features) + label * (1 + len(self._features))
            sums[row] += bound * weight
            for feature in self._features:
                level = levels[feature]
                if level != ABSENT:
                    sums[i] += self._presence * weight
                    size = abs(level - 64) * weight * bound // norm
                    sums[row + 1 + i] += size if level > 64 else -size
                i += 1


class Evaluation(Census):
    """For no and for yes, a histogram of the logit in halves from -8 to 8."""

    name = "evaluation"

    def _prepare(self, task: Task, arguments: bytes) -> None:
        self.count = 2 * BINS

    def add(self, unit: ptr16, at: int, label: int, ways: int, turn: int) -> None:
        if self._learner.score(unit, at) >= 0:
            place = max(0, min(BINS - 1, ((self._learner.logits[1] - ZERO) >> 10) + BINS // 2))
            self.sums[min(label, 1) * BINS + place] += UNIT // ways


class Gradient(Census):
    """The clipped descent direction. `errors` is the weight of the windows that the model gets wrong."""

    name = "gradient"
    is_long = True

    @seldom
    def _prepare(self, task: Task, arguments: bytes) -> None:
        if len(arguments) != _GRADIENT_BYTES + task.classes:
            raise ValueError("bad gradient arguments")
        self.top_k, self._clip, self.steps, self.divisor, self.retention, self.feedback = unpack_from(
            GRADIENT_FORMAT, arguments
        )
        self._weights = arguments[_GRADIENT_BYTES:]
        sound = 0 < self.steps <= MAX_STEPS and 0 < self._clip <= 2 * RESIDUAL and 0 < self.divisor < 1 << 22
        if not sound or max(self.retention, self.feedback) > 4096:
            raise ValueError("bad gradient arguments")
        self.count, self.errors = task.parameters, 0
        self.sensitivity_squared = 4 * self._learner.norm_squared(self._clip)

    @seldom
    def price(self, gate: "Gate", cost: int) -> None:
        error_cost = max(1, cost // ERROR_SHARE)
        self.sigma = gate.sigma(self.sensitivity_squared, cost - error_cost)
        self.error_sigma = gate.sigma(255 * 255, error_cost)

    def add(self, unit: ptr16, at: int, label: int, ways: int, turn: int) -> None:
        learner = self._learner
        corrects = learner.scaling[READY] >> 1
        if not (corrects and is_held_out(unit)):
            weight = self._weights[label]
            # Clipping alone would level a unit's residuals, and with them what the first-week score has done.
            share = (weight + (ways >> 1)) // ways or 1 if corrects else weight
            if 0 <= learner.learn(unit, at, label, share, turn, self._clip // ways, self.sums) != label:
                self.errors += weight // ways


class Cases(Census):
    """Units that are labelled yes."""

    def _prepare(self, task: Task, arguments: bytes) -> None:
        self.count, self.sensitivity_squared = 1, UNIT * UNIT

    def add(self, unit: ptr16, at: int, label: int, ways: int, turn: int) -> None:
        if label == 1 and self._learner.look(unit, at):
            self.sums[0] += UNIT // ways


class Comparison(Census):
    """Over the units that gradients leave out: the first-week score's error times the model's correction.

    It is positive where the correction raises missed cases and lowers false alarms.
    """

    name = "evaluation"

    @seldom
    def _prepare(self, task: Task, arguments: bytes) -> None:
        if len(arguments) != 6 or task.classes != 2:
            raise ValueError("bad comparison arguments")
        self._mean, self._clip, *self._weights = unpack_from(COMPARISON_FORMAT, arguments)
        if not self._clip:
            raise ValueError("bad comparison arguments")
        self.count, self.sensitivity_squared = 1, 4 * WHOLE * WHOLE

    def add(self, unit: ptr16, at: int, label: int, ways: int, turn: int) -> None:
        learner = self._learner
        if is_held_out(unit) and learner.score(unit, at) >= 0:
            correction = learner.logits[1] - ZERO - learner.uncorrected - self._mean
            learner.logits[1] -= correction
            softmax(learner.logits, 2, -1, learner.probabilities)
            error = min((CERTAIN - learner.probabilities[label]) * self._weights[label] // 255, 16384)
            size = min(abs(correction), self._clip) * WHOLE // self._clip * error // 16384 // ways
            self.sums[0] += size if (correction > 0) == label else -size


RELEASES = (Census, Histogram, Summary, Evaluation, Gradient)  # a request names one by its place
CORRECTING_RELEASES = (Cases, Comparison)
