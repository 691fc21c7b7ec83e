"""The coordinator's quick reading of a sparse vector must agree with the boards' decoder."""

from array import array

import numpy as np
import pytest

from byre.coordinator import replies
from byre_node import sparse


def test_sound_and_damaged_vectors_are_read_as_a_board_reads_them():
    rng, quick, refused = np.random.default_rng(0), 0, 0
    for _ in range(100):
        length = int(rng.integers(1, 400))
        levels = rng.normal(0, 10 ** rng.uniform(0, 4.5), length) * (rng.random(length) < rng.random())
        sums = array("H", (levels + 32768).clip(0, 65535).astype(int).tolist())
        sound = sparse.compress(sums, length, int(rng.integers(16, 200)))
        damaged = [bytearray(sound) for _ in range(30)]
        for data in damaged:
            data[rng.integers(min(len(data), rng.choice([4, 999])))] ^= 1 << int(rng.integers(8))
        for data in (sound, sound[:-1], sound + b"\0", sound + b"\1", sound[:2], *damaged):
            try:
                sparse.expand(bytes(data), sums, length)
            except ValueError:
                refused += 1
                with pytest.raises(ValueError, match="not a sparse vector"):
                    replies.unpack_sums(memoryview(data), length)
            else:
                quick += replies._by_entries(data, length) is not None
                assert (replies.unpack_sums(memoryview(data), length) + 32768).tolist() == sums.tolist()
    assert quick > 500 and refused > 500
