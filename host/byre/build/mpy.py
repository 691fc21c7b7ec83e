"""The table of names in an .mpy file, as MicroPython's py/persistentcode.c reads it."""

from collections.abc import Iterable

_HEADER_BYTES = 4
_HAS_FLAGS = 0x40  # in the header's third byte: one more number follows it


def with_names(code: bytes, others: Iterable[bytes]) -> bytes:
    """The same module, which also brings in every name that the others use."""
    start, entries, objects, rest = _split(code)
    # An entry that is only a number stands for a name that MicroPython has built in.
    used = {entry for other in others for entry in _split(other)[1] if entry.endswith(b"\0")}
    entries += sorted(used - set(entries))
    return b"".join([start, _number(len(entries)), _number(objects), *entries, rest])


def _split(code: bytes) -> tuple[bytes, list[bytes], int, bytes]:
    """The header, the table's entries, the count of constants, and all that follows."""
    start = _read_number(code, _HEADER_BYTES)[1] if code[2] & _HAS_FLAGS else _HEADER_BYTES
    count, at = _read_number(code, start)
    objects, at = _read_number(code, at)
    entries = []
    for _ in range(count):
        size, end = _read_number(code, at)
        end += 0 if size & 1 else (size >> 1) + 1
        entries.append(code[at:end])
        at = end
    return code[:start], entries, objects, code[at:]


def _read_number(code: bytes, at: int) -> tuple[int, int]:
    """Seven bits to a byte, the highest first. Returns it, and where the next thing starts."""
    value = 0
    while code[at] > 127:
        value, at = value << 7 | code[at] & 127, at + 1
    return value << 7 | code[at], at + 1


def _number(value: int, more: int = 0) -> bytes:
    return (_number(value >> 7, 128) if value > 127 else b"") + bytes([value & 127 | more])
