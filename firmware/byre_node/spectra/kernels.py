"""The hot loops for spectra. `byre_node.kernels` has the rules that they keep.

A level is a point of a spectrum in 24 bits: with 16, lactose loses 0.007 of R2. A lane is a sum modulo
2 ** 60, in two words of 30 bits, so that masks can hide it.
"""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

START = const(12)  # where the points begin, in a sample and in a row of weights alike
TOP_LEVEL = const(0xFFFFFF)
WORD = const(0x3FFFFFFF)
LOG_STEPS = const(128)
WIDE_ONE = const(0x10000000)  # a wide number is a fraction of this, stored with twice this added
WIDE_ZERO = const(0x20000000)


@micropython.viper
def to_levels(
    raw: ptr8, at: int, end: int, levels: ptr32, to: int, shift: int, offset: int, logs: ptr32, use_logs: int
) -> int:
    """levels[to:] = value * 2 ** shift - offset, for the 32-bit floats raw[at:end]. Returns how many can't.

    With `use_logs` the value is -log2 of the float, and logs[i] is 2 ** 24 * log2(1 + i / 128).
    """
    faults = 0
    while at < end:
        byte = at << 2
        negative = raw[byte + 3] >> 7
        exponent = (raw[byte + 3] & 127) << 1 | raw[byte + 2] >> 7
        digits = (raw[byte + 2] | 128) << 16 | raw[byte + 1] << 8 | raw[byte]
        level = -1
        if not use_logs:
            exponent += shift - 150
            if exponent < 7:
                if exponent >= 0:
                    level = digits << exponent
                else:
                    level = 0 if exponent < -25 else (digits >> (-1 - exponent)) + 1 >> 1
                level = (0 - level if negative else level) - offset
        elif not negative and exponent > 67 and exponent < 187:
            step = digits >> 16 & 127
            part = digits >> 3 & 8191
            rise = logs[step + 1] - logs[step]
            bend = rise - (logs[step + 2] - logs[step + 1])
            level = logs[step] + (rise * part >> 13) + (bend * (part * (8192 - part) >> 13) >> 14)
            level = (((127 - exponent) << 24) - level >> (24 - shift)) - offset
        if level < 0 or level > TOP_LEVEL:
            faults += 1
            level = 0
        levels[to] = level
        at += 1
        to += 1
    return faults


@micropython.viper
def dot(i: int, level: int, levels: ptr32, weights: ptr16, end: int, out: ptr32) -> None:
    """The sum of levels[i] * (weights[i] - 32768) >> 6 up to `end`, as (out[0] - 2 ** 29) * 2 ** 15 + out[1].

    The count of points is even. A level is split at bit 15, and 64 products of each part fit a word.
    """
    upper = 0x20000000
    lower = 0
    while i < end:
        stop = i + 64 if i + 64 < end else end
        high = 0
        low = 0
        while i < stop:
            weight = weights[i] - 32768
            level = levels[i]
            high = (level >> 15) * weight + high
            low = ((level & 32767) * weight >> 6) + low
            i += 1
            weight = weights[i] - 32768
            level = levels[i]
            high = (level >> 15) * weight + high
            low = ((level & 32767) * weight >> 6) + low
            i += 1
        lower += low + ((high & 63) << 9)
        upper += (high >> 6) + (lower >> 15)
        lower &= 32767
    out[0] = upper
    out[1] = lower


@micropython.viper
def centre(i: int, gap: int, levels: ptr32, shorts: ptr16, end: int) -> int:
    """From a centre in 256 levels, shorts[i:end] becomes the levels' gaps from it, biased by 32768.

    They are in units of 2 ** the result, which is the least that fits them into 16 bits.
    """
    first = i
    bits = 0
    while i < end:
        gap = levels[i] - (shorts[i] << 8)
        bits |= gap if gap > 0 else 0 - gap
        i += 1
    shift = 0
    while bits >> shift > 32767:
        shift += 1
    while i > first:
        i -= 1
        gap = levels[i] - (shorts[i] << 8) + (1 << shift >> 1) >> shift
        shorts[i] = 32768 + gap if gap < 32768 else 65535
    return shift


@micropython.viper
def int16_dot(i: int, total: int, gaps: ptr16, weights: ptr16, end: int) -> int:
    """gaps[i:end] . weights[i:end] / 2048, both biased by 32768. Each pair of products is rounded down."""
    while i < end:
        total = (
            (gaps[i] - 32768) * (weights[i] - 32768) + (gaps[i + 1] - 32768) * (weights[i + 1] - 32768) >> 11
        ) + total
        i += 2
    return total


@micropython.viper
def accumulate(i: int, at: int, levels: ptr32, end: int, lanes: ptr32, factor: int, squares: int) -> None:
    """The lanes from word `at` += levels[i:end] * factor, or the levels' squares. |factor| < 2 ** 29."""
    factor_high = factor >> 15
    factor_low = factor & 32767
    while i < end:
        high = levels[i] >> 15
        low = levels[i] & 32767
        if squares:
            factor_high = high
            factor_low = low
        least = low * factor_low
        middle = high * factor_low + low * factor_high + (least >> 15)
        least = lanes[at] + ((middle & 32767) << 15) + (least & 32767)
        lanes[at] = least & WORD
        at += 1
        lanes[at] = lanes[at] + high * factor_high + (middle >> 15) + (least >> 30) & WORD
        at += 1
        i += 1


@micropython.viper
def widen(i: int, levels: ptr32, mean: ptr32, end: int, out: ptr32, up: int, down: int) -> None:
    """out[i:end] = (levels - mean) * 2 ** (up - down), as wide numbers."""
    while i < end:
        out[i] = (levels[i] - mean[i] << up >> down) + WIDE_ZERO
        i += 1


@micropython.viper
def wide_dot(i: int, total: int, left: ptr32, right: ptr32, apart: int, end: int) -> int:
    """total + left[i:end] . right[i + apart:], of wide numbers. Each product is rounded."""
    while i < end:
        one = left[i] - WIDE_ZERO
        other = right[i + apart] - WIDE_ZERO
        low = (one & 16383) * (other & 16383) >> 14
        low += (one >> 14) * (other & 16383) + (one & 16383) * (other >> 14)
        total += (one >> 14) * (other >> 14) + (low + 8192 >> 14)
        i += 1
    return total


@micropython.viper
def wide_add(i: int, factor: int, sums: ptr32, vector: ptr32, end: int) -> None:
    """sums[i:end] += vector[i:end] * factor, of wide numbers. The factor has nothing added to it."""
    while i < end:
        one = vector[i] - WIDE_ZERO
        low = (one & 16383) * (factor & 16383) >> 14
        low += (one >> 14) * (factor & 16383) + (one & 16383) * (factor >> 14)
        sums[i] = sums[i] + (one >> 14) * (factor >> 14) + (low + 8192 >> 14)
        i += 1


@micropython.viper
def add_mask(at: int, byte: int, lanes: ptr32, end: int, digest: ptr8, sign: int) -> None:
    """Up to four lanes from word `at` += sign * 60 bits of each eight bytes of `digest`."""
    carry = 0
    while at < end and byte < 32:
        word = (digest[byte + 3] & 63) << 24 | digest[byte + 2] << 16 | digest[byte + 1] << 8 | digest[byte]
        word = lanes[at] + sign * word + (carry if at & 1 else 0)
        lanes[at] = word & WORD
        carry = word >> 30
        at += 1
        byte += 4


@micropython.viper
def fill(words: ptr32, count: int, value: int) -> None:
    """words[:count] = value"""
    while count:
        count -= 1
        words[count] = value


@micropython.viper
def short_dot(count: int, total: int, weights: ptr16, at: int, inputs: ptr16) -> int:
    """weights[at:at + count] . inputs[:count] / 4096, both biased by 32768. |input| < 2 ** 14."""
    while count:
        count -= 1
        total += (weights[at + count] - 32768) * (inputs[count] - 32768) >> 6
    return total + 32 >> 6


@micropython.viper
def short_add(count: int, factor: int, sums: ptr32, at: int, inputs: ptr16) -> None:
    """sums[at:at + count] += inputs[:count] * factor / 256, rounded."""
    while count:
        count -= 1
        sums[at + count] = sums[at + count] + ((inputs[count] - 32768) * factor + 128 >> 8)


@micropython.viper
def adam(
    count: int, weights: ptr16, sums: ptr32, moments: ptr32, examples: int, first: int, second: int, rate: int
) -> None:
    """One step of Adam. The gradient is (sums - 2 ** 29) / examples, and `rate` is in 256ths of a weight.

    `moments` holds each weight's two averages, already corrected for bias: the first moves 256 / `first` of
    the way to the gradient, and the second 1 / `second` of the way to its square.
    """
    while count:
        count -= 1
        gradient = sums[count] - 0x20000000
        gradient = 0x3FFFFFF if gradient > 0x3FFFFFF else -0x3FFFFFF if gradient < -0x3FFFFFF else gradient
        gradient = (gradient << 3) // examples
        gradient = 32767 if gradient > 32767 else -32767 if gradient < -32767 else gradient
        mean = moments[2 * count] - 32768
        mean += (gradient - mean) * 256 // first
        square = moments[2 * count + 1]
        square += (gradient * gradient - square) // second
        moments[2 * count] = mean + 32768
        moments[2 * count + 1] = square
        root = 0
        bit = 16384
        while bit:
            if (root + bit) * (root + bit) <= square:
                root += bit
            bit >>= 1
        weight = weights[count] - (mean * rate // (root + 1) + 128 >> 8)
        weights[count] = 0 if weight < 0 else 65535 if weight > 65535 else weight
