"""What drove a score: how each feature changed it from that of a window with every feature at its centre."""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_ZERO = const(0x20000000)
NO_FEATURE = const(255)


@micropython.viper
def credit(
    paths: ptr32, centres: ptr32, tests: ptr8, leaves: ptr8, shape: ptr16, mask: int, output: int, count: int, out: ptr32
) -> None:
    """Share each tree's difference equally among the features whose tests came out otherwise.

    `out` has each of `count` features' total, in twelfths of a leaf's step. They add up to the whole difference.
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
            while here != there:
                changed = (here ^ there) & 15
                if changed:
                    ways = (changed & 1) + (changed >> 1 & 1) + (changed >> 2 & 1) + (changed >> 3)
                    share = (leaves[base + (here & 255)] - leaves[base + (there & 255)]) * (0x346C0 >> ways * 4 & 15)
                    level = p << 2
                    while changed:
                        if changed & 1:
                            out[tests[level]] = out[tests[level]] + share
                        changed >>= 1
                        level += 1
                here >>= 8
                there >>= 8
            p += 1
        m += 1


@micropython.viper
def rank(credits: ptr32, count: int, groups: ptr8, weights: ptr16, step: int, modalities: int, out: ptr8) -> None:
    """out = the two features that raised the score most, then each modality's part in 16ths of a logit plus 128."""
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
