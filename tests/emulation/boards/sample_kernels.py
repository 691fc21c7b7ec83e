"""Viper functions that exercise the Xtensa harness. The last few are faulty on purpose."""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_BIAS = const(32768)
TABLE = [(1.5, "text", b"bytes", None) for _ in range(2)]  # objects and a scope to read past


def plain(value):
    return value


@micropython.viper
def divide(a: int, b: int, out: ptr32) -> int:
    out[0] = a % b + _BIAS
    return a // b


@micropython.viper
def mix(
    small: ptr8,
    medium: ptr16,
    large: ptr32,
    count: int,
    scale: int,
    shift: int,
    low: int,
    high: int,
    step: int,
    start: int,
) -> int:
    total = start
    for i in range(count):
        value = ((medium[i] - _BIAS) * scale >> shift) + small[i] * step
        if value < low:
            value = low
        elif value >= high:
            value = high
        large[i] = (value - low) << 3 | i & 7
        small[i] = (small[i] ^ i) & 0xFF
        total = (total * 31 + value) % 1000003
    return total - 0x3FFFFFFF


@micropython.viper
def running_sum(source: ptr16, target: ptr16, count: int):
    i = 1
    while i < count:
        target[i] = (source[i] + source[i - 1]) & 0xFFFF
        i += 1


@micropython.viper
def poke(buffer: ptr8, index: int):
    buffer[index] = 1


@micropython.viper
def calls_out(value: int) -> int:
    return int(plain(value))
