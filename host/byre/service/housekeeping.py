"""What a site does by the clock: notice farms that have gone silent, and drop what has expired."""

import math
import time
from collections.abc import Callable

from byre.coordinator.service import Coordinator
from byre.store import retention

_REVIEW_S = 5
_PRUNE_S = 3600


class Housekeeping:
    """Make it before the coordinator takes any message, so that the time it was stopped for is logged."""

    def __init__(self, coordinator: Coordinator) -> None:
        self.hourly: list[Callable[[], None]] = []  # other jobs, which are run after each pruning
        self._coordinator = coordinator
        self._review_at = self._prune_at = -math.inf
        coordinator.presence.review()
        coordinator.store.commit()

    def poll(self) -> None:
        coordinator, now = self._coordinator, time.monotonic()
        if now >= self._review_at:
            self._review_at = now + _REVIEW_S
            coordinator.presence.review()
        if now >= self._prune_at and not retention.prune(coordinator.store):
            self._prune_at = now + _PRUNE_S
            for job in self.hourly:
                job()
        if coordinator.paused:  # nothing else then gives a pinned model to a node that was away
            coordinator.welcome()
