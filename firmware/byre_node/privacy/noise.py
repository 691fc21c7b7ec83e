"""Gaussian noise from a cryptographic generator."""

from hashlib import sha256
from struct import pack_into

from byre_node.compat import const, ptr32, seldom
from byre_node.kernels.noise import POOL_BYTES, add_gaussian

MAX_SIGMA = const(0x1000000)  # what the sampler's 32 bits allow


@seldom
def sigma_for(sensitivity_squared: int, cost: int) -> int:
    """The deviation at which a release costs `cost` millionths of (sensitivity / sigma) ** 2.

    It is one more than a continuous Gaussian needs. The extra variance is that of a randomised rounding,
    so the discrete Gaussian is a function of the continuous one, and as private (Peikert 2010, theorem 3.1).
    """
    variance = sensitivity_squared * 1000000 // max(1, cost) + 1
    low, high = 4, MAX_SIGMA
    while low < high:
        middle = (low + high) >> 1
        if middle * middle >= variance:
            high = middle
        else:
            low = middle + 1
    if low == MAX_SIGMA:
        raise ValueError("the cost is too small")
    return low + 1


class Noise:
    """SHA-256 in counter mode. `occasion` must never repeat, for a seeded board's entropy does."""

    def __init__(self, entropy: bytes, occasion: bytes) -> None:
        self._input = bytearray(sha256(entropy + occasion).digest() + bytes(4))  # a key, and the counter
        self._counter = 0
        self._pool = bytearray(POOL_BYTES)
        self._used = 8 * POOL_BYTES  # bits

    def add(self, sums: ptr32, at: int, end: int, sigma: int) -> int:
        """Add noise to some of sums[at:end], and return where to go on. A `sigma` of 0 adds none."""
        if not sigma:
            return end
        # Hashes make most of a round's garbage, so only the used part of the pool is renewed.
        for place in range(0, self._used + 7 >> 3, 32):
            pack_into("<I", self._input, 32, self._counter)
            self._pool[place : place + 32] = sha256(self._input).digest()
            self._counter += 1
        done = add_gaussian(0, 0, sums, at, end, sigma, self._pool)
        self._used = done & 4095
        return done >> 12
