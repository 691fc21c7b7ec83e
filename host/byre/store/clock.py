"""Whether this machine's clock can be trusted. While it can't, nothing is deleted or renewed.

The site keeps its own estimate of the time: the last time that it trusted, plus how long it has served since.
A long stop looks just like a clock that has jumped ahead, so the doubt ends by itself after a while.
"""

import time

from byre.store.store import Store, setting
from byre.task.fields import DAY_MS, HOUR_MS

SLACK_MS = 25 * HOUR_MS
LONGEST_DOUBT_MS = 14 * DAY_MS  # of serving; a smaller jump is doubted for only as long as the jump
CLOCK_ADVICE = (
    "Nothing is deleted or renewed meanwhile. If the clock is wrong, run `sudo timedatectl set-ntp true`; "
    "if it is right, wait, or run `byre doctor SITE --trust-clock`."
)

_LAST_SIGN = f"""SELECT max(time_ms) FROM (
    SELECT max(heard_ms) AS time_ms FROM nodes
    UNION ALL SELECT max(day) * {DAY_MS} + {DAY_MS // 2} FROM farm_days)"""


class SiteClock:
    """`made_ms` is when the site was made, which the time can't be before."""

    def __init__(self, store: Store, made_ms: int = 0) -> None:
        self._store, self._ticked_s = store, time.monotonic()
        self._reckoned_ms: int = (
            setting(store.db, "reckoned_ms")
            or store.db.execute(_LAST_SIGN).fetchone()[0]  # a site from before the reckoning was kept
            or max(store.clock(), made_ms)
        )
        self._doubted_ms: int = setting(store.db, "doubted_ms") or 0

    @property
    def jump_ms(self) -> int:
        """How far the clock is ahead of the reckoning, or behind it if negative; 0 if it is believed."""
        served_ms = self._served_ms()
        jump_ms = self._store.clock() - self._reckoned_ms - served_ms
        has_held = self._doubted_ms + served_ms >= min(abs(jump_ms), LONGEST_DOUBT_MS)
        return 0 if abs(jump_ms) <= SLACK_MS or has_held else jump_ms

    @property
    def now_ms(self) -> int:
        """The clock if it is believed, and otherwise the reckoning."""
        return self._store.clock() - self.jump_ms

    @property
    def doubt(self) -> str:
        """For people, and empty if there is none."""
        if not (jump_ms := self.jump_ms):
            return ""
        days = round(abs(jump_ms) / DAY_MS)
        way = "ahead, or the site was stopped for that long" if jump_ms > 0 else "back"
        return f"The server's clock has jumped {days:,} day{'s' * (days > 1)} {way}."

    def keep(self, believe: bool = False) -> None:
        """Store the reckoning. With `believe`, the operator has vouched for the clock."""
        jump_ms = 0 if believe else self.jump_ms
        self._doubted_ms = self._doubted_ms + self._served_ms() if jump_ms else 0
        self._reckoned_ms, self._ticked_s = self._store.clock() - jump_ms, time.monotonic()
        self._store.set("reckoned_ms", self._reckoned_ms)
        self._store.set("doubted_ms", self._doubted_ms)

    def _served_ms(self) -> int:
        return int(1000 * (time.monotonic() - self._ticked_s))
