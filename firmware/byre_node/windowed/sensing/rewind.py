"""Recover from a clock that was ahead, after which every true reading would look late."""

from struct import pack_into

from byre_node.kernels.readings import FILLED, HORIZON, POSITION
from byre_node.windowed.sensing.herd import time_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node


def rewind(node: "Node", now_ms: int) -> None:
    """Each window that ends in the future starts afresh, so scoring goes on at once.

    What training has used is not wound back: it waits until the true time has caught up.
    """
    print("byre: the clock was ahead, so the windows start afresh")
    herd = node.pipeline.herd
    for place in range(-1, herd.count):
        state = herd.barn if place < 0 else herd.state(place)
        if time_of(state) > now_ms:
            state[FILLED] = state[POSITION] = state[HORIZON] = 0
            pack_into("<q", state, 0, now_ms)
    herd.save()
