"""Small arithmetic on vectors as long as the model, which have 16 bits an entry to spare the heap.

Adding to an entry saturates. That never moves two vectors further apart, so a sum's sensitivity stands.
"""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

# As in `numbers`. Viper takes no constant from another module.
_ZERO = const(0x20000000)
_SHORT_ZERO = const(32768)


@micropython.viper
def clear(sums: ptr16, count: int) -> None:
    """sums[:count] = 0"""
    while count:
        count -= 1
        sums[count] = _SHORT_ZERO


@micropython.viper
def widen(sums: ptr16, at: int, count: int, wide: ptr32) -> None:
    """wide[:count] = sums[at:at + count]"""
    while count:
        count -= 1
        wide[count] = sums[at + count] + (_ZERO - _SHORT_ZERO)


@micropython.viper
def narrow(wide: ptr32, count: int, shift: int, sums: ptr16, at: int) -> None:
    """sums[at:at + count] = round(wide[:count] / 2 ** shift)"""
    while count:
        count -= 1
        value = _SHORT_ZERO + ((wide[count] - _ZERO + (1 << shift >> 1)) >> shift)
        sums[at + count] = 0 if value < 0 else 65535 if value > 65535 else value


@micropython.viper
def blend(sums: ptr16, at: int, other: ptr16, count: int, weight: int) -> None:
    """sums[at:at + count] += other[:count] * weight / 4096"""
    while count:
        count -= 1
        value = sums[at + count] + ((other[count] - _SHORT_ZERO) * weight + 2048 >> 12)
        sums[at + count] = 0 if value < 0 else 65535 if value > 65535 else value


@micropython.viper
def move(parameters: ptr8, sums: ptr16, count: int, divisor: int) -> None:
    """parameters[:count] += sums / divisor. Rounding is dithered, so that small steps are not all lost."""
    while count:
        count -= 1
        value = (
            parameters[count] + (sums[count] - _SHORT_ZERO + (divisor * (count * 157 & 255) >> 8)) // divisor
        )
        parameters[count] = 0 if value < 0 else 255 if value > 255 else value
