"""Kinds of value that task files use."""

import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, PlainSerializer

MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
_UNITS_MS = {"d": DAY_MS, "h": HOUR_MS, "min": MINUTE_MS, "s": 1000, "ms": 1}
LARGEST = 1e30  # well within a 32-bit float
_LONGEST_MS = 3660 * DAY_MS


def parse_duration(text: Any) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|min|h|d)", text) if isinstance(text, str) else None
    if not match:
        raise ValueError(f'{text!r} is not a duration; write one such as "100ms", "5min", "12h" or "7d"')
    milliseconds = float(match[1]) * _UNITS_MS[match[2]]
    if milliseconds > _LONGEST_MS:
        raise ValueError(f"{text} is over ten years; give a shorter one")
    return round(milliseconds)


def format_duration(milliseconds: int) -> str:
    unit = next(unit for unit, size in _UNITS_MS.items() if milliseconds % size == 0)
    return f"{milliseconds // _UNITS_MS[unit]}{unit}"


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError(f"{list(pair)} does not rise; write [low, high]")
    if max(map(abs, pair)) > LARGEST:
        raise ValueError(f"{list(pair)} is beyond a node's numbers; keep within {LARGEST:g}")
    return pair


Milliseconds = Annotated[int, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
Interval = Annotated[tuple[float, float], AfterValidator(_rising)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())


def _web_url(url: str) -> str:
    parts = urlsplit(url)
    plain = url.isascii() and url.isprintable() and " " not in url
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.username
        or not plain
        or parts.port == 0
    ):
        raise ValueError("write it as https://HOST/PATH, with no password or spaces")
    return url


WebUrl = Annotated[str, AfterValidator(_web_url)]
