"""MicroPython's unix port."""

import binascii
import os

from byre_node.boards.sockets import open_stream as open_stream


def entropy() -> bytes:
    seed = os.getenv("BYRE_SEED")
    return binascii.unhexlify(seed) if seed else os.urandom(32)
