from array import array

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from byre.coordinator.replies import unpack_sums
from byre_node import frames, sparse

vectors = st.builds(
    lambda seed, length, scale: np.random.default_rng(seed).standard_t(3, length) * scale,
    st.integers(0, 2**32),
    st.integers(1, 900),
    st.sampled_from([0, 1, 40, 3000, 1e6]),
).map(lambda values: values.clip(-32768, 32767).astype(int))


def compress(values, limit_bytes, top_k=0):
    sums = array("H", (values + 32768).tolist())
    data = bytes(sparse.compress(sums, len(sums), limit_bytes, top_k))
    return data, unpack_sums(data, len(values)), np.array(sums, dtype=int) - 32768


@given(vectors, st.integers(sparse.MIN_BYTES, 600), st.sampled_from([0, 0, 1, 30]))
def test_what_is_sent_and_what_is_left_add_up(values, limit_bytes, top_k):
    data, sent, left = compress(values, limit_bytes, top_k)
    assert len(data) <= limit_bytes
    assert np.array_equal(sent + left, values)
    assert np.all(np.abs(left) <= np.abs(values))
    assert np.count_nonzero(sent) <= (top_k or len(values))
    if sent.any() and not sent.all():
        assert np.abs(values[sent != 0]).min() > np.abs(values[sent == 0]).max()


@given(vectors)
def test_with_room_enough_nothing_is_lost(values):
    values = values.clip(-32767)
    assert np.array_equal(compress(values, 5 * len(values) + 16)[1], values)


def test_a_lorawan_frame_carries_most_of_a_noisy_update():
    values = np.random.default_rng(0).normal(0, 2000, 512).astype(int)
    assert np.linalg.norm(compress(values, 198)[2]) < 0.25 * np.linalg.norm(values)


@settings(max_examples=500)
@given(st.binary(max_size=60), st.integers(1, 300))
def test_any_bytes_decode_within_bounds_or_are_refused(data, length):
    sums = array("H", [7] * (length + 1))
    try:
        entries = sparse.expand(b"\5\0" + data, sums, length)
    except ValueError:
        entries = None
    assert sums[length] == 7
    assert entries is None or entries == np.count_nonzero(np.array(sums[:length]) != 32768)


@given(
    st.integers(0, 255), st.integers(0, 2**32 - 1), st.binary(max_size=80), st.integers(0, 2**32), st.data()
)
def test_a_frame_comes_back_whole_and_any_damage_shows(kind, task, body, step, data):
    encoded = frames.encode(kind, task, body, step, task // 2)
    frame = frames.Frame(encoded)
    assert (frame.kind, frame.task, bytes(frame.body), frame.step, frame.model) == (
        kind,
        task,
        body,
        step,
        task // 2,
    )
    at = data.draw(st.integers(0, len(encoded) - 1))
    with pytest.raises(ValueError, match="frame"):
        frames.Frame(encoded[:at])
    encoded[at] ^= data.draw(st.integers(1, 255))
    with pytest.raises(ValueError, match="checksum"):
        frames.Frame(encoded)


def test_another_version_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(frames, "VERSION", 2)
        encoded = frames.encode(frames.ASK, 1)
    with pytest.raises(ValueError, match="version 2"):
        frames.Frame(encoded)
