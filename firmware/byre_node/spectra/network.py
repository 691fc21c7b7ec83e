"""NNPLS's network: one hidden layer of ReLUs and a linear output, in fixed point.

Each unit's weights end with its bias, and the output's come last. A unit is a PLS score, which is centred, so
its ReLU bends at KNEE and not at 0: the untrained network is then the PLS model, and not half of it.
"""

from struct import unpack

from byre_node.compat import const, ptr16, zeros
from byre_node.spectra.kernels import short_dot
from byre_node.spectra.rows import LARGEST, UNIT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

NETWORK_FORMAT = const("<BBxxii")  # inputs, hidden units, and the target's mean and deviation in 256ths
_NETWORK_BYTES = const(12)
ONE = const(4096)  # as a weight
KNEE = const(-3072)
MAX_UNITS = const(63)  # of either layer


class Network:
    def __init__(self, file: "IO[bytes]") -> None:
        head = file.read(_NETWORK_BYTES)
        if len(head) < _NETWORK_BYTES or max(head[:2]) > MAX_UNITS:
            raise ValueError("not a network")
        self.inputs: int = head[0]
        self.hidden: int = head[1]
        self._mean, self._deviation = unpack(NETWORK_FORMAT, head)[2:]
        self.output_at = self.hidden * (self.inputs + 1)
        self.weights = zeros("H", self.output_at + self.hidden + 1)
        file.readinto(self.weights)  # type: ignore[attr-defined]
        self.activations = zeros("H", self.hidden + 1)
        self.activations[-1] = 32768 + UNIT

    def forward(self, inputs: ptr16) -> int:
        """In deviations times UNIT. The inputs are biased by 32768, and are followed by UNIT."""
        width = self.inputs + 1
        for unit in range(self.hidden):
            total = short_dot(width, 0, self.weights, unit * width, inputs)
            self.activations[unit] = 32768 + min(max(total, KNEE), LARGEST)
        return short_dot(self.hidden + 1, 0, self.weights, self.output_at, self.activations)

    def predict(self, inputs: ptr16) -> int:
        return self._mean + self.forward(inputs) * self._deviation // UNIT + 128 >> 8
