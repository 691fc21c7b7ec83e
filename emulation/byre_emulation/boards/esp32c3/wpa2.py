"""The access point's side of WPA2's four-way handshake, with a password and CCMP (IEEE 802.11, 12.7).

1. The access point sends a random number.
2. The station sends its own, signed with a key made from both numbers and the password.
3. The access point sends the key for broadcasts, signed likewise.
4. The station confirms.
"""

import hashlib
import hmac
import os
import struct

from cryptography.hazmat.primitives.keywrap import aes_key_wrap

_IEEE = b"\x00\x0f\xac"
_CCMP, _PASSWORD, _GROUP_KEY = _IEEE + b"\x04", _IEEE + b"\x02", _IEEE + b"\x01"
# What a beacon says of the network: version 1, the cipher for broadcasts, one more cipher, one kind of login.
SECURITY_ELEMENT = b"\x30\x14\x01\0" + _CCMP + b"\x01\0" + _CCMP + b"\x01\0" + _PASSWORD + b"\0\0"

# EAPOL's version, type and length; then the key's type, flags, length, a counter, the random number,
# 32 unused bytes, the signature, and the length of the data that follows.
_MESSAGE = struct.Struct(">BBHBHHQ32s32x16sH")
_NONCE, _SIGNATURE = slice(17, 49), slice(81, 97)
_AES, _PAIRWISE, _INSTALL, _ANSWER_ME, _SIGNED, _SECURE, _ENCRYPTED = 2, 8, 0x40, 0x80, 0x100, 0x200, 0x1000
_KEY_BYTES = 16
_CHALLENGES = 4  # then a station with the wrong password is sent away


class Handshake:
    def __init__(self, network: bytes, password: str, access_point: bytes, station: bytes) -> None:
        self.done = False
        self._master_key = hashlib.pbkdf2_hmac("sha1", password.encode(), network, 4096, 32)
        self._addresses = b"".join(sorted([access_point, station]))
        self._nonce = os.urandom(32)
        self._signing_key = b""
        self._sent = 0

    def challenge(self) -> bytes:
        return self._message(_ANSWER_ME)

    def answer(self, message: bytes) -> bytes | None:
        """What to send next. With None it is either `done`, or has failed."""
        if len(message) < _MESSAGE.size:
            return None
        message = message[: 4 + int.from_bytes(message[2:4])]
        if self._signing_key:
            self.done = _signed(message, self._signing_key) == message
            return None
        nonces = b"".join(sorted([self._nonce, message[_NONCE]]))
        seed = b"Pairwise key expansion\0" + self._addresses + nonces
        keys = b"".join(hmac.digest(self._master_key, seed + bytes([count]), "sha1") for count in range(2))
        signing_key, wrapping_key = keys[:_KEY_BYTES], keys[_KEY_BYTES : 2 * _KEY_BYTES]
        if _signed(message, signing_key) != message:
            return self.challenge() if self._sent < _CHALLENGES else None
        self._signing_key = signing_key
        group_key = b"\xdd\x16" + _GROUP_KEY + b"\x01\0" + os.urandom(_KEY_BYTES)
        data = aes_key_wrap(wrapping_key, SECURITY_ELEMENT + group_key + b"\xdd\0")  # padded to 48 bytes
        return _signed(
            self._message(_INSTALL | _ANSWER_ME | _SIGNED | _SECURE | _ENCRYPTED, data), signing_key
        )

    def _message(self, flags: int, data: bytes = b"") -> bytes:
        self._sent += 1
        length = _MESSAGE.size - 4 + len(data)
        fields = (_AES | _PAIRWISE | flags, _KEY_BYTES, self._sent, self._nonce, b"", len(data))
        return _MESSAGE.pack(2, 3, length, 2, *fields) + data


def _signed(message: bytes, key: bytes) -> bytes:
    signed = bytearray(message)
    signed[_SIGNATURE] = bytes(16)
    signed[_SIGNATURE] = hmac.digest(key, signed, "sha1")[:16]
    return bytes(signed)
