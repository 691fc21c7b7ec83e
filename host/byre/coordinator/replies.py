"""Read the sparse vector in a node's reply.

The boards' decoder goes bit by bit, which under CPython would be most of a round. So a regular expression
cuts a sound vector into its entries. Anything else goes to the boards' decoder, which has the last word.
"""

import re
import struct
from array import array
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from byre.coordinator.phases import Vector
from byre_node import sparse
from byre_node.kernels.numbers import SHORT_ZERO

_HEADER = struct.Struct("<HBB")
_LONGEST_TAIL = 22  # bits
_CODE_BITS = 24


def unpack_sums(data: bytes | memoryview, length: int) -> Vector:
    """Raises ValueError if `data` is no vector of this length."""
    if (found := _by_entries(data, length)) is not None:
        return found
    sums = array("H", bytes(2 * length))
    sparse.expand(data, sums, length)
    return np.array(sums, dtype=np.float64) - SHORT_ZERO


def _by_entries(data: bytes | memoryview, length: int) -> Vector | None:
    if len(data) <= _HEADER.size:
        return None
    step, rice, golomb = _HEADER.unpack_from(data)
    if not step or max(rice, golomb) > _LONGEST_TAIL:
        return None
    pattern, read = _code(rice, golomb)
    bits = f"{int.from_bytes(data[_HEADER.size :]):0{8 * (len(data) - _HEADER.size)}b}"
    entries = [*filter(None, pattern.findall(bits))]
    padding = bits[len("".join(entries)) :]
    if not entries or len(padding) > 7 or "1" in padding:
        return None
    packed = np.fromiter(map(read, entries), np.int64, len(entries))
    places, codes = (packed >> _CODE_BITS).cumsum() - 1, packed & (1 << _CODE_BITS) - 1
    if places[-1] >= length:
        return None
    sizes = np.where(codes < 65536 // step, np.minimum(((codes >> 1) + 1) * step, 32767), 32767)
    sums = np.zeros(length)
    sums[places] = np.where(codes & 1, -sizes, sizes)
    return sums


@lru_cache(32)
def _code(rice: int, golomb: int) -> tuple[re.Pattern[str], Callable[[str], int]]:
    """A pattern that finds each entry's bits, or "" for all from where there is none; and their reader."""
    level = f"1.{{{_LONGEST_TAIL}}}"
    for tail in reversed(range(golomb, _LONGEST_TAIL)):
        level = f"(?:1.{{{tail}}}|0{level})"

    @lru_cache(4096)
    def read(bits: str) -> int:
        """The distance from the entry before, and below it the level's code."""
        zeros = bits.index("1")
        end = zeros + 1 + rice
        distance = (zeros - 1 << rice) + int(bits[:end], 2) + 1
        return distance << _CODE_BITS | int(bits[end:], 2) - (1 << golomb)

    return re.compile(f"(0{{0,255}}1.{{{rice}}}{level})|.+"), read
