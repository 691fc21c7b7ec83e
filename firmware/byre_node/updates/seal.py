"""Sign orders and hide updates with a node's own key, which the cable writes and no broker sees.

Some ports have neither `hmac` nor `cryptolib`, so both are made of SHA-256.
"""

from hashlib import sha256
from struct import pack

from byre_node.compat import const
from byre_node.crypto import hmac

SIGNATURE_BYTES = const(32)
PIECE_FORMAT = const("<HI")  # the file's place in the update, with 0 for its manifest; an offset
PIECE_BYTES = const(480)  # whole blocks of the key stream
PIECES_AT_ONCE = const(8)


def is_signed(key: bytes, signed: bytes) -> bool:
    """Comparing their hashes takes a time that tells nothing of the right signature."""
    expected = hmac(key, signed[SIGNATURE_BYTES:])
    return sha256(expected).digest() == sha256(signed[:SIGNATURE_BYTES]).digest()


def stream_key(key: bytes, manifest_hash: str) -> bytes:
    """Each update has its own. An order starts with "{", so this is no order's signature."""
    return hmac(key, b"stream " + manifest_hash.encode())


def crypt(stream: bytes, place: int, offset: int, data: "bytes | memoryview") -> bytearray:
    """Encrypt or decrypt a piece, in counter mode."""
    result = bytearray(data)
    for start in range(0, len(result), 32):
        pad = sha256(stream + pack(PIECE_FORMAT, place, offset + start)).digest()
        for i in range(min(32, len(result) - start)):
            result[start + i] ^= pad[i]
    return result
