"""When a site trains."""

import json
import logging
import secrets
import time
from collections.abc import Callable

from byre.coordinator.service import Coordinator
from byre.store import training_rows

_log = logging.getLogger(__name__)

_GATHER_S = 90  # a node retries within a minute, so all that are alive have connected by then
_STALLED_DEADLINES = 6
_LOADED_S = 60  # with no leap in any node's newest reading, so that its exports have all been read
_DAY_S = 86400


class Schedule:
    """The store says when the last campaign began, so a restart neither skips one nor repeats one."""

    def __init__(
        self,
        coordinator: Coordinator,
        every_s: float,
        at_once: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._coordinator, self._every_s, self._at_once, self._clock = coordinator, every_s, at_once, clock
        self._due_since: float | None = None
        self._step, self._step_began = 0, clock()
        self._days: dict[str, int] = {}  # of each node's newest reading
        self._days_since = clock()

    def poll(self) -> None:
        coordinator, now = self._coordinator, self._clock()
        engine = coordinator.engine
        if coordinator.paused or not engine.phase or engine.step != self._step:
            self._step, self._step_began = engine.step, now
        patience_s = _STALLED_DEADLINES * coordinator.compiled.task.strategy.deadline / 1000
        stalled = now - self._step_began > patience_s
        if coordinator.paused or (engine.phase and not stalled):
            return
        nodes = coordinator.store.nodes()
        ready = coordinator.ready_nodes()
        days = {name: json.loads(nodes[name]["status"]).get("day", 0) for name in ready}
        if any(day > self._days.get(name, 0) + 1 for name, day in days.items()):
            self._days_since = now
        self._days |= days
        due = bool(ready) and self._is_due(now)
        self._due_since = (self._due_since or now) if due else None
        gathered = len(ready) == len(nodes) or now - (self._due_since or now) >= min(_GATHER_S, self._every_s)
        if ready and (stalled or (due and gathered)):
            if stalled:
                _log.warning("Gave up a campaign, as %s.", engine.waiting_for)
            self._at_once, self._due_since = False, None
            # Only those online: boards that are still in their box must not hold up the quorum.
            engine.begin({"nodes": ready, "seed": secrets.randbits(32), "insist": False, "train": due})
        else:
            coordinator.welcome()

    def _is_due(self, now: float) -> bool:
        last = training_rows.last_training(self._coordinator.store.db, self._coordinator.compiled.id)
        # The distance either way, so that a clock which was once far ahead can't stop training for years.
        if self._at_once or last is None or abs(now - last["started_s"]) >= self._every_s:
            return True
        # A gateway that has loaded weeks of exports since then does not wait for those weeks to pass.
        before = json.loads(last["plan"]).get("statuses", {})
        then = max((status.get("day", 0) for status in before.values()), default=0)
        read_s = _DAY_S * (max(self._days.values(), default=0) - then)
        is_late = any(before.get(name, {}).get("day") == 0 < day for name, day in self._days.items())
        return (is_late or read_s >= self._every_s + _DAY_S) and now - self._days_since >= _LOADED_S
