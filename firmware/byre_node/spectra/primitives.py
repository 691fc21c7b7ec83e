"""X25519 (RFC 7748), HKDF (RFC 5869) and MGF1 (RFC 8017), all with SHA-256.

Big integers do not take constant time. A secret is used for one fit, in one request.
"""

from hashlib import sha256
from struct import pack

from byre_node.crypto import hmac


def x25519(secret: bytes, point: bytes = b"\x09") -> bytes:
    """With no `point`, the secret's public key."""
    prime = (1 << 255) - 19
    scalar = int.from_bytes(secret, "little") & (1 << 254) - 8 | 1 << 254
    x1 = int.from_bytes(point, "little") & (1 << 255) - 1
    ladder = [(1, 0), (x1, 1)]
    for place in range(254, -1, -1):
        bit = scalar >> place & 1
        (x2, z2), (x3, z3) = ladder[bit], ladder[1 - bit]
        aa, bb = (x2 + z2) ** 2 % prime, (x2 - z2) ** 2 % prime
        da, cb = (x3 - z3) * (x2 + z2) % prime, (x3 + z3) * (x2 - z2) % prime
        ladder[bit] = aa * bb % prime, (aa - bb) * (aa + 121665 * (aa - bb)) % prime
        ladder[1 - bit] = (da + cb) ** 2 % prime, x1 * (da - cb) ** 2 % prime
    x, z = ladder[0]
    return (x * pow(z, prime - 2, prime) % prime).to_bytes(32, "little")


def hkdf(secret: bytes, salt: bytes, info: bytes) -> bytes:
    """The first 32 bytes."""
    return hmac(hmac(salt, secret), info + b"\x01")


def mgf1_block(seed: bytes, counter: int) -> bytes:
    return sha256(seed + pack(">I", counter)).digest()
