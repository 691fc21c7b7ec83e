"""Secure aggregation: each pair of neighbours shares a mask, which one adds and the other takes away.

The masks cancel only in the total over every member. A node makes a key for each fit, and takes one list of
neighbours for it. It can't tell that they are real farms, so this trusts the coordinator to pass keys on.
"""

import asyncio

from byre_node.compat import const, ptr32
from byre_node.crypto import hmac
from byre_node.spectra.kernels import add_mask
from byre_node.spectra.primitives import hkdf, mgf1_block, x25519
from byre_node.storage import Storage

KEY_BYTES = const(32)
LEAST_MEMBERS = const(3)
MOST_NEIGHBOURS = const(8)
_FILE = const("masks")  # a secret and its public key; or, once agreed, each neighbour's sign and key
_PAIR_BYTES = const(33)


class Masks:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def offer(self, entropy: bytes, occasion: bytes) -> bytes:
        """Begin a fit, and return its public key. `occasion` must never repeat, as for noise."""
        secret = hkdf(entropy, occasion, b"byre secret")
        public = x25519(secret)
        self._storage.write(_FILE, secret, public, durable=True)
        return public

    def forget(self) -> None:
        self._storage.remove(_FILE)

    def check(self, keys: bytes) -> None:
        """Raises ValueError for a list of neighbours that would not hide this node."""
        others = _split(keys) - {self._held()[KEY_BYTES:]}
        if len(keys) != KEY_BYTES * len(others) or not LEAST_MEMBERS - 1 <= len(others) <= MOST_NEIGHBOURS:
            raise ValueError("bad neighbours")

    async def agree(self, keys: bytes) -> None:
        """The first list stands."""
        held = self._held()
        if len(held) != 2 * KEY_BYTES:
            return
        secret, public, pairs = held[:KEY_BYTES], held[KEY_BYTES:], b""
        for other in sorted(_split(keys)):
            await asyncio.sleep(0)
            shared = x25519(secret, other)
            if not any(shared):
                raise ValueError("weak key")
            salt = min(public, other) + max(public, other)
            pairs += bytes([public < other]) + hkdf(shared, salt, b"byre mask")
        self._storage.write(_FILE, pairs, durable=True)

    @property
    def agreed(self) -> bool:
        size = self._storage.size(_FILE)
        return size > 0 and size % _PAIR_BYTES == 0

    async def add(self, lanes: ptr32, count: int, question: bytes) -> None:
        """Every member gives the same `question`, and no two requests do."""
        pairs = self._held()
        for at in range(0, len(pairs), _PAIR_BYTES):
            await asyncio.sleep(0)
            seed, sign = hmac(pairs[at + 1 : at + _PAIR_BYTES], question), 2 * pairs[at] - 1
            for word in range(0, 2 * count, 8):
                add_mask(word, 0, lanes, 2 * count, mgf1_block(seed, word >> 3), sign)  # type: ignore[arg-type]

    def _held(self) -> bytes:
        held = bytearray(self._storage.size(_FILE))
        self._storage.read(_FILE, held)
        return bytes(held)


def _split(keys: bytes) -> set[bytes]:
    return {keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)}
