"""How far an animal's signs point towards each condition."""

from byre_node.compat import const, micropython, ptr8, ptr32

_ZERO = const(0x20000000)
_FARTHEST = const(768)  # twelve standard deviations


@micropython.viper
def weigh_signs(signs: ptr32, terms: ptr8, count: int, conditions: int, least: int) -> int:
    """8 times the largest of the conditions' weighted sums of squared signs, plus that condition's number.

    A term is a condition, twice a sign plus 1 for down, and a weight in 16ths. `conditions` has a bit for
    each that counts, and a sign counts if it is beyond `least`. Of equal conditions the last wins.
    """
    best = total = 0
    while count:
        count -= 3
        sign = signs[terms[count + 1] >> 1] - _ZERO
        if terms[count + 1] & 1:
            sign = 0 - sign
        if sign > least:
            if sign > _FARTHEST:
                sign = _FARTHEST
            total += sign * sign * terms[count + 2] >> 4 << 3
        if count == 0 or terms[count - 3] != terms[count]:
            total += terms[count]
            if conditions >> terms[count] & 1 and total > best:
                best = total
            total = 0
    return best
