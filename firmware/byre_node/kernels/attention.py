"""The two dense layers that weigh the modalities.

A weight is in 32nds. An activation is in 64ths, stored in 7 bits plus its layer's `offset`. A layer's inputs
are followed by a constant for its bias, and padded to an even number. A derivative is in 256ths, stored
plus 2048. A square that is returned is a vector's squared norm divided by 4096, and rounded up.
"""

from byre_node.compat import const, micropython, ptr8, ptr16, ptr32

_ZERO = const(0x20000000)
WEIGHT = const(32)  # a weight of one


@micropython.viper
def inputs(levels: ptr8, count: int, out: ptr8) -> int:
    """out = the features about their centre, with an offset of 64. Returns its square."""
    square = 8191
    i = 0
    while i < count:
        value = levels[i] & 127
        out[i] = value
        square += (value - 64) * (value - 64)
        i += 1
    out[count] = 127
    return square >> 12


@micropython.viper
def dense(at: int, i: int, model: ptr8, x: ptr8, width: int, offset: int, rows: int, out: ptr32) -> None:
    """out = W @ x as logits, where W is `rows` by `width` at model[at]. `width` is even."""
    bias = _ZERO
    i = width
    while i:
        i -= 1
        bias -= (x[i] - offset) << 7
    at += rows * width
    while rows:
        rows -= 1
        total = bias
        i = width
        while i:
            i -= 2
            at -= 2
            total = (x[i] - offset) * model[at] + (x[i + 1] - offset) * model[at + 1] + total
        out[rows] = total


@micropython.viper
def rectify(sums: ptr32, count: int, out: ptr8) -> int:
    """out = clip(sums, 0, 2) as activations, with no offset. Returns its square."""
    square = 8191
    i = 0
    while i < count:
        value = (sums[i] - _ZERO) >> 5
        value = 0 if value < 0 else 127 if value > 127 else value
        out[i] = value
        square += value * value
        i += 1
    out[count] = 64
    return square >> 12


@micropython.viper
def weigh(shares: ptr16, mask: int, shape: ptr16, weights: ptr16) -> int:
    """weights = shares * the modalities in `mask`, in 256ths. Returns their square over all trees."""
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
    """out = boost * d(logit) / d(attention logits), clipped. Returns its square."""
    mean = 0
    i = 0
    while i < count:
        if shares[i]:
            mean += ((parts[i] - _ZERO) >> 5) * (shares[i] >> 7) >> 8
        i += 1
    square = 4095
    i = 0
    while i < count:
        value = ((((parts[i] - _ZERO) >> 5) - mean) * weights[i] >> 6) * boost if shares[i] else 0
        value = -2047 if value < -2047 else 2047 if value > 2047 else value
        out[i] = value + 2048
        square += value * value
        i += 1
    return square >> 12


@micropython.viper
def back_to_hidden(
    model: ptr8, at: int, width: int, hidden: ptr8, count: int, above: ptr16, rows: int, out: ptr16
) -> int:
    """out = W.T @ above where the hidden unit is active, clipped. Returns its square."""
    square = 4095
    while count:
        count -= 1
        value = 0
        if hidden[count]:
            row = 0
            while row < rows:
                value = (model[row * width + at + count] - 128) * (above[row] - 2048) + value
                row += 1
            value = (value + 16) >> 5
            value = -2047 if value < -2047 else 2047 if value > 2047 else value
        out[count] = value + 2048
        square = value * value + square
    return square >> 12


@micropython.viper
def limit(residuals: ptr32, most: int) -> int:
    """Clip the residual to `most` either way, and return it."""
    value = residuals[0] - _ZERO
    value = most if value > most else 0 - most if value + most < 0 else value
    residuals[0] = _ZERO + value
    return value


@micropython.viper
def outer(
    value: int,
    i: int,
    sums: ptr16,
    at: int,
    x: ptr8,
    width: int,
    offset: int,
    derivatives: ptr16,
    row: int,
    residual: int,
) -> None:
    """Add residual * outer(derivatives[:row], x) at sums[at]. Each entry is at most half a unit too large."""
    while row:
        row -= 1
        scale = (derivatives[row] - 2048) * residual
        if scale:
            shift = 8192 - scale * offset
            place = at + row * width
            i = width
            while i:
                i -= 1
                value = (x[i] * scale + shift) >> 14
                if value:
                    value = sums[i + place] + value
                    if value >> 16:
                        value = 0 if value < 0 else 65535
                    sums[i + place] = value
