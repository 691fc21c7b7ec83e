"""Top-k vectors as bits.

An entry is its distance from the one before, Rice-coded, then 2 * (level - 1) + sign, Exp-Golomb-coded.
Its size is level * step, or 32767 if that is less.
Both codes are a run of zeros, a one, and a tail of plain bits.
"""

from byre_node.compat import const, micropython, ptr8, ptr16

_ZERO = const(32768)


@micropython.viper
def survey(sums: ptr16, count: int, threshold: int, step: int) -> int:
    """How many entries reach `threshold`, times 32, plus the mean bit length of their levels."""
    kept = 0
    length = 0
    i = 0
    while i < count:
        size = sums[i] - _ZERO if sums[i] > _ZERO else _ZERO - sums[i]
        if size >= threshold:
            kept += 1
            while size >= step:
                size >>= 1
                length += 1
        i += 1
    return kept << 5 | length // kept if kept else 0


@micropython.viper
def encode(
    sums: ptr16, count: int, threshold: int, step: int, rice: int, golomb: int, out: ptr8, write: int
) -> int:
    """Return the bits that the entries reaching `threshold` take.

    Unless `write` is 0, set them in the zeroed `out` from that bit on, and take them from `sums`.
    """
    used = write
    last = -1
    i = 0
    while i < count:
        value = sums[i] - _ZERO
        size = value if value > 0 else 0 - value
        if size >= threshold:
            level = (size + (step >> 1)) // step
            if write:
                size = 32767 if level * step > 32767 else level * step
                sums[i] = sums[i] - size if value > 0 else sums[i] + size
            code = i - last - 1
            tail = rice
            used += code >> rice
            field = 0
            while field < 2:
                if write:
                    code |= 1 << tail
                    while tail >= 0:
                        out[used >> 3] = out[used >> 3] | (code >> tail & 1) << (7 - (used & 7))
                        used += 1
                        tail -= 1
                else:
                    used += tail + 1
                field += 1
                if field == 1:
                    code = (level - 1) * 2 + (0 if value > 0 else 1) + (1 << golomb)
                    tail = golomb
                    while code >> tail > 1:
                        tail += 1
                        used += 1
            last = i
        i += 1
    return used - write


@micropython.viper
def decode(data: ptr8, at: int, end: int, step: int, rice: int, golomb: int, sums: ptr16, count: int) -> int:
    """Set the entries held in data[at:end]. Return how many, or -1 if they make no sense."""
    entries = 0
    place = -1
    field = 0
    window = 0  # its low `have` bits are the next to be read, and the others are zero
    have = 0
    while True:
        zeros = 0
        while window == 0:
            zeros += have
            if at == end:
                return -1 if field or zeros > 7 else entries
            window = data[at]
            have = 8
            at += 1
        have -= 1
        while window >> have == 0:
            zeros += 1
            have -= 1
        tail = zeros + golomb if field else rice
        if tail > 22:
            return -1
        while have < tail:
            if at == end:
                return -1
            window = window << 8 | data[at]
            have += 8
            at += 1
        have -= tail
        code = window >> have  # the one, and the tail
        window -= code << have
        if field:
            code -= 1 << golomb
            size = ((code >> 1) + 1) * step if code < 65536 // step else 32767
            if size > 32767:
                size = 32767
            sums[place] = _ZERO - size if code & 1 else _ZERO + size
            entries += 1
            field = 0
        else:
            if zeros > count >> rice:
                return -1
            place += code + ((zeros - 1) << rice) + 1
            if place >= count:
                return -1
            field = 1
