"""A node's turn at NNPLS: blend in its own PLS, take steps of Adam, and give the change in the weights."""

import asyncio
from array import array
from binascii import crc32
from struct import pack

from byre_node.compat import const, ptr16, ptr32, zeros
from byre_node.kernels.numbers import ZERO
from byre_node.privacy.noise import Noise
from byre_node.spectra.kernels import adam, fill, short_add, short_dot
from byre_node.spectra.network import KNEE, ONE, Network
from byre_node.spectra.rows import LARGEST, UNIT
from byre_node.spectra.sums import Sums, add_all, whole_root
from byre_node.spectra.task import NONE

SAMPLES_A_COMPONENT = const(8)  # a node with fewer has fewer components, and pads the rest with zeros
_FINE = const(48)  # bits after the point in local PLS, whose variances span eight powers of ten


def sensitivity(clip: int, count: int) -> int:
    """Of a sum of gradients. Rounding adds up to a half to each of a gradient's `count` entries."""
    return 2 * clip + whole_root(count)


class Learner:
    """`column` is the target's, in the projection."""

    def __init__(self, sums: Sums, network: Network, column: int) -> None:
        self._sums = sums
        self._network = network
        self._column = column
        self.samples = sum(1 for _ in sums.projected(network.inputs, column, 1))

    async def blend(self, variances: ptr32, share: int) -> None:
        """Move `share` 256ths of the way to this node's own PLS model, with its signs aligned."""
        network, weights = self._network, self._network.weights
        width = network.inputs + 1
        components = min(network.hidden, self.samples // SAMPLES_A_COMPONENT)
        own = zeros("H", width + 1)  # a component's rotation, its bias, and its loading
        fitter = _LocalPls(self._sums, network.inputs, variances)
        await self._sums.gram(network.inputs, self._column, 1, NONE, 0)
        fitter.begin()
        for unit in range(network.hidden):
            await asyncio.sleep(0)
            component = fitter.component() if unit < components else [0] * len(own)
            for i, value in enumerate(component):
                own[i] = 32768 + min(max(value * ONE >> _FINE, -LARGEST), LARGEST)
            sign = -1 if short_dot(network.inputs, 0, weights, unit * width, own) < 0 else 1
            for i in range(len(own)):
                at = unit * width + i if i < width else network.output_at + unit
                weights[at] += (sign * (own[i] - 32768) - (weights[at] - 32768)) * share + 128 >> 8

    async def descend(self, steps: int, rate: int, clip: int, size: int, noise: Noise, sigma: int) -> None:
        """Whole-batch steps. If the node has fewer than `size` samples, some of them are drawn again."""
        network, moments = self._network, self._sums.lanes
        count, size = len(network.weights), max(size, self.samples, 1)
        gradient = zeros("I", count)
        for i in range(count):
            moments[2 * i], moments[2 * i + 1] = 32768, 0
        first = second = 0
        for step in range(steps):
            fill(gradient, count, ZERO)
            for place, chosen in enumerate(self._sums.projected(network.inputs, self._column, 1)):
                await asyncio.sleep(0)
                lot = crc32(pack("<II", step, place)) % self.samples
                for _ in range(size // self.samples + (lot < size % self.samples)):
                    self._add_gradient(chosen, gradient, clip)
            add_all(noise, gradient, sigma)
            first, second = 256 + first * 9 // 10, 256 + second * 999 // 1000
            # How many samples have a label is private, so under noise it must not scale the step.
            examples = 1 + sigma // 256 if sigma else size
            adam(count, network.weights, gradient, moments, examples, first, second + 128 >> 8, rate)

    def _add_gradient(self, chosen: ptr16, gradient: ptr32, clip: int) -> None:
        """Of half the squared error, no longer than `clip`, in which ONE is one."""
        network = self._network
        activations, width = network.activations, network.inputs + 1
        error = min(max(network.forward(chosen) - (chosen[-1] - 32768), -8 * UNIT), 8 * UNIT)
        factors = [
            error * (network.weights[network.output_at + unit] - 32768) // ONE
            if activations[unit] > 32768 + KNEE
            else 0
            for unit in range(network.hidden)
        ]
        square = sum(factor * factor for factor in factors) * _square(chosen, width)
        length = whole_root(square + error * error * _square(activations, len(activations)))
        factors.append(error)
        if length > clip << 8:
            factors = [abs(each) * (clip << 8) // length * (1 if each > 0 else -1) for each in factors]
        for unit in range(network.hidden):
            short_add(width, factors[unit], gradient, unit * width, chosen)
        short_add(len(activations), factors[-1], gradient, network.output_at, activations)


def _square(values: ptr16, count: int) -> int:
    total = 0
    for i in range(count):
        total += (values[i] - 32768) * (values[i] - 32768)
    return total


def _inner(left: "list[int] | array[int]", right: "list[int] | array[int]") -> int:
    return sum(a * b for a, b in zip(left, right)) >> _FINE


class _LocalPls:
    """PLS from the Gram matrix in the lanes. The inputs are whitened, and `variances` undo that."""

    def __init__(self, sums: Sums, inputs: int, variances: ptr32) -> None:
        self._sums = sums
        self._inputs = inputs
        self._variances = variances
        self._rotations: list[array[int]] = []

    def begin(self) -> None:
        inputs = self._inputs
        self._total = max(1, self._entry(inputs, inputs))
        self._means = [(self._entry(inputs, i) << _FINE) // self._total for i in range(inputs)]
        label_mean = self._entry(inputs + 1, inputs)
        self._left = [  # the covariance with the label that no component has yet explained
            ((self._entry(inputs + 1, i) << _FINE) - label_mean * self._means[i]) // self._total
            for i in range(inputs)
        ]

    def component(self) -> list[int]:
        """The next rotation, scaled to a score of unit variance; its bias; and its loading on the label."""
        rotation = [value * self._variances[i] for i, value in enumerate(self._left)]
        for _ in range(2):  # the second pass removes the first one's rounding
            product = self._times(rotation)
            for earlier in self._rotations:
                overlap = _inner(earlier, product)
                rotation = [value - (overlap * part >> _FINE) for value, part in zip(rotation, earlier)]
        product = self._times(rotation)
        deviation = whole_root(max(1, _inner(rotation, product)) << _FINE)
        if max(abs(value) for value in rotation) >= 64 * deviation:  # its samples span no more
            return [0] * (self._inputs + 2)
        rotation = [(value << _FINE) // deviation for value in rotation]
        loading = _inner(rotation, self._left)
        self._left = [value - loading * part // deviation for value, part in zip(self._left, product)]
        self._rotations.append(array("q", rotation))
        return rotation + [-_inner(rotation, self._means), loading]

    def _entry(self, row: int, column: int) -> int:
        return self._sums.get(row * (row + 1) // 2 + column)

    def _times(self, vector: list[int]) -> list[int]:
        """The inputs' covariance times it."""
        product = [0] * self._inputs
        for i in range(self._inputs):
            for j in range(i + 1):
                entry = self._entry(i, j)
                product[i] += entry * vector[j]
                if j < i:
                    product[j] += entry * vector[i]
        centre = _inner(self._means, vector)
        return [value // self._total - (mean * centre >> _FINE) for value, mean in zip(product, self._means)]
