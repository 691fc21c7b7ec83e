"""Make an animal's state about half as long for flash. Most of its words are small, zero or missing.

Every four words start with a byte of tags, two bits each from the lowest: 0 for a zero, 1 or 2 for a value
in that many bytes, which follow, and 3 for 65535.
"""

from byre_node.compat import micropython, ptr8, ptr16


@micropython.viper
def pack_words(i: int, at: int, words: ptr16, count: int, out: ptr8) -> int:
    """Write words[i:count] at out[at], and return where they end. `i` is 0."""
    tags = at
    while i < count:
        if not i & 3:
            tags = at
            out[at] = 0
            at += 1
        value = words[i]
        if value:
            tag = 3
            if value != 65535:
                tag = 2 if value >> 8 else 1
                out[at] = value & 255
                out[at + 1] = value >> 8  # what follows overwrites it if it is not needed
                at += tag
            out[tags] = tag << (i & 3) * 2 | out[tags]
        i += 1
    return at


@micropython.viper
def unpack_words(i: int, at: int, words: ptr16, count: int, data: ptr8) -> None:
    """Fill words[i:count] from data[at:]. `i` is 0."""
    tags = 0
    while i < count:
        if not i & 3:
            tags = data[at]
            at += 1
        tag = tags & 3
        value = 65535 if tag else 0
        if tag == 1 or tag == 2:
            value = data[at + 1] << 8 | data[at] if tag == 2 else data[at]
            at += tag
        words[i] = value
        tags >>= 2
        i += 1
