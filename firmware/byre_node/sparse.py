"""Top-k sparsification: the largest entries of a vector, in a given number of bytes."""

from struct import pack_into, unpack_from

from byre_node.compat import const, ptr16
from byre_node.kernels import sparse
from byre_node.kernels.vectors import clear, move

_HEADER_BYTES = const(4)  # the step, then the two codes' parameters
MIN_BYTES = const(16)
_RUNGS = const(128)  # eight steps to an octave, up to 2 ** 16


def compress(sums: ptr16, count: int, limit_bytes: int, top_k: int = 0) -> bytearray:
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
    best = (65536, 1, 0, 1, 0)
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
    out = bytearray(_HEADER_BYTES + (bits + 7 >> 3))
    pack_into("<HBB", out, 0, step, rice, golomb)
    sparse.encode(sums, count, threshold, step, rice, golomb, out, 8 * _HEADER_BYTES)
    return out


def expand(data: "bytes | memoryview", sums: ptr16, count: int) -> int:
    """Set sums[:count] to the vector in `data`, and return its number of entries. Raises ValueError."""
    entries = -1
    if len(data) >= _HEADER_BYTES:
        step, rice, golomb = unpack_from("<HBB", data)
        if step and rice < 24 and golomb < 24:
            clear(sums, count)
            entries = sparse.decode(data, _HEADER_BYTES, len(data), step, rice, golomb, sums, count)  # type: ignore[arg-type]
    if entries < 0:
        raise ValueError("not a sparse vector of %d entries" % count)
    return entries


def add_to(parameters: bytearray, data: "bytes | memoryview", scratch: ptr16) -> None:
    expand(data, scratch, len(parameters))
    move(parameters, scratch, len(parameters), 1)
