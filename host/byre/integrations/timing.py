"""A farm's choice of when its messages go, read from a form or a command."""

import re
from collections.abc import Mapping
from functools import cache
from zoneinfo import available_timezones

from byre.errors import ByreError
from byre.integrations.channel_book import ChannelBook
from byre.store.notice_rows import Timing

MAX_CAP = 100


@cache
def zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def clock_text(minute: int) -> str:
    return f"{minute // 60:02}:{minute % 60:02}"


def changed(timing: Timing, given: Mapping[str, str]) -> Timing:
    """`given` has text for any of its fields."""
    if (zone := given.get("zone", timing.zone)) and zone not in zones():
        raise ByreError(f"{zone!r} is not a time zone; name one such as Europe/Dublin.")
    cap = given.get("cap", str(timing.cap)).strip()
    if not (re.fullmatch("[0-9]{1,3}", cap) and int(cap) <= MAX_CAP):
        raise ByreError(f"{cap!r} is not a number of messages; give one from 0 to {MAX_CAP}.")
    list_minute, quiet_from, quiet_until = (
        _minute(given[name]) if name in given else getattr(timing, name)
        for name in ("list_minute", "quiet_from", "quiet_until")
    )
    return Timing(list_minute, zone, quiet_from, quiet_until, int(cap))


def begin_afresh(book: ChannelBook, farm: str, now_ms: int) -> None:
    """Call it before a new hour is saved, so that one which is past today first counts tomorrow."""
    for channel in book.all(farm):
        if not channel.failing_ms:
            book.update(channel.id, listed_ms=now_ms)


def _minute(text: str) -> int:
    if not (found := re.fullmatch(r"([01]?[0-9]|2[0-3])(?::([0-5][0-9]))?", text.strip())):
        raise ByreError(f"{text!r} is not a time of day; give one such as 05:30.")
    return 60 * int(found[1]) + int(found[2] or 0)
