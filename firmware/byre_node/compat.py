"""What MicroPython and CPython spell differently.

A viper kernel also runs as plain Python: on CPython, and on a MicroPython with no native emitter.
It gives the same bits there, and on 32- and 64-bit words, if it keeps three rules:

- Pointers come from arguments, and are arrays of their width: `B`, `H` or `I`.
- What is stored is never negative and fits its array. Signed values are stored with a bias.
- No signed intermediate leaves 32 bits, and no literal passes 0x3FFFFFFF.
"""

from array import array

__all__ = ["const", "micropython", "ptr8", "ptr16", "ptr32", "ticks_diff", "ticks_ms", "zeros"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeAlias, TypeVar

    _Function = TypeVar("_Function")
    ptr8: TypeAlias = array[int] | bytearray
    ptr16: TypeAlias = array[int]
    ptr32: TypeAlias = array[int]

    class micropython:
        @staticmethod
        def viper(function: _Function) -> _Function: ...

    const: Callable[[int], int]
    ticks_ms: Callable[[], int]
    ticks_diff: Callable[[int, int], int]
else:
    ptr8 = ptr16 = ptr32 = object
    try:
        from time import ticks_diff, ticks_ms

        import micropython
        from micropython import const
    except ImportError:
        from operator import sub as ticks_diff
        from time import monotonic_ns

        const = int

        def ticks_ms():
            return monotonic_ns() // 1000000

        class micropython:
            viper = staticmethod(lambda function: function)


def zeros(typecode: str, count: int) -> "array[int]":
    """An `H` or `I` array, made without a temporary copy: the heap has no room for a large one."""
    numbers = array(typecode, range(count))
    for i in range(count):
        numbers[i] = 0
    return numbers
