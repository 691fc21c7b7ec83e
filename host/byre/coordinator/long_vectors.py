"""The boards' top-k code, for vectors so long that its search for a step takes CPython too long.

The search passes over the vector 14 times. Here it runs on a miniature with the same spread of sizes, and
the boards' kernel then encodes the whole vector, usually in one pass.
"""

import struct
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre_node import sparse
from byre_node.kernels import sparse as kernels
from byre_node.kernels.numbers import SHORT_ZERO

_HEADER = struct.Struct("<HBB")
_LONG = 8192
_LEAST_ENTRIES, _LEAST_BYTES = 512, 48  # of a miniature
_MOST_BITS = 64  # of an entry


def compress(levels: NDArray[Any], limit_bytes: int) -> tuple[bytes, NDArray[np.int32]]:
    """As much of these whole numbers as fits, and what was sent of each. They must fit 16 bits."""
    shrink = min(len(levels) // _LEAST_ENTRIES, limit_bytes // _LEAST_BYTES) if len(levels) >= _LONG else 1
    shrink = min(shrink, int(np.count_nonzero(levels)) // _LEAST_BYTES)  # or the entries would not show in it
    aim = limit_bytes
    while shrink > 1 and aim // shrink >= sparse.MIN_BYTES:
        ranked = np.argsort(np.abs(levels).astype(np.uint16), kind="stable")
        miniature = _sums(levels[np.sort(ranked[::-1][shrink // 2 :: shrink])])
        header = sparse.compress(miniature, len(miniature), aim // shrink + _HEADER.size)[: _HEADER.size]
        step, rice, golomb = _HEADER.unpack(header)
        sums, code = _sums(levels), header + bytearray(len(levels) * _MOST_BITS // 8)
        bits = kernels.encode(sums, len(sums), step - (step >> 2), step, rice, golomb, code, 8 * _HEADER.size)
        if (size := _HEADER.size + (bits + 7) // 8) <= limit_bytes:
            return bytes(code[:size]), _sent(levels, sums)
        aim = int(0.95 * aim * limit_bytes / size)
    sums = _sums(levels)
    return bytes(sparse.compress(sums, len(sums), limit_bytes)), _sent(levels, sums)


def _sums(levels: NDArray[Any]) -> "array[int]":
    return array("H", (levels + SHORT_ZERO).astype(np.uint16).tobytes())


def _sent(levels: NDArray[Any], left: "array[int]") -> NDArray[np.int32]:
    return (levels + SHORT_ZERO - np.frombuffer(left, np.uint16)).astype(np.int32)
