"""HMAC (RFC 2104) with SHA-256. MicroPython has no `hmac` module."""

from hashlib import sha256


def hmac(key: bytes, message: bytes) -> bytes:
    key = sha256(key).digest() if len(key) > 64 else key
    key += bytes(64 - len(key))
    inner = sha256(bytes(byte ^ 0x36 for byte in key) + message).digest()
    return sha256(bytes(byte ^ 0x5C for byte in key) + inner).digest()
