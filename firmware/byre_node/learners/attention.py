"""FedRS's fusion: a two-layer network looks at every feature and weighs the modalities' logits.

The weights are a softmax over the modalities present, times their number. After the leaves come the hidden
layer's rows and then the output layer's, each ending with its bias. The target is yes/no.
"""

from byre_node.compat import const, ptr16, zeros
from byre_node.kernels import attention
from byre_node.kernels.numbers import ZERO, root
from byre_node.kernels.trees import scatter, softmax
from byre_node.learners import trees
from byre_node.model import Model
from byre_node.task import Task

BOOST = const(4)  # on the network's gradient, which hundreds of leaves would drown under one clip


class Learner(trees.Learner):
    def __init__(self, task: Task, model: Model) -> None:
        super().__init__(task, model)
        shape = task.shape
        self._root_trees = root(4 * shape[-1])
        self._hidden_at = 4 * shape[-1] << shape[0]
        self._output_at = self._hidden_at + task.hidden * (task.features + 1)
        self._inputs = bytearray(task.features + 1)
        self._hidden = bytearray(task.hidden + 1)
        self._layer = zeros("I", max(task.hidden, shape[2]))
        self._shares = zeros("H", shape[2])
        self._above = zeros("H", shape[2])
        self._below = zeros("H", task.hidden)
        self._inputs_square = self._hidden_square = self._leaves_square = 0

    def norm_squared(self, clip: int) -> int:
        rounding = self._task.unit_windows * (root(len(self._leaves) - self._hidden_at) // 2 + 1)
        return (clip * self._root_trees + rounding) ** 2

    def _weigh(self) -> None:
        model, layer = self._leaves, self._layer
        inputs, hidden, shares = self._inputs, self._hidden, self._shares
        features, units, count = len(self.levels), len(self._below), len(shares)
        self._inputs_square = attention.inputs(self.levels, features, inputs)
        attention.dense(model, self._hidden_at, inputs, features + 1, 64, units, layer)
        self._hidden_square = attention.rectify(layer, units, hidden)
        attention.dense(model, self._output_at, hidden, units + 1, 0, count, layer)
        softmax(layer, count, self._present, shares)
        self._leaves_square = attention.weigh(shares, self._present, self._shape, self._weights)

    def _spread(self, clip: int, sums: ptr16) -> None:
        above, below = self._above, self._below
        hidden, residuals = self._hidden, self._residuals
        count, units = len(above), len(below)
        above_square = attention.back_to_weights(self._parts, self._shares, self._weights, count, BOOST, above)
        below_square = attention.back_to_hidden(self._leaves, self._output_at, hidden, units, above, count, below)
        # The gradient's squared norm for a residual of one, in 16ths, with every term rounded up.
        square = self._leaves_square + above_square * self._hidden_square + below_square * self._inputs_square
        most = clip * self._root_trees * 4 // (root(square) + 1)
        residual = max(-most, min(most, residuals[0] - ZERO))
        residuals[0] = ZERO + residual
        scatter(sums, self._paths, self._shape, self._present, self._weights, residuals)
        attention.outer(sums, self._output_at, hidden, units + 1, 0, above, count, residual)
        attention.outer(sums, self._hidden_at, self._inputs, len(self._inputs), 64, below, units, residual)
