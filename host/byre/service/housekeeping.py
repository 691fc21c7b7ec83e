"""What a site does by the clock: notice farms that have gone silent, and drop what has expired."""

import math
import time
from collections.abc import Callable

from byre.coordinator.service import Coordinator
from byre.store import retention, verdict_rows
from byre.store.clock import SiteClock
from byre.task.fields import MINUTE_MS

_REVIEW_S = 5
_RECKON_S = 60
_PRUNE_S = 3600


class Housekeeping:
    """Make it before the coordinator takes any message, so that the time it was stopped for is logged."""

    def __init__(self, coordinator: Coordinator) -> None:
        self.hourly: list[Callable[[], None]] = []  # other jobs, which are run after each pruning
        self.clock = SiteClock(coordinator.store)
        self._coordinator = coordinator
        self._review_at = self._reckon_at = self._prune_at = -math.inf
        self._reviewed_ms = math.inf
        coordinator.presence.review()
        coordinator.store.commit()

    def poll(self) -> None:
        coordinator, store, now = self._coordinator, self._coordinator.store, time.monotonic()
        if now >= self._review_at:
            self._review_at = now + _REVIEW_S
            coordinator.presence.review()
            if store.clock() < self._reviewed_ms - MINUTE_MS:  # the clock may have been ahead until now
                verdict_rows.unsettle_ahead(store.db, store.clock())
            self._reviewed_ms = store.clock()
        if now >= self._reckon_at:
            self._reckon_at = now + _RECKON_S
            self.clock.keep()
        if now >= self._prune_at and (self.clock.jump_ms or not retention.prune(store)):
            self._prune_at = now + _PRUNE_S
            coordinator.tally.forget_whole(store.clock())
            for job in self.hourly:
                job()
        if coordinator.paused:  # nothing else then gives a pinned model to a node that was away
            coordinator.welcome()
