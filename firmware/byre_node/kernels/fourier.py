"""A fixed-point FFT, and the energy in its bands.

A complex number is one word: the imaginary part in the upper half and the real in the lower, each plus 8192.
"""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_TOP = const(32767)
_BIAS = const(8192)
_BOTH = const(0x20002000)


@micropython.viper
def load(
    i: int, value: int, values: ptr16, count: int, mean: int, spread: int, points: int, work: ptr32
) -> int:
    """Put values[:count] less `mean` in `work`, zero-padded and in bit-reversed order.

    A missing value is zero. All are scaled by 2 ** shift / 4, so that their range, `spread`, fills 13 bits.
    Returns the shift.
    """
    shift = 0
    while (spread | 1) << shift < 16384:
        shift += 1
    place = 0
    while i < points:
        value = values[i] if i < count else 65535
        work[place] = ((value - mean) << shift >> 2) + _BOTH if value <= _TOP else _BOTH
        value = points >> 1
        while value & place:
            place = value ^ place
            value >>= 1
        place = value | place
        i += 1
    return shift


@micropython.viper
def transform(a: int, turned: int, work: ptr32, points: int, cosine: ptr16) -> None:
    """The DFT of `work` divided by `points`, in place.

    `cosine` is 16384 * (1 + cos(2 * pi * i / points)) for the first half turn.
    """
    quarter = points >> 2
    half = 1
    stride = points >> 1
    while stride:
        k = 0
        while k < half:
            angle = k * stride
            cos = cosine[angle] - 16384
            sin = cosine[angle - quarter if angle > quarter else quarter - angle] - 16384
            a = k
            while a < points:
                turned = work[a + half]
                if k:
                    real = (turned & 65535) - _BIAS
                    turned = (turned >> 16) - _BIAS
                    turned = (
                        ((turned * cos - real * sin) >> 14 << 16)
                        + ((turned * sin + real * cos) >> 14)
                        + _BOTH
                    )
                mean = (work[a] + turned + 0x10001) >> 1 & 0x3FFF3FFF
                work[a] = mean
                a += half
                work[a] = mean - turned + _BOTH
                a += half
            k += 1
        half <<= 1
        stride >>= 1


@micropython.viper
def energies(
    k: int,
    power: int,
    work: ptr32,
    points: int,
    shift: int,
    bins: ptr8,
    first: int,
    count: int,
    out: ptr32,
    at: int,
) -> int:
    """out[at + i] = the mean square in band first + i. Returns the strongest bin of all those bands.

    Band n is bins[2 * n] up to bins[2 * n + 1], with their mirror images.
    """
    peak = 0
    most = 0
    i = 0
    while i < count:
        band = 0
        k = bins[(first + i) * 2]
        end = bins[(first + i) * 2 + 1]
        while k < end:
            power = (work[k] & 65535) - _BIAS
            imaginary = (work[k] >> 16) - _BIAS
            power = imaginary * imaginary + power * power
            if k * 2 < points:
                power <<= 1
            band = power + band
            if power > most:
                most = power
                peak = k
            k += 1
        if shift >= 2:
            band >>= shift * 2 - 4
        else:
            band = band << (4 - shift * 2) if band < 0x3FFFFFF << shift * 2 else 0x3FFFFFF0
        out[at + i] = band
        i += 1
    return peak
