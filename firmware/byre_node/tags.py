"""One identity for an animal, however her tag is written in a file, in a form or on the UART."""

from binascii import hexlify
from hashlib import sha256

from byre_node.compat import const, seldom

NAME_BYTES = const(16)  # of a name as a node holds it: UTF-8, padded with zeros
_ELECTRONIC_DIGITS = const(15)  # ISO 11784: three for the country or maker, and twelve for the animal
_LONG_NUMBER = const(7)  # digits, from which the spaces in a number only group it


def fold(tag: str) -> str:
    """The tag without its letter case, its spaces, or what a reader adds to an electronic tag.

    "Pen 1 12" stays distinct from "Pen 11 2", and "0214" from "214".
    """
    if len(tag) <= _ELECTRONIC_DIGITS and tag.isdigit():
        return tag
    return _fold_letters(tag)


@seldom
def _fold_letters(tag: str) -> str:
    words = "".join(map(_lower, tag)).split()
    joined = "".join(words)
    bare = joined.replace(".", "").replace("_", "").replace("-", "")
    prefix, number = bare[:-_ELECTRONIC_DIGITS], bare[-_ELECTRONIC_DIGITS:]
    if len(number) == _ELECTRONIC_DIGITS and number.isdigit() and prefix.rstrip("0") in ("", "a", "la", "lr"):
        return number
    if joined.isdigit() or sum(letter.isdigit() for letter in joined) >= _LONG_NUMBER:
        return joined
    joined = ""
    for word in words:
        joined += " " + word if joined[-1:].isdigit() and word[0].isdigit() else word
    return joined


@seldom
def identity(tag: str) -> str:
    """Equal for two spellings of one tag. It fits in NAME_BYTES, and is its own identity."""
    folded = fold(tag)
    if len(folded.encode()) <= NAME_BYTES:
        return folded
    end = folded.replace(" ", "")[-9:]  # people know a tag by its last digits
    while len(end.encode()) > 9:
        end = end[1:]
    return hexlify(sha256(folded.encode()).digest()[:3]).decode() + "~" + end


def pack(tag: str) -> bytes:
    """The name that a node holds: the tag as it is written, or its identity if that is too long."""
    name = tag.encode()
    if len(name) > NAME_BYTES or "\0" in tag:
        name = identity(tag).encode()
    return name + bytes(NAME_BYTES - len(name))


def _lower(letter: str) -> str:
    """MicroPython lowers only ASCII, so this adds the Western European, Greek and Cyrillic capitals."""
    code = ord(letter)
    if 0xC0 <= code <= 0xDE or 0x391 <= code <= 0x3A9 or 0x410 <= code <= 0x42F:
        return chr(code + 32)
    return letter.lower() if code else " "
