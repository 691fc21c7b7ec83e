"""How signed numbers are stored, and a square root."""

from byre_node.compat import const, micropython

ZERO = const(0x20000000)  # the bias of a signed number in an `I` array
SHORT_ZERO = const(32768)  # and in an `H` array
PARAMETER_ZERO = const(128)  # and in a parameter's byte


@micropython.viper
def root(value: int) -> int:
    """floor(sqrt(value))"""
    result = 0
    bit = 1 << 15 if value >> 20 else 1 << 9
    while bit:
        trial = result + bit
        if trial <= 46340 and trial * trial <= value:
            result = trial
        bit >>= 1
    return result
