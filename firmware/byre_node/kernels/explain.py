"""What drove a score: how each feature changed it from that of a window with every feature at its centre."""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_ZERO = const(0x20000000)
NO_FEATURE = const(255)


@micropython.viper
def credit(
    changed: int,
    level: int,
    paths: ptr32,
    centres: ptr32,
    tests: ptr8,
    leaves: ptr8,
    shape: ptr16,
    mask: int,
    output: int,
    count: int,
    out: ptr32,
) -> None:
    """Share each tree's difference equally among the features whose tests came out otherwise.

    `out` has each of `count` features' total, in twelfths of a leaf's step. They add up to the whole.
    """
    while count:
        count -= 1
        out[count] = _ZERO
    width = 4 << shape[0]
    m = 0
    while m < shape[2]:
        p = shape[3 + m]
        while p < shape[4 + m] and mask >> m & 1:
            base = (output * shape[3 + shape[2]] + p) * width
            here = paths[p]
            there = centres[p]
            first = second = third = fourth = 0
            while here != there:
                changed = (here ^ there) & 15
                if changed:
                    pairs = (changed & 5) + (changed >> 1 & 5)
                    share = 0x346C0 >> ((pairs >> 2) + (pairs & 3) << 2) & 15  # 12 / the number of bits set
                    share = (leaves[(here & 255) + base] - leaves[(there & 255) + base]) * share
                    if changed & 1:
                        first = share + first
                    if changed & 2:
                        second = share + second
                    if changed & 4:
                        third = share + third
                    if changed & 8:
                        fourth = share + fourth
                here >>= 8
                there >>= 8
            level = p << 2
            out[tests[level]] = out[tests[level]] + first
            out[tests[level + 1]] = out[tests[level + 1]] + second
            out[tests[level + 2]] = out[tests[level + 2]] + third
            out[tests[level + 3]] = out[tests[level + 3]] + fourth
            p += 1
        m += 1


@micropython.viper
def rank(
    credits: ptr32, count: int, groups: ptr8, weights: ptr16, step: int, modalities: int, out: ptr8
) -> None:
    """out = the two features that raised the score most, then each modality's 16ths of a logit plus 128."""
    out[0] = out[1] = NO_FEATURE
    first = 0
    second = 0
    m = 0
    while m < modalities:
        total = 0
        i = 0
        while i < count:
            if groups[i] == m:
                value = ((credits[i] - _ZERO) >> 2) * weights[m] >> 8
                total += value
                if value > first:
                    out[1] = out[0]
                    second = first
                    out[0] = i
                    first = value
                elif value > second:
                    out[1] = i
                    second = value
            i += 1
        total = 128 + (total // 3 * (step >> 2) >> 9)
        out[2 + m] = 1 if total < 1 else 255 if total > 255 else total
        m += 1
