import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from byre.coordinator import long_vectors
from byre.coordinator.replies import unpack_sums


@settings(max_examples=25)
@given(
    st.integers(0, 99), st.sampled_from([0.001, 0.05, 1]), st.integers(16, 6000), st.sampled_from([2, 9000])
)
def test_the_boards_decoder_reads_what_was_sent(seed, density, limit, spread):
    rng = np.random.default_rng(seed)
    levels = np.rint(rng.laplace(0, spread, 9000) * (rng.random(9000) < density)).clip(-32000, 32000)
    code, sent = long_vectors.compress(levels, limit)
    assert len(code) <= limit
    assert np.array_equal(unpack_sums(code, len(levels)), sent)
    assert np.all(np.abs(levels - sent) <= np.abs(levels))


def test_it_removes_nearly_as_much_error_as_the_full_search(monkeypatch):
    levels = np.rint(np.random.default_rng(0).laplace(0, 900, 20000))
    quick = long_vectors.compress(levels, 1500)[1]
    monkeypatch.setattr(long_vectors, "_LONG", 10**9)
    full = long_vectors.compress(levels, 1500)[1]
    removed = [np.sum(levels**2 - (levels - sent) ** 2) for sent in (quick, full)]
    assert removed[0] > 0.9 * removed[1]
