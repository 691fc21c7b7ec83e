"""Lines of text on a UART."""

from byre_node.station.clock import EARLIEST_MS, unix_seconds


def parse_time(text: str) -> int:
    """Unix seconds or milliseconds, or ISO 8601 with its zone. No float is used: a board's has 24 bits."""
    if "-" not in text:
        whole = int(text.split(".")[0])
        return whole if whole > EARLIEST_MS else whole * 1000
    zone = text[16:].lstrip("0123456789:.")
    digits = zone[1:].replace(":", "")
    if zone in ("Z", "z"):
        offset_s = 0
    elif len(digits) in (2, 4) and zone[0] in "+-":
        offset_s = (int(digits[:2]) * 60 + int(digits[2:] or "0")) * (60 if zone[0] == "+" else -60)
    else:
        raise ValueError("the time has no zone, such as Z or +01:00")
    month, day, hour, minute = (int(text[at : at + 2]) for at in (5, 8, 11, 14))
    second = int(text[17:19]) if text[16] == ":" else 0
    return (unix_seconds(int(text[:4]), month, day, hour, minute, second) - offset_s) * 1000
