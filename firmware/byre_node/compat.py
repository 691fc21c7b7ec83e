"""What MicroPython and CPython spell differently.

A viper kernel also runs as plain Python: on CPython, and on a MicroPython with no native emitter.
It gives the same bits there, and on 32- and 64-bit words, if it keeps three rules:

- Pointers come from arguments, and are arrays of their width: `B`, `H` or `I`.
- What is stored is never negative and fits its array. Signed values are stored with a bias.
- No signed intermediate leaves 32 bits, and no literal passes 0x3FFFFFFF.

MicroPython looks for a large function's frame in the heap, which can take 50,000 instructions a call, and
uses the stack only if that fails. So hot code that makes no objects runs with the heap locked.
"""

import gc
import sys
from array import array

__all__ = [
    "const",
    "lock_heap",
    "micropython",
    "plug_in",
    "ptr8",
    "ptr16",
    "ptr32",
    "seldom",
    "ticks_diff",
    "ticks_ms",
    "tidy",
    "unlock_heap",
    "zeros",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeAlias, TypeVar

    _Same = TypeVar("_Same")
    ptr8: TypeAlias = array[int] | bytearray
    ptr16: TypeAlias = array[int]
    ptr32: TypeAlias = array[int]

    class micropython:
        @staticmethod
        def viper(function: _Same) -> _Same: ...

    def const(value: _Same) -> _Same: ...

    lock_heap: Callable[[], object]
    unlock_heap: Callable[[], object]
    ticks_ms: Callable[[], int]
    ticks_diff: Callable[[int, int], int]
else:
    ptr8 = ptr16 = ptr32 = object
    try:
        from time import ticks_diff, ticks_ms

        import micropython
        from micropython import const
        from micropython import heap_lock as lock_heap
        from micropython import heap_unlock as unlock_heap
    except ImportError:
        from operator import sub as ticks_diff
        from time import monotonic_ns

        lock_heap = unlock_heap = int

        def const(value):
            return value

        def ticks_ms():
            return monotonic_ns() // 1000000

        class micropython:
            viper = staticmethod(lambda function: function)


_garbage_bytes = [6144]  # between collections


def zeros(typecode: str, count: int) -> "array[int]":
    """An `H` or `I` array, made without a temporary copy: the heap has no room for a large one."""
    numbers = array(typecode, range(count))
    for i in range(count):
        numbers[i] = 0
    return numbers


def plug_in(package: str, name: str) -> "Any":
    """A module that the settings name."""
    return __import__("byre_node.%s.%s" % (package, name), None, None, ("_",))


def seldom(function: "_Same") -> "_Same":
    """Mark a function whose code need be in the heap only while it runs. See `paging`.

    Once linked, a call reads it from flash. That takes about 200,000 instructions, and can't be done with the
    heap locked. It is worth it for a function of more than three or four lines.
    """
    return function


def tidy(often: bool, room_bytes: int = 0) -> None:
    """Collect garbage often, so that objects which last are packed together: the heap is never compacted.

    At other times it is still collected before the heap fills, which keeps the end of that in one piece.
    `room_bytes` is the free heap of the node at rest, and is remembered.
    """
    if room_bytes:
        _garbage_bytes[0] = room_bytes - 14336
    if hasattr(gc, "threshold"):
        gc.threshold(1024 if often else max(6144, _garbage_bytes[0]))


def tidy_for_a_large_job() -> None:
    """A round or an update takes much of the room. Where it leaves little, only packing keeps that usable."""
    tidy(_garbage_bytes[0] < 8192)
