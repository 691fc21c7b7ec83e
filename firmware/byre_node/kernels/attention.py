"""The two dense layers that weigh the modalities.

An activation is in 64ths, stored plus 256. A layer's inputs end with a constant one, for its bias.
A derivative is in 256ths, stored plus 2048.
"""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_ZERO = const(0x20000000)
_OFFSET = const(256)
ONE = const(320)


@micropython.viper
def inputs(levels: ptr8, count: int, out: ptr16) -> int:
    """out = the features about their centre. Returns the sum of their squares."""
    square = 0
    i = 0
    while i < count:
        value = (levels[i] & 127) - 64
        out[i] = value + _OFFSET
        square += value * value
        i += 1
    return square


@micropython.viper
def dense(model: ptr16, at: int, x: ptr16, width: int, rows: int, out: ptr32) -> None:
    """out = W @ x in parameter units, where W is `rows` by `width` at model[at]."""
    row = 0
    while row < rows:
        total = 0
        i = 0
        while i < width:
            total += (model[at + i] - 32768) * (x[i] - _OFFSET)
            i += 1
        out[row] = _ZERO + (total >> 6)
        at += width
        row += 1


@micropython.viper
def rectify(sums: ptr32, count: int, out: ptr16) -> int:
    """out = clip(sums, 0, 4) as activations. Returns the sum of their squares."""
    square = 0
    i = 0
    while i < count:
        value = (sums[i] - _ZERO) >> 5
        value = 0 if value < 0 else 255 if value > 255 else value
        out[i] = value + _OFFSET
        square += value * value
        i += 1
    return square


@micropython.viper
def weigh(shares: ptr16, mask: int, shape: ptr16, weights: ptr16) -> int:
    """weights = shares * the number of modalities in `mask`, in 256ths.

    Returns at least the sum over all trees of their weight squared, in 16ths.
    """
    present = 0
    while mask:
        present += mask & 1
        mask >>= 1
    square = 0
    m = 0
    while m < shape[2]:
        weight = (shares[m] * present + 64) >> 7
        weights[m] = weight
        square += ((weight * weight >> 10) + 1) * (shape[4 + m] - shape[3 + m])
        m += 1
    return square


@micropython.viper
def back_to_weights(parts: ptr32, shares: ptr16, weights: ptr16, count: int, boost: int, out: ptr16) -> int:
    """out = boost * d(logit) / d(attention logits), clipped. Returns the sum of its squares."""
    mean = 0
    i = 0
    while i < count:
        if shares[i]:
            mean += ((parts[i] - _ZERO) >> 5) * (shares[i] >> 7) >> 8
        i += 1
    square = 0
    i = 0
    while i < count:
        value = ((((parts[i] - _ZERO) >> 5) - mean) * weights[i] >> 6) * boost if shares[i] else 0
        value = -2047 if value < -2047 else 2047 if value > 2047 else value
        out[i] = value + 2048
        square += value * value
        i += 1
    return square


@micropython.viper
def back_to_hidden(
    model: ptr16, at: int, hidden: ptr16, count: int, above: ptr16, rows: int, out: ptr16
) -> int:
    """out = W.T @ above where the hidden unit is active, clipped. Returns the sum of its squares."""
    square = 0
    i = 0
    while i < count:
        value = 0
        if hidden[i] > _OFFSET:
            row = 0
            while row < rows:
                value += (model[at + row * (count + 1) + i] - 32768) * (above[row] - 2048)
                row += 1
            value = (value + 1024) >> 11
            value = -2047 if value < -2047 else 2047 if value > 2047 else value
        out[i] = value + 2048
        square += value * value
        i += 1
    return square


@micropython.viper
def outer(sums: ptr32, at: int, x: ptr16, width: int, derivatives: ptr16, rows: int, residual: int) -> None:
    """Add residual * outer(derivatives, x) at sums[at]. Each entry is at most half a unit too large."""
    row = 0
    while row < rows:
        scale = (derivatives[row] - 2048) * residual
        scale = (scale + 255 if scale < 0 else scale) >> 8
        if scale:
            offset = 32 - scale * _OFFSET
            i = 0
            while i < width:
                sums[at + i] = sums[at + i] + ((x[i] * scale + offset) >> 6)
                i += 1
        at += width
        row += 1
