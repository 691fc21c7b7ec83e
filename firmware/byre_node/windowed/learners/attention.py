"""FedRS's fusion: a two-layer network looks at every feature and weighs the modalities' logits.

The weights are a softmax over the modalities present, times their number. After the leaves come the hidden
layer's rows and then the output layer's. In training, every fourth unit goes through the network and
trains it. The others train the leaves under equal weights: that is a third of the work, and keeps each
modality's trees sound by themselves. The target is yes/no.
"""

from byre_node.compat import const, ptr16, zeros
from byre_node.kernels import attention
from byre_node.kernels.numbers import root
from byre_node.kernels.trees import softmax
from byre_node.windowed.learners import trees
from byre_node.windowed.model import Model
from byre_node.windowed.task import Task

BOOST = const(8)  # on the network's gradient, which hundreds of leaves would drown under one clip
EVERY = const(4)


def row_width(inputs: int) -> int:
    """With the bias, and padded to an even number."""
    return (inputs + 2) // 2 * 2


class Learner(trees.Learner):
    def __init__(self, task: Task, model: Model) -> None:
        super().__init__(task, model)
        shape = task.shape
        self._root_trees = root(4 * shape[-1])
        self._input_width, self._hidden_width = row_width(task.features), row_width(task.hidden)
        self._units, self._modalities = task.hidden, shape[2]
        self._inputs = bytearray(b"@" * self._input_width)  # the padding is zero, at its offset
        self._hidden = bytearray(self._hidden_width)
        self._hidden_at = 4 * shape[-1] << shape[0]
        self._output_at = self._hidden_at + task.hidden * self._input_width
        self._layer = zeros("I", max(task.hidden, shape[2]))
        self._equal, self._attended = self._weights, zeros("H", shape[2])
        self._shares = zeros("H", shape[2])
        self._above = zeros("H", shape[2])
        self._below = zeros("H", task.hidden)
        self._inputs_square = self._hidden_square = self._leaves_square = 0

    def norm_squared(self, clip: int) -> int:
        rounding = self._task.unit_windows * (root(len(self._leaves) - self._hidden_at) // 2 + 1)
        return (clip * (self._root_trees + (self._root_trees**2 < 4 * self._shape[-1])) + rounding) ** 2

    def _weigh(self, turn: int) -> None:
        if turn % EVERY:
            self._weights = self._equal
            return
        self._weights = self._attended
        network, layer = self._leaves, self._layer
        inputs, hidden, units, count = self._inputs, self._hidden, self._units, self._modalities
        self._inputs_square = attention.inputs(self.levels, self._features, inputs)
        attention.dense(self._hidden_at, 0, network, inputs, self._input_width, 64, units, layer)
        self._hidden_square = attention.rectify(layer, units, hidden)
        attention.dense(self._output_at, 0, network, hidden, self._hidden_width, 0, count, layer)
        softmax(layer, count, self._present, self._shares)
        self._leaves_square = attention.weigh(self._shares, self._present, self._shape, self._weights)

    def _learn_weights(self, turn: int, clip: int, sums: ptr16) -> None:
        if turn % EVERY == 0:
            above, below, hidden, at = self._above, self._below, self._hidden, self._output_at
            count, units, width = self._modalities, self._units, self._hidden_width
            square = self._leaves_square  # the gradient's squared norm for a residual of one, in 16ths
            square += self._hidden_square * attention.back_to_weights(
                self._parts, self._shares, self._weights, count, BOOST, above
            )
            square += self._inputs_square * attention.back_to_hidden(
                self._leaves, at, width, hidden, units, above, count, below
            )
            residual = attention.limit(self._residuals, clip * self._root_trees * 4 // (root(square) + 1))
            attention.outer(0, 0, sums, at, hidden, width, 0, above, count, residual)
            attention.outer(
                0, 0, sums, self._hidden_at, self._inputs, self._input_width, 64, below, units, residual
            )
