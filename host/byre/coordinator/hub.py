"""What the web server's threads share with the coordinator's thread.

They read the database themselves, and ask the coordinator's thread to make any change.
"""

import queue
import sqlite3
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from byre.coordinator import alerts
from byre.coordinator.service import Coordinator
from byre.store.store import hold_still, open_for_reading
from byre.task import Compiled

_PATIENCE_S = 20
_STALLED_S = 30
Result = TypeVar("Result")


class Busy(Exception):
    """The coordinator did not take up an action, and never will."""


@dataclass(frozen=True)
class View:
    """The site at one moment."""

    db: sqlite3.Connection
    compiled: Compiled
    now_ms: int
    fault: str  # why nothing here can be taken as current, if so
    zone: tzinfo = UTC


class Hub:
    def __init__(self, coordinator: Coordinator, folder: Path, zone: ZoneInfo) -> None:
        self.compiled, self.folder, self.zone = coordinator.compiled, folder, zone
        coordinator.store.zone = zone
        self.notice = ""  # for the top of every page
        self.upkeep = ""  # the same, for operators alone
        self.url = ""
        self.progress = ""  # what training waits for
        self.revision = 0  # changes with the database
        self._coordinator = coordinator
        self._actions: queue.SimpleQueue[tuple[Callable[[Coordinator], Any], Future[Any]]] = (
            queue.SimpleQueue()
        )
        self._polled_at = time.monotonic()

    def now_ms(self) -> int:
        return self._coordinator.store.clock()

    def health(self) -> dict[str, bool]:
        link = getattr(self._coordinator, "link", None)
        stalled = time.monotonic() - self._polled_at > _STALLED_S
        return {"coordinator": not stalled, "broker": bool(link and link.connected)}

    @property
    def fault(self) -> str:
        health = self.health()
        if not health["coordinator"]:
            return "The coordinator has stopped working"
        return "" if health["broker"] else "The coordinator has lost its broker"

    @contextmanager
    def view(self) -> Iterator[View]:
        with closing(open_for_reading(self._coordinator.store.path)) as db:
            hold_still(db)
            yield View(db, self.compiled, self.now_ms(), self.fault, self.zone)

    def act(self, action: Callable[[Coordinator], Result]) -> Result:
        """Run `action` on the coordinator's thread. All of it is stored on return, or none on an error."""
        future: Future[Result] = Future()
        self._actions.put((action, future))
        try:
            return future.result(_PATIENCE_S)
        except TimeoutError:
            if future.cancel():
                raise Busy from None
            return future.result()

    def poll(self) -> None:
        """On the coordinator's thread."""
        coordinator, store = self._coordinator, self._coordinator.store
        store.commit()
        while not self._actions.empty():
            action, future = self._actions.get()
            if future.set_running_or_notify_cancel():
                try:
                    with store.db:
                        result = action(coordinator)
                        alerts.settle(self.compiled, store)  # so that the next page shows what follows
                except Exception as error:
                    future.set_exception(error)
                else:
                    future.set_result(result)
        self.progress = coordinator.engine.waiting_for
        self.revision, self._polled_at = store.db.total_changes, time.monotonic()
