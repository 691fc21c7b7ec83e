"""Top-k sparsification: the largest entries of a vector, in a given number of bytes."""

from struct import pack, unpack_from

from byre_node.compat import const, ptr32
from byre_node.kernels import sparse
from byre_node.kernels.numbers import clear

_HEADER_BYTES = const(4)  # the step as a mantissa and a shift, then the two codes' parameters
MIN_BYTES = const(16)
_RUNGS = const(232)  # eight thresholds to an octave, up to 2 ** 29


def compress(sums: ptr32, count: int, limit_bytes: int, top_k: int = 0) -> bytearray:
    """Encode as much of sums[:count] as fits, and leave in `sums` what was not sent.

    `top_k` also limits the number of entries; the bytes that it frees make the values finer.
    """
    room = (limit_bytes - _HEADER_BYTES) * 8

    def attempt(threshold: int, step: int) -> "tuple[int, int, int, int, int] | None":
        kept, golomb = divmod(sparse.survey(sums, count, threshold, step), 32)
        if kept * 3 > room or kept > top_k > 0:
            return None
        rice = 0
        while kept and kept << rice + 1 <= count - kept // 2:
            rice += 1
        golomb = max(1, golomb)
        bits = sparse.encode(sums, count, threshold, step, rice, golomb, out, 0)
        return (threshold, step, rice, golomb, bits) if bits <= room else None

    out = bytearray()
    best = (0x3FFFFFFF, 1, 0, 1, 0)
    low, high = 0, _RUNGS
    while low < high:
        rung = (low + high) >> 1
        step = (8 + (rung & 7)) << (rung >> 3) >> 3
        # Below three quarters of a step, an entry removes less error than its bits would elsewhere.
        found = attempt(step - (step >> 2), step)
        if found:
            best, high = found, rung
        else:
            low = rung + 1
    while top_k and best[1] > 1:
        found = attempt(best[0], best[1] >> 1)
        if not found:
            break
        best = found
    threshold, step, rice, golomb, bits = best
    out = bytearray((bits + 7) >> 3)
    sparse.encode(sums, count, threshold, step, rice, golomb, out, 1)
    shift = 0
    while step >> shift > 255:
        shift += 1
    return bytearray(pack("<BBBB", step >> shift, shift, rice, golomb)) + out


def expand(data: bytes, sums: ptr32, count: int) -> int:
    """Set sums[:count] to the vector in `data`, and return its number of entries. Raises ValueError."""
    entries = -1
    if len(data) >= _HEADER_BYTES:
        step, shift, rice, golomb = unpack_from("<BBBB", data)
        if step and shift < 23 and rice < 30 and golomb < 30:
            clear(sums, count)
            bits = bytearray(data)
            entries = sparse.decode(bits, 32, len(bits) * 8, step << shift, rice, golomb, sums, count)
    if entries < 0:
        raise ValueError("not a sparse vector of %d entries" % count)
    return entries
