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
def gather(
    value: int,
    i: int,
    state: ptr16,
    ring: int,
    size: int,
    end: int,
    count: int,
    recent: int,
    values: ptr16,
    stats: ptr32,
) -> int:
    """Copy the `count` slots up to `end` to `values`, oldest first, and return how many have a reading.

    Fill in the statistics that need no sorting. RECENT is the mean of the last `recent` slots.
    """
    slot = end % size
    present = 0
    total = 0
    low = _TOP
    high = 0
    stats[RECENT] = NONE
    recent = count - recent if count > recent else 0
    i = count
    while i:
        i -= 1
        value = state[slot + ring]
        values[i] = value
        slot = (slot if slot else size) - 1
        if value <= _TOP:
            present += 1
            total = value + total
            if value < low:
                low = value
            if value > high:
                high = value
        if i == recent and present:
            stats[RECENT] = ((present >> 1) + total) // present
    stats[LATEST] = values[count - 1] if values[count - 1] <= _TOP else NONE
    stats[MEAN] = ((present >> 1) + total) // present if present else NONE
    stats[RANGE] = high - low if present > 1 else NONE
    return present


@micropython.viper
def order(ordered: ptr16, place: int, values: ptr16, count: int, stats: ptr32) -> None:
    """Sort the readings into `ordered`. CHANGE is the newest less the median of the earlier ones."""
    stats[CHANGE] = NONE
    present = 0
    i = 0
    while i < count:
        value = values[i]
        i += 1
        if value <= _TOP:
            if i == count and present:
                stats[CHANGE] = (value * 2 - ordered[present >> 1] - ordered[(present - 1) >> 1] + 65536) >> 2
            place = present
            while place and ordered[place - 1] > value:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = value
            present += 1


@micropython.viper
def describe(ordered: ptr16, present: int, stats: ptr32) -> None:
    """Fill in the percentiles, which interpolate linearly, and the spreads."""
    stats[VARIANCE] = stats[IQR] = NONE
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
        mean = stats[MEAN]
        shift = 0
        while stats[RANGE] >> shift > 2047:  # 256 squares must fit 31 bits
            shift += 1
        total = 0
        i = 0
        while i < present:
            value = (ordered[i] - mean) >> shift
            total += value * value
            i += 1
        stats[VARIANCE] = total // present << shift * 2
        stats[IQR] = quartile


@micropython.viper
def pick(first: int, last: int, stats: ptr32, wanted: ptr8, usable: int, features: ptr16, at: int) -> None:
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
