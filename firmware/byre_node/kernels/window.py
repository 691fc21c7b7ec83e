"""The statistics of one channel's window."""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_TOP = const(32767)
_MISSING = const(65535)
NONE = const(0x3FFFFFFF)  # a statistic that this window can't give

# Places in `stats`. The first eight are on the channel's scale; a difference is halved and centred.
MEAN = const(0)
LATEST = const(1)
RECENT = const(2)
CHANGE = const(3)
DEVIATION = const(4)
MEDIAN = const(5)
P10 = const(6)
P90 = const(7)
VARIANCE = const(8)  # from here on, `pick` takes the logarithm
RANGE = const(9)
IQR = const(10)
BANDS = const(11)


@micropython.viper
def gather(state: ptr16, ring: int, size: int, end: int, count: int, values: ptr16, ordered: ptr16) -> int:
    """Copy the `count` slots up to `end` to `values`, oldest first. Sort the readings of all but the newest
    slot into `ordered`, and return how many those are."""
    slot = (end - count + 1) % size
    present = 0
    i = 0
    while i < count:
        value = state[ring + slot]
        values[i] = value
        i += 1
        slot = slot + 1 if slot + 1 < size else 0
        if value <= _TOP and i < count:
            place = present
            while place and ordered[place - 1] > value:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = value
            present += 1
    return present


@micropython.viper
def describe(values: ptr16, count: int, recent: int, ordered: ptr16, present: int, stats: ptr32) -> int:
    """Fill `stats` from what `gather` left, and return how many readings the window has.

    Percentiles interpolate linearly. RECENT is the mean of the last `recent` slots. CHANGE is the newest
    reading less the median of the earlier ones.
    """
    latest = values[count - 1]
    stats[LATEST] = stats[CHANGE] = stats[RECENT] = stats[VARIANCE] = stats[RANGE] = stats[IQR] = NONE
    if latest <= _TOP:
        stats[LATEST] = latest
        if present:
            stats[CHANGE] = (latest * 2 - ordered[present >> 1] - ordered[(present - 1) >> 1] + 65536) >> 2
        i = present
        while i and ordered[i - 1] > latest:
            ordered[i] = ordered[i - 1]
            i -= 1
        ordered[i] = latest
        present += 1
    if present == 0:
        return 0
    total = 0
    taken = 0
    i = count
    while i:
        i -= 1
        if values[i] <= _TOP:
            total += values[i]
            taken += 1
        if taken and (i == count - recent or (i == 0 and count < recent)):
            stats[RECENT] = (total + (taken >> 1)) // taken
    mean = (total + (present >> 1)) // present
    stats[MEAN] = mean
    quartile = 0
    i = 0
    while i < 5:
        place = (present - 1) * (2 if i == 0 else 18 if i == 4 else i * 5)  # in twentieths
        low = place // 20
        value = ordered[low]
        if place > low * 20:
            value += (ordered[low + 1] - value) * (place - low * 20) // 20
        if i & 1:
            quartile = value - quartile
        else:
            stats[P10 if i == 0 else MEDIAN if i == 2 else P90] = value
        i += 1
    if present > 1:
        spread = ordered[present - 1] - ordered[0]
        shift = 0
        while spread >> shift > 2047:  # 256 squares must fit 31 bits
            shift += 1
        total = 0
        i = 0
        while i < present:
            value = (ordered[i] - mean) >> shift
            total += value * value
            i += 1
        stats[VARIANCE] = total // present << shift * 2
        stats[RANGE] = spread
        stats[IQR] = quartile
    return present


@micropython.viper
def pick(stats: ptr32, wanted: ptr8, first: int, last: int, usable: int, features: ptr16, at: int) -> None:
    """features[at + i] = stats[wanted[i]] for i in range(first, last), or missing if not `usable`.

    A spread or an energy becomes 1024 * log2(1 + value), with a straight line between powers of two.
    """
    while first < last:
        value = stats[wanted[first]]
        if usable == 0 or value == NONE:
            value = _MISSING
        elif wanted[first] >= VARIANCE:
            value += 1
            power = 0
            while value >> power > 1:
                power += 1
            value = value >> (power - 10) if power > 10 else value << (10 - power)
            value += (power - 1) << 10
        features[at + first] = value
        first += 1
