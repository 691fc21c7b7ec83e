"""The two dense layers that weigh the modalities.

A weight is in 32nds. An activation is in 64ths, stored in a byte plus its layer's `offset`, and a layer's
inputs end with a constant one for its bias. A derivative is in 256ths, stored plus 2048. A square that is
returned is a vector's squared norm divided by 4096, and rounded up.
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
    out[count] = 128
    return square >> 12


@micropython.viper
def dense(model: ptr8, at: int, x: ptr8, width: int, offset: int, rows: int, out: ptr32) -> None:
    """out = W @ x as logits, where W is `rows` by `width` at model[at]. Two rows share each pass over x."""
    bias = _ZERO
    i = 0
    while i < width:
        bias -= (x[i] - offset) << 7
        i += 1
    row = 0
    while row < rows:
        other = at + width if row + 1 < rows else at
        first = bias
        second = bias
        i = 0
        while i < width:
            value = x[i] - offset
            first += model[at + i] * value
            second += model[other + i] * value
            i += 1
        out[row + 1 if row + 1 < rows else row] = second
        out[row] = first
        at += width << 1
        row += 2


@micropython.viper
def rectify(sums: ptr32, count: int, out: ptr8) -> int:
    """out = clip(sums, 0, 4) as activations, with no offset. Returns its square."""
    square = 8191
    i = 0
    while i < count:
        value = (sums[i] - _ZERO) >> 5
        value = 0 if value < 0 else 255 if value > 255 else value
        out[i] = value
        square += value * value
        i += 1
    out[count] = 64
    return square >> 12


@micropython.viper
def weigh(shares: ptr16, mask: int, shape: ptr16, weights: ptr16) -> int:
    """weights = shares * the number of modalities in `mask`, in 256ths. Returns their square over all trees."""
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
def back_to_hidden(model: ptr8, at: int, hidden: ptr8, count: int, above: ptr16, rows: int, out: ptr16) -> int:
    """out = W.T @ above where the hidden unit is active, clipped. Returns its square."""
    square = 4095
    i = 0
    while i < count:
        value = 0
        if hidden[i]:
            row = 0
            while row < rows:
                value += (model[at + row * (count + 1) + i] - 128) * (above[row] - 2048)
                row += 1
            value = (value + 16) >> 5
            value = -2047 if value < -2047 else 2047 if value > 2047 else value
        out[i] = value + 2048
        square += value * value
        i += 1
    return square >> 12


@micropython.viper
def outer(sums: ptr16, at: int, x: ptr8, width: int, offset: int, derivatives: ptr16, rows: int, residual: int) -> None:
    """Add residual * outer(derivatives, x) at sums[at]. Each entry is at most half a unit too large."""
    row = 0
    while row < rows:
        scale = (derivatives[row] - 2048) * residual
        if scale:
            shift = 8192 - scale * offset
            i = 0
            while i < width:
                value = sums[at + i] + ((x[i] * scale + shift) >> 14)
                if value >> 16:
                    value = 0 if value < 0 else 65535
                sums[at + i] = value
                i += 1
        at += width
        row += 1
