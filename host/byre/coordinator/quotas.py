"""How much one node may make the site store. Each quota is far above what a herd of thousands needs."""

from collections.abc import Hashable
from dataclasses import dataclass

from byre.task.fields import DAY_MS


@dataclass(frozen=True)
class Quota:
    """So much at once, which comes back at a steady rate."""

    what: str
    at_once: int
    a_day: int

    def __str__(self) -> str:
        return f"{self.at_once:,} {self.what} at once, and then {self.a_day:,} a day"


ALERTS = Quota("starts and ends of alerts", 50_000, 10_000)
ALERTS_OF_ONE = Quota("starts and ends of one animal's alerts", 5_000, 500)
NAMES = Quota("new animals", 20_000, 500)
STATUSES = Quota("changes of state", 1_000, 2_000)


class Tally:
    """What is used of each quota, kept as the time by which all of it will have come back."""

    def __init__(self) -> None:
        self._whole_at_ms: dict[tuple[Quota, Hashable], float] = {}

    def has_room(self, quota: Quota, owner: Hashable, now_ms: int) -> bool:
        used = (self._whole_at_ms.get((quota, owner), now_ms) - now_ms) * quota.a_day / DAY_MS
        return used + 0.5 < quota.at_once

    def use(self, quota: Quota, owner: Hashable, now_ms: int, amount: int = 1) -> None:
        start_ms = max(now_ms, self._whole_at_ms.get((quota, owner), now_ms))
        self._whole_at_ms[quota, owner] = start_ms + amount * DAY_MS / quota.a_day

    def forget_whole(self, now_ms: int) -> None:
        self._whole_at_ms = {key: at_ms for key, at_ms in self._whole_at_ms.items() if at_ms > now_ms}
