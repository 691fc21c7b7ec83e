"""Small arithmetic on whole vectors."""

from byre_node.compat import const, micropython, ptr16, ptr32

ZERO = const(0x20000000)  # the bias of a signed sum in an `I` array
PARAMETER_ZERO = const(32768)  # the bias of a model parameter in an `H` array
_LARGEST = const(0x1FFFFFFF)


@micropython.viper
def root(value: int) -> int:
    """floor(sqrt(value))"""
    result = 0
    bit = 1 << 15
    while bit:
        trial = result + bit
        if trial <= 46340 and trial * trial <= value:
            result = trial
        bit >>= 1
    return result


@micropython.viper
def clear(sums: ptr32, count: int) -> None:
    """sums[:count] = 0"""
    i = 0
    while i < count:
        sums[i] = ZERO
        i += 1


@micropython.viper
def blend(sums: ptr32, at: int, other: ptr32, count: int, weight: int) -> None:
    """sums[at:at + count] += other * weight / 4096, saturating. `weight` is at most 4096."""
    i = 0
    while i < count:
        value = other[i] - ZERO
        value = sums[at + i] + (value >> 12) * weight + ((value & 4095) * weight >> 12)
        if value < 0:
            value = 0
        if value > ZERO + _LARGEST:
            value = ZERO + _LARGEST
        sums[at + i] = value
        i += 1


@micropython.viper
def move(parameters: ptr16, sums: ptr32, count: int, divisor: int) -> None:
    """parameters[:count] += round(sums / divisor), saturating."""
    i = 0
    while i < count:
        value = parameters[i] + (sums[i] - ZERO + (divisor >> 1)) // divisor
        if value < 0:
            value = 0
        if value > 65535:
            value = 65535
        parameters[i] = value
        i += 1
