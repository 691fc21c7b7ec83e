"""Check that an update of code, task or permissions was signed with the site's signing key.

That key is RSA, which a board checks with one `pow`. The node holds only the SHA-256 of its public half, so
neither a stolen board nor the server that passes updates on can sign one.
"""

from binascii import hexlify
from hashlib import sha256

from byre_node.compat import const

SIGNATURE = const("signature")  # an update's second file: the public modulus, and then the signature
MODULUS_BYTES = const(384)
EXPONENT = const(65537)
_SHA_256 = const(b"\x00\x30\x31\x30\x0d\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01\x05\x00\x04\x20")


def fingerprint(modulus: bytes) -> str:
    return hexlify(sha256(modulus).digest()).decode()


def heading(node: str, number: int, keep: bool) -> bytes:
    """What is signed is this, and then every line of the manifest but the signature's own."""
    return ("byre update %s %d %d\n" % (node, number, bool(keep))).encode()


def is_genuine(signer: "str | None", signature_file: bytes, digest: bytes) -> bool:
    """RSASSA-PKCS1-v1_5 (RFC 8017). The whole encoding is compared, so nothing in it is parsed."""
    modulus, signature = signature_file[:MODULUS_BYTES], signature_file[MODULUS_BYTES:]
    if fingerprint(modulus) != signer:
        return False
    expected = b"\0\1" + b"\xff" * (MODULUS_BYTES - 34 - len(_SHA_256)) + _SHA_256 + digest
    found = pow(int.from_bytes(signature, "big"), EXPONENT, int.from_bytes(modulus, "big"))
    return found == int.from_bytes(expected, "big")
