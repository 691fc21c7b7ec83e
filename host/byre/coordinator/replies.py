"""Read the sparse vector in a node's reply.

The boards' decoder goes bit by bit, which under CPython would be most of a round. So a regular expression
cuts a sound vector into its entries. Anything else goes to the boards' decoder, which has the last word.
"""

import re
import struct
from array import array
from functools import lru_cache

import numpy as np

from byre.coordinator.phases import Vector
from byre_node import sparse
from byre_node.kernels.numbers import SHORT_ZERO

_HEADER = struct.Struct("<HBB")
_LONGEST_TAIL = 22  # bits
_CODE_BITS = 24
_REMEMBERED = 4096  # entries, for each code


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
    code = _code(rice, golomb)
    bits = f"{int.from_bytes(data[_HEADER.size :]):0{8 * (len(data) - _HEADER.size)}b}"
    entries = code.pieces.findall(bits)
    if len(entries[-1]) < 8 and "1" not in entries[-1]:  # padding
        entries.pop()
    if not (entries and code.entry.fullmatch(entries[-1])):
        return None
    packed = np.fromiter(map(code.__getitem__, entries), np.int64, len(entries))
    sums = np.zeros(length + 1)  # the first distance counts from before the start
    try:
        sums[(packed >> _CODE_BITS).cumsum()] = _values(step)[packed & (1 << _CODE_BITS) - 1]
    except IndexError:
        return None
    return sums[1:]


class _Code(dict[str, int]):
    """By an entry's bits, its distance from the one before, and below that its level's code."""

    def __init__(self, rice: int, golomb: int) -> None:
        self._rice, self._golomb = rice, golomb
        level = f"1.{{{_LONGEST_TAIL}}}"
        for tail in reversed(range(golomb, _LONGEST_TAIL)):
            level = f"(?:1.{{{tail}}}|0{level})"
        self.entry = re.compile(f"0{{0,255}}+1.{{{rice}}}{level}", re.DOTALL)
        self.pieces = re.compile(f"{self.entry.pattern}|.+", re.DOTALL)  # each entry, then whatever is left

    def __missing__(self, bits: str) -> int:
        if len(self) >= _REMEMBERED:
            self.clear()
        zeros = bits.index("1")
        end = zeros + 1 + self._rice
        distance = (zeros - 1 << self._rice) + int(bits[:end], 2) + 1
        found = self[bits] = distance << _CODE_BITS | int(bits[end:], 2) - (1 << self._golomb)
        return found


_code = lru_cache(32)(_Code)


@lru_cache(32)
def _values(step: int) -> Vector:
    """By a level's code."""
    codes = np.arange(65536 // step + 4)
    sizes = np.where(codes < 65536 // step, np.minimum(((codes >> 1) + 1) * step, 32767), 32767)
    return np.where(codes & 1, -sizes, sizes).astype(float)
