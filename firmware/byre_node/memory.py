"""Share an ESP32's RAM between Python's heap and the system, which needs it for Wi-Fi and TLS.

When Python's heap is full, MicroPython doubles it, or else takes the system's largest free block. Either
would leave TLS too little. So the node makes the heap grow once, at boot, by just what the system can spare.
"""

import gc
import time

from byre_node.compat import const, seldom

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Measured on an ESP32-C3 with MicroPython 1.28.
JOINING_BYTES = const(6500)  # what the Wi-Fi driver takes on joining, beyond what it took on waking
TLS_BYTES = const(26600)  # a session and its socket
TLS_BUFFER_BYTES = const(17000)  # of that, in one piece
_HANDSHAKE_BYTES = const(5400)  # more, borrowed from the margin
UART_BYTES = const(1950)  # a driver, besides its buffer
MARGIN_BYTES = const(21504)  # left free with the link up, for packets in flight
PLENTY_BYTES = const(524288)  # with this much, as with PSRAM, the heap may grow as it likes

_BYTE_ADDRESSABLE = const(4)  # esp32.HEAP_DATA
_LEAST_STACK_BYTES = const(4096)
_STEP_BYTES = const(2048)
_PIECE_BYTES = const(256)


def system_ram() -> "tuple[int, int] | None":
    """What the system has free, and its largest block. None on a board whose system is not an ESP32's."""
    try:
        from esp32 import idf_heap_info
    except ImportError:
        return None
    regions = idf_heap_info(_BYTE_ADDRESSABLE)
    return sum(region[1] for region in regions), max(region[2] for region in regions)


def measure() -> "dict[str, Any]":
    """Both heaps, in bytes. What is unknown is None."""
    size = free = None
    is_micropython = hasattr(gc, "mem_free")
    if is_micropython:
        gc.collect()
    system_free, largest = system_ram() or (None, None)
    if is_micropython:
        free = max(0, gc.mem_free() - (largest or 0))  # type: ignore[attr-defined]  # it counts that block
        size = free + gc.mem_alloc()  # type: ignore[attr-defined]
    return {"heap_bytes": size, "heap_free": free, "system_free": system_free, "system_largest": largest}


def room_bytes() -> int:
    """How much more Python could hold, at no cost to the system."""
    heaps = measure()
    if heaps["heap_free"] is None:
        return 1 << 29
    return heaps["heap_free"] + max(0, (heaps["system_free"] or 0) - PLENTY_BYTES)


@seldom
def check_room_for_tls() -> None:
    """mbedTLS reports a want of RAM in many ways, even as a damaged certificate. So look beforehand."""
    gc.collect()
    if (ram := system_ram()) and (ram[0] < TLS_BYTES + _HANDSHAKE_BYTES or ram[1] < TLS_BUFFER_BYTES):
        raise MemoryError("the system has %d bytes free, and %d in one piece" % ram)


@seldom
def reserve_bytes(settings: "dict[str, Any]") -> int:
    """What the system must have free once the radio is awake and the machine code is loaded."""
    total = JOINING_BYTES + TLS_BYTES + MARGIN_BYTES
    if wiring := settings.get("station"):
        for port in [wiring["lines"]] + wiring["sensors"]:
            if port and "uart" in port:
                total += UART_BYTES + port.get("buffer_bytes", 256)
    return total


@seldom
def share_out(settings: "dict[str, Any]") -> "list[bytearray]":
    """Give Python's heap all that the system can spare. The radio must be awake.

    Keep the result: it has an object in each new area, and MicroPython gives an empty area back.
    """
    __import__("byre_node.kernels")  # once linked, this is all the machine code, which takes system RAM
    reserve, anchors = reserve_bytes(settings), []
    while (ram := system_ram()) and 2 * _LEAST_STACK_BYTES < min(ram[0] - reserve, ram[1]) < PLENTY_BYTES:
        locks = _hold_all_but(ram[0] - reserve)
        try:
            anchors.append(_overfill_heap())
        finally:
            for lock in locks:
                lock.release()
        time.sleep(0.1)  # for the system to free the stacks
    return anchors


@seldom
def _hold_all_but(most_bytes: int) -> "list[Any]":
    """Take system RAM as threads' stacks, until no block is larger. Releasing a lock ends its thread."""
    import _thread

    from esp32 import idf_heap_info

    locks: list[Any] = []
    while True:
        largest, free = max((region[2], region[1]) for region in idf_heap_info(_BYTE_ADDRESSABLE))
        if largest <= most_bytes:
            return locks
        # The system rounds a block's size down when it reports it, and up when it gives it. So aim for the
        # middle of a step, and leave the last of a large excess to a small stack.
        excess = (
            min(free, largest + 2 * _STEP_BYTES) - most_bytes // _STEP_BYTES * _STEP_BYTES - _STEP_BYTES // 2
        )
        if excess > 4 * _LEAST_STACK_BYTES:
            excess -= 3 * _LEAST_STACK_BYTES
        lock = _thread.allocate_lock()
        lock.acquire()
        locks.append(lock)
        _thread.stack_size(max(_LEAST_STACK_BYTES, excess))
        _thread.start_new_thread(lock.acquire, ())


@seldom
def _overfill_heap() -> bytearray:
    """Allocate just more than the heap has free, so that it grows. The last piece is in the new area."""
    pieces: list[Any] = [None] * (measure()["heap_free"] // _PIECE_BYTES + 1)
    for i in range(len(pieces)):
        pieces[i] = bytearray(_PIECE_BYTES - 16)  # and 16 for the object
    last = pieces[-1]
    for i in range(len(pieces)):  # as the collector may take a stale word on the stack for the list
        pieces[i] = None
    return last
