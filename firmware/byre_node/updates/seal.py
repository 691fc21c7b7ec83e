"""The two keys that guard a node.

Its own key signs orders and hides updates. The cable writes it, and no broker sees it. The site's signing key
vouches for code, tasks and permissions. That one is RSA, which a board checks with one `pow`, and the node
holds only the SHA-256 of its public half: so neither a stolen board nor the server can sign with it.
"""

import gc
from binascii import hexlify
from hashlib import sha256
from struct import pack

from byre_node.compat import const, seldom
from byre_node.crypto import hmac

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

SIGNATURE_BYTES = const(32)
PIECE_FORMAT = const("<HI")  # the file's place in the update, with 0 for its manifest; an offset
PIECE_BYTES = const(480)  # whole blocks of the key stream
PIECES_AT_ONCE = const(8)

SIGNATURE_FILE = const("signature")  # an update's second file: the public modulus, and then the signature
MODULUS_BYTES = const(384)
EXPONENT = const(65537)
_SHA_256 = const(b"\x00\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20")


@seldom
def is_signed(key: bytes, signed: bytes) -> bool:
    """Comparing their hashes takes a time that tells nothing of the right signature."""
    expected = hmac(key, signed[SIGNATURE_BYTES:])
    return sha256(expected).digest() == sha256(signed[:SIGNATURE_BYTES]).digest()


@seldom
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


def fingerprint(modulus: bytes) -> str:
    return hexlify(sha256(modulus).digest()).decode()


@seldom
def heading(node: str, number: int, keep: bool) -> bytes:
    """What is signed is this, and then every line of the manifest but the signature's own."""
    return ("byre update %s %d %d\n" % (node, number, bool(keep))).encode()


@seldom
def is_genuine(signer: "str | None", signature_file: "IO[bytes]", digest: bytes) -> bool:
    """RSASSA-PKCS1-v1_5 (RFC 8017). The whole encoding is compared, so nothing in it is parsed.

    The power is an update's greatest need of heap, so nothing else is held while it is worked out.
    """
    if fingerprint(signature_file.read(MODULUS_BYTES)) != signer:
        return False
    signature_file.seek(0)
    modulus = int.from_bytes(signature_file.read(MODULUS_BYTES), "big")
    signature = int.from_bytes(signature_file.read(MODULUS_BYTES), "big")
    gc.collect()
    found = pow(signature, EXPONENT, modulus)
    expected = b"\0\1" + b"\xff" * (MODULUS_BYTES - 34 - len(_SHA_256)) + _SHA_256 + digest
    return found == int.from_bytes(expected, "big")
