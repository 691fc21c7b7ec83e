"""FedRS's fusion: a two-layer network looks at every feature and weighs the modalities' logits.

The weights are a softmax over the modalities present, times their number. After the trees' parameters
come the hidden layer's rows and then the output layer's, each ending with its bias. The target is yes/no.
"""

from byre_node.compat import const, ptr16, ptr32, zeros
from byre_node.kernels import attention
from byre_node.kernels.numbers import ZERO, root
from byre_node.kernels.trees import softmax
from byre_node.learners import trees
from byre_node.task import Task

BOOST = const(4)  # on the network's gradient, which hundreds of leaves would drown under one clip


class Learner(trees.Learner):
    def __init__(self, task: Task, vector: ptr16) -> None:
        super().__init__(task, vector)
        self._hidden_at = self._bias_at + 1
        self._output_at = self._hidden_at + task.hidden * (task.features + 1)
        self._inputs = zeros("H", task.features + 1)
        self._hidden = zeros("H", task.hidden + 1)
        self._inputs[-1] = self._hidden[-1] = attention.ONE
        self._layer = zeros("I", max(task.hidden, self._modalities))
        self._shares = zeros("H", self._modalities)
        self._above = zeros("H", self._modalities)
        self._below = zeros("H", task.hidden)
        self._inputs_square = self._hidden_square = 0

    def norm_squared(self, clip: int) -> int:
        rounding = self._task.unit_windows * (root(len(self._vector) - self._hidden_at) + 1)
        return (clip * root(self._trees) + rounding) ** 2

    def _weigh(self) -> None:
        task, vector, layer, count = self._task, self._vector, self._layer, self._modalities
        self._inputs_square = attention.inputs(self.levels, task.features, self._inputs)
        attention.dense(vector, self._hidden_at, self._inputs, task.features + 1, task.hidden, layer)
        self._hidden_square = attention.rectify(layer, task.hidden, self._hidden)
        attention.dense(vector, self._output_at, self._hidden, task.hidden + 1, count, layer)
        softmax(layer, count, self._present, self._shares)
        self._leaves_square = attention.weigh(self._shares, self._present, task.shape, self._weights)

    def _spread(self, clip: int, sums: ptr32) -> None:
        task, count = self._task, self._modalities
        above = attention.back_to_weights(self._parts, self._shares, self._weights, count, BOOST, self._above)
        below = attention.back_to_hidden(
            self._vector, self._output_at, self._hidden, task.hidden, self._above, count, self._below
        )
        # The gradient's squared norm for a residual of one, in 16ths, with every term rounded up.
        square = (
            self._leaves_square
            + ((above >> 12) + 1) * ((self._hidden_square >> 12) + 2)
            + ((below >> 12) + 1) * ((self._inputs_square >> 12) + 2)
        )
        most = clip * root(self._trees) * 4 // (root(square) + 1)
        residual = max(-most, min(most, self._residuals[0] - ZERO))
        self._residuals[0] = ZERO + residual
        super()._spread(clip, sums)
        attention.outer(sums, self._output_at, self._hidden, task.hidden + 1, self._above, count, residual)
        attention.outer(
            sums, self._hidden_at, self._inputs, task.features + 1, self._below, task.hidden, residual
        )
