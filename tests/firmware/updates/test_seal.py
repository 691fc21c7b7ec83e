import hmac

from hypothesis import given
from hypothesis import strategies as st

from byre_node import crypto
from byre_node.updates import seal

KEYS = st.binary(min_size=32, max_size=32)


@given(KEYS, st.binary(max_size=300), st.integers(0, 10_000))
def test_a_signature_is_hmac_and_fails_for_any_changed_bit(key, message, bit):
    signed = bytearray(crypto.hmac(key, message) + message)
    assert signed[:32] == hmac.digest(key, message, "sha256") and seal.is_signed(key, bytes(signed))
    signed[bit // 8 % len(signed)] ^= 1 << bit % 8
    assert not seal.is_signed(key, bytes(signed))


@given(KEYS, st.binary(min_size=16, max_size=seal.PIECE_BYTES))
def test_no_two_pieces_share_a_key_stream(key, data):
    hidden = seal.crypt(key, 1, 0, data)
    assert seal.crypt(key, 1, 0, hidden) == data
    assert hidden not in (data, seal.crypt(key, 2, 0, data), seal.crypt(key, 1, seal.PIECE_BYTES, data))
