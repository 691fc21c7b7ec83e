"""Ridge regression in fixed point, from sums of products, for many penalties."""

import asyncio

from byre_node.compat import const, zeros
from byre_node.spectra.kernels import WIDE_ONE, WIDE_ZERO, accumulate, wide_dot
from byre_node.spectra.sums import whole_root

BIAS = const(0x100000)  # added to each value, which is smaller than this
BITS = const(16)  # of a coefficient's fraction
_LEAST_PIVOT = const(64)  # over what rounding can take from one


class Ridge:
    """Regresses each of the last two of `width` columns on the others.

    Row i of the lower triangle has two words for each column up to i. They first hold the sums of products,
    as lanes. After `close`, the row's first half holds correlations, and its second a Cholesky factor.
    """

    def __init__(self, width: int) -> None:
        self._rows = [zeros("I", 2 * i + 2) for i in range(width)]
        self._values = zeros("I", width)
        self._roots: list[int] = []  # each column's deviation, times 256 * count
        self.totals = [0] * width
        self.count = 0

    def add(self, values: list[int]) -> None:
        self.count += 1
        for i, value in enumerate(values):
            self._values[i] = value + BIAS
            self.totals[i] += value
            accumulate(0, 0, self._values, i + 1, self._rows[i], value, 0)

    def close(self) -> int:
        """After the last `add`. Returns the slope of the last column but one on the last."""
        roots = self._roots
        for i, row in enumerate(self._rows):
            roots.append(whole_root(self._moment(i, i)))
            for j in range(i + 1):
                row[j] = self._moment(i, j) * WIDE_ONE // (roots[i] * roots[j]) + WIDE_ZERO
        return ((self._rows[-1][len(roots) - 2] - WIDE_ZERO) * roots[-2] << BITS) // (roots[-1] * WIDE_ONE)

    async def solve(self, penalties: list[int]) -> list[list[int]]:
        """The coefficients for each of the two columns. A penalty is added to its input's variance."""
        rows, inputs = self._rows, len(penalties)
        # Each input is scaled so that its variance and its penalty come to one.
        roots = [
            whole_root(root * root + (penalties[i] * self.count**2 << 16))
            for i, root in enumerate(self._roots[:inputs])
        ]
        shares = [self._roots[i] * WIDE_ONE // root for i, root in enumerate(roots)] + [WIDE_ONE] * 2
        pivots: list[int] = []
        for i, row in enumerate(rows):
            await asyncio.sleep(0)
            start = i + 1
            for j in range(min(i, inputs)):
                entry = ((row[j] - WIDE_ZERO) * shares[i] >> 28) * shares[j] >> 28
                entry -= wide_dot(start, 0, row, rows[j], j - i, start + j)
                row[start + j] = min(max(entry * WIDE_ONE // pivots[j], -WIDE_ONE), WIDE_ONE) + WIDE_ZERO
            if i < inputs:
                left = max(0, WIDE_ONE - wide_dot(start, 0, row, row, 0, start + i))
                pivots.append(whole_root((left + _LEAST_PIVOT) * WIDE_ONE))
        answers = []
        for column in (inputs, inputs + 1):
            found = [rows[column][column + 1 + j] - WIDE_ZERO for j in range(inputs)]
            for i in range(inputs - 1, -1, -1):
                row, part = rows[i], found[i] * WIDE_ONE // pivots[i]
                for j in range(i):
                    found[j] -= (row[i + 1 + j] - WIDE_ZERO) * part >> 28
                found[i] = part * self._roots[column] // roots[i] >> 28 - BITS
            answers.append(found)
        return answers

    def _moment(self, i: int, j: int) -> int:
        """The covariance of two columns, times (256 * count) ** 2."""
        row = self._rows[i]
        products = ((row[2 * j + 1] ^ WIDE_ZERO) - WIDE_ZERO << 30) + row[2 * j] - BIAS * self.totals[i]
        return self.count * products - self.totals[i] * self.totals[j] << 16
