"""Oblivious trees, four to a word.

A pack is four trees that test the same feature at each level, against their own 7-bit thresholds. One
subtraction makes all four comparisons. A pack always has four levels: a threshold of 128 is never reached.
"""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_TOP = const(32767)
_ZERO = const(0x20000000)
ABSENT = const(192)  # in `levels`: the centre, with the top bit set
LOGIT = const(2048)  # one logit, as a bias or a sum
CERTAIN = const(32767)  # a probability of one
RESIDUAL = const(128)  # a residual of one


@micropython.viper
def standardise(
    features: ptr16, at: int, count: int, scaling: ptr16, groups: ptr8, levels: ptr8, words: ptr32
) -> int:
    """levels = clip(64 + (features - centre) * gain / 4096, 0, 127); `words` repeats each, top bit set.

    `scaling` has the centres, then the gains. Returns a bit for each modality that has a feature.
    """
    present = 0
    i = 0
    while i < count:
        level = features[at + i]
        if level > _TOP:
            level = ABSENT
        else:
            level = 64 + ((level - scaling[i]) * scaling[count + i] >> 12)
            level = 0 if level < 0 else 127 if level > 127 else level
            present |= 1 << groups[i]
        levels[i] = level
        words[i] = (level | 128) * 0x01010101
        i += 1
    return present


@micropython.viper
def walk(
    p: int,
    base: int,
    x: ptr32,
    tests: ptr8,
    cuts: ptr32,
    leaves: ptr8,
    paths: ptr32,
    shape: ptr16,
    mask: int,
    step: int,
    out: ptr32,
) -> None:
    """out[output * modalities + m] = step / 16 * the sum of the leaves that `x` reaches, for m in `mask`.

    `shape` is depth, outputs, modalities, then the first pack of each modality and one past the last.
    paths[pack] gets a byte for each tree: its leaf's place in the pack.
    """
    width = 4 << shape[0]
    places = 0x03020100 << shape[0]
    modalities = shape[2]
    n = 0
    while n < shape[1] * modalities:
        m = n % modalities
        if mask >> m & 1:
            p = shape[3 + m] << 2
            end = shape[4 + m] << 2
            base = (n // modalities * shape[3 + modalities] + (p >> 2)) * width
            total = (p - end) << 7
            while p < end:
                i = (
                    (x[tests[p]] - cuts[p]) >> 7 & 0x01010101
                    | (x[tests[p + 1]] - cuts[p + 1]) >> 6 & 0x02020202
                    | (x[tests[p + 2]] - cuts[p + 2]) >> 5 & 0x04040404
                    | (x[tests[p + 3]] - cuts[p + 3]) >> 4 & 0x08080808
                    | places
                )
                paths[p >> 2] = i
                total = (
                    leaves[(i & 255) + base]
                    + leaves[(i >> 8 & 255) + base]
                    + leaves[(i >> 16 & 255) + base]
                    + leaves[(i >> 24) + base]
                    + total
                )
                base += width
                p += 4
            out[n] = _ZERO + (total * step >> 4)
        n += 1


@micropython.viper
def combine(
    parts: ptr32, shape: ptr16, mask: int, weights: ptr16, scaling: ptr16, bias: int, logits: ptr32
) -> None:
    """logits = bias + sum(parts * weights / 256) over `mask`. A lone output is class 1's."""
    outputs = shape[1]
    modalities = shape[2]
    logits[0] = _ZERO
    k = 0
    while k < outputs:
        total = _ZERO + scaling[bias + k] - 32768
        m = 0
        while m < modalities:
            if mask >> m & 1:
                part = parts[k * modalities + m] - _ZERO
                total += (part >> 8) * weights[m] + ((part & 255) * weights[m] >> 8)
            m += 1
        logits[k if outputs > 1 else 1] = total
        k += 1


@micropython.viper
def softmax(logits: ptr32, count: int, mask: int, out: ptr16) -> int:
    """out = CERTAIN * softmax(logits / LOGIT) over `mask`, and 0 elsewhere. Returns the largest's place."""
    best = -1
    i = 0
    while i < count:
        if mask >> i & 1 and (best < 0 or logits[i] > logits[best]):
            best = i
        i += 1
    total = 0
    i = 0
    while i < count:
        below = logits[best] - logits[i]
        power = 0
        if mask >> i & 1 and below < 24576:
            below = below * 23637 >> 14  # times log2(e)
            f = below & 2047
            power = (32768 - (f * (22659 - (f * (7569 - (f * 1295 >> 11)) >> 11)) >> 11)) >> (below >> 11)
        out[i] = power
        total += power
        i += 1
    i = 0
    while i < count:
        out[i] = out[i] * CERTAIN // total
        i += 1
    return best


@micropython.viper
def residuals(
    probabilities: ptr16, outputs: int, label: int, weight: int, dither: int, clip: int, out: ptr32
) -> None:
    """out = (one-hot label - probabilities) * weight / 255, scaled down to a norm of at most `clip`.

    Rounding adds `dither` 256ths, so that it is fair on average over many windows.
    """
    square = 0
    k = 0
    while k < outputs:
        c = k if outputs > 1 else 1
        size = (
            (CERTAIN - probabilities[c] if c == label else probabilities[c]) * weight // 255 + dither
        ) >> 8
        out[k] = size
        square += size * size
        k += 1
    norm = clip if clip else 1
    while norm * norm < square:
        norm += 1
    k = 0
    while k < outputs:
        size = out[k] * clip // norm
        out[k] = _ZERO + size if (k if outputs > 1 else 1) == label else _ZERO - size
        k += 1


@micropython.viper
def scatter(
    value: int,
    leaf: int,
    sums: ptr16,
    paths: ptr32,
    shape: ptr16,
    mask: int,
    weights: ptr16,
    residuals: ptr32,
) -> None:
    """Add residual * weight / 256, rounded towards zero, at each leaf that `walk` reached."""
    width = 4 << shape[0]
    modalities = shape[2]
    n = 0
    while n < shape[1] * modalities:
        m = n % modalities
        step = (residuals[n // modalities] - _ZERO) * weights[m]
        step = (step + 255 if step < 0 else step) >> 8
        if step and mask >> m & 1:
            most = 0 if step < 0 else 65535
            p = shape[3 + m]
            end = shape[4 + m]
            base = (n // modalities * shape[3 + modalities] + p) * width
            while p < end:
                places = paths[p]
                leaf = (places & 255) + base
                value = sums[leaf] + step
                if value >> 16:
                    value = most
                sums[leaf] = value
                leaf = (places >> 8 & 255) + base
                value = sums[leaf] + step
                if value >> 16:
                    value = most
                sums[leaf] = value
                leaf = (places >> 16 & 255) + base
                value = sums[leaf] + step
                if value >> 16:
                    value = most
                sums[leaf] = value
                leaf = (places >> 24) + base
                value = sums[leaf] + step
                if value >> 16:
                    value = most
                sums[leaf] = value
                base += width
                p += 1
        n += 1
