"""A fixed-point FFT, and the energy in its bands."""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_TOP = const(32767)
_BIAS = const(0x100000)


@micropython.viper
def total(values: ptr16, first: int, count: int) -> int:
    """sum(values[first:first + count])"""
    result = 0
    while count:
        count -= 1
        result += values[first + count]
    return result


@micropython.viper
def load(values: ptr16, first: int, count: int, mean: int, points: int, work: ptr32) -> int:
    """Put values[first:first + count] less `mean` in `work`, zero-padded and in bit-reversed order.

    A missing value is zero. All are scaled by 2 ** shift / 2 to fill 14 bits; returns the shift.
    """
    peak = 1
    i = 0
    while i < count:
        value = values[first + i]
        if value <= _TOP:
            peak |= value - mean if value > mean else mean - value
        i += 1
    shift = 0
    while peak << shift < 16384:
        shift += 1
    place = 0
    i = 0
    while i < points:
        value = values[first + i] if i < count else 65535
        work[place] = _BIAS + ((value - mean) << shift >> 1 if value <= _TOP else 0)
        work[points + place] = _BIAS
        bit = points >> 1
        while place & bit:
            place ^= bit
            bit >>= 1
        place |= bit
        i += 1
    return shift


@micropython.viper
def transform(work: ptr32, points: int, cosine: ptr16) -> None:
    """The DFT of `work` (real parts, then imaginary) divided by `points`, in place.

    `cosine` is 16384 * (1 + cos(2 * pi * i / points)) for the first half turn.
    """
    quarter = points >> 2
    half = 1
    stride = points >> 1
    while half < points:
        k = 0
        while k < half:
            angle = k * stride
            cos = cosine[angle] - 16384
            sin = cosine[angle - quarter if angle > quarter else quarter - angle] - 16384
            a = k
            while a < points:
                b = a + half
                real = work[b] - _BIAS
                imaginary = work[b + points] - _BIAS
                turned = (real * cos + imaginary * sin) >> 14
                imaginary = (imaginary * cos - real * sin) >> 14
                real = work[a] + _BIAS + 1
                work[a] = (real + turned) >> 1
                work[b] = (real - turned) >> 1
                real = work[a + points] + _BIAS + 1
                work[a + points] = (real + imaginary) >> 1
                work[b + points] = (real - imaginary) >> 1
                a = b + half
            k += 1
        half <<= 1
        stride >>= 1


@micropython.viper
def energies(
    work: ptr32, points: int, shift: int, bins: ptr8, first: int, count: int, out: ptr32, at: int
) -> int:
    """out[at + i] = the mean square in band first + i. Returns the strongest bin of all those bands.

    Band n is bins[2 * n] up to bins[2 * n + 1], with their mirror images.
    """
    peak = 0
    most = 0
    i = 0
    while i < count:
        total = 0
        k = bins[(first + i) * 2]
        while k < bins[(first + i) * 2 + 1]:
            real = work[k] - _BIAS
            imaginary = work[k + points] - _BIAS
            power = (real * real + imaginary * imaginary) << (0 if k * 2 == points else 1)
            total += power
            if power > most:
                most = power
                peak = k
            k += 1
        out[at + i] = total >> (shift * 2 - 2) if shift else total << 2 if total < 0xFFFFFFF else 0x3FFFFFF0
        i += 1
    return peak
