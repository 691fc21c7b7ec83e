"""The discrete Gaussian, sampled exactly: Karney 2016, "Sampling exactly from the normal distribution"."""

from byre_node.compat import const, micropython, ptr8, ptr32

POOL_BYTES = const(256)
_RESERVE_BITS = const(512)  # an attempt needs about 50 bits, and this many with probability below 2 ** -100
_POOL_BITS = const(2048)


@micropython.viper
def add_gaussian(used: int, p: int, sums: ptr32, at: int, end: int, sigma: int, pool: ptr8) -> int:
    """Add noise to sums[at:end] from bit `used` of `pool`, until that runs low.

    Returns where to go on, times 4096, plus the first bit that is still unused.

    A draw is k * sigma + j. Each stage repeats a trial that succeeds with probability exp(-g), by
    von Neumann's series: count the events g/1, g/2, g/3 ... until one fails, and see if the count is even.

    0. k counts successes with g = 1/2.
    1. k * (k - 1) more must succeed.
    2. j is uniform below sigma, and k + 1 must succeed with g = x * (2k + x) / (2k + 2), x = j / sigma.
    """
    while at < end and used < _POOL_BITS - _RESERVE_BITS:
        stage = 0
        k = 0
        j = 0
        left = 1
        while stage < 3:
            if left == 0:
                stage += 1
                left = k + 1
                j = sigma if stage == 2 else j
                while j >= sigma:
                    j = 0
                    p = sigma
                    while p:
                        j = j << 1 | pool[used >> 3 & 255] >> (used & 7) & 1
                        used += 1
                        p >>= 1
                continue
            term = 1
            factor = 0
            while factor >= 0:  # one event is the product of `factor`s, each p / q, decided bit by bit
                p = 1
                q = term << 1
                if stage == 2:
                    p = j if factor == 0 else k * 2 * sigma + j if factor == 1 else 1
                    q = sigma if factor == 0 else (k + 1) * 2 * sigma if factor == 1 else term
                digit = 1
                bit = 0
                while p < q:
                    p <<= 1
                    digit = 0
                    if p >= q:
                        digit = 1
                        p -= q
                    bit = pool[used >> 3 & 255] >> (used & 7) & 1
                    used += 1
                    if bit != digit:
                        break
                if bit > digit:
                    factor = -1
                elif stage == 2 and factor < 2:
                    factor += 1
                else:
                    factor = 0
                    term += 1
            if term & 1:
                if stage:
                    left -= 1
                else:
                    k += 1
            elif stage:
                stage = 4  # rejected
            else:
                stage = 1
                left = k * (k - 1)
        if stage == 3:
            j += k * sigma
            bit = pool[used >> 3 & 255] >> (used & 7) & 1
            used += 1
            if j or bit:  # or zero would come up twice as often
                sums[at] = sums[at] + j if bit else sums[at] - j
                at += 1
    return at << 12 | (used if used < _POOL_BITS else _POOL_BITS)
