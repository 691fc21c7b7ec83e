"""What the site would hold about this farm, worked out on the gateway by the site's own code.

It is made afresh in memory each time, from the archive, so it needs no link and nothing of it is stored.
"""

import logging
import math
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from zoneinfo import ZoneInfo

from byre.coordinator import alerts, events, sheets
from byre.coordinator.hub import View
from byre.coordinator.verdicts import Verdicts
from byre.store import node_rows
from byre.store.scores import Score, Scores
from byre.store.store import Store, now_ms
from byre.task.fields import DAY_MS
from byre.windowed import Compiled
from byre.windowed.gateway.archive import Archive
from byre.windowed.gateway.twins import Event
from byre.windowed.source import SourceFile
from byre_node import frames

_log = logging.getLogger(__name__)

_NODE = "gateway"
_PAST_MS = 3 * DAY_MS  # an alert that began earlier and is still open is shown without its value
_AT_LEAST_EVERY_S = 300  # as time alone ends a withdrawal
_SHARE = 0.1  # of the gateway's time, at most

Standing = Callable[[int], Iterable[Event]]  # the events of the rows from this time on


class OwnSite:
    def __init__(
        self,
        compiled: Compiled,
        farm: str,
        archive: Archive,
        source: SourceFile,
        show: Callable[[View], None],
    ) -> None:
        self._compiled, self._farm, self._archive, self._show = compiled, farm, archive, show
        self._source = source
        self._scores: dict[str, Score] = {}
        self._shown: tuple[int, list[str]] | None = None  # the archive's count of changes, and the problems
        self._earliest_at = self._latest_at = -math.inf

    def take_scores(self, batches: Iterable[bytearray]) -> None:
        for batch in batches:
            for score in events.unpack_scores(self._compiled, bytes(frames.Frame(batch).body)):
                self._scores[score[1]], self._shown = score, None

    def take_treatments(self, payload: bytes) -> None:
        """The site's. They are kept, for when there is no link."""
        found = [list(each) for each in sheets.unpack(bytes(frames.Frame(payload).body))]
        if found != self._archive.fact("treatments", []):
            self._archive.note(treatments=found)
            self._archive.db.commit()

    def poll(self, standing: Standing, problems: list[str]) -> None:
        """Show the farm again if anything has changed. A fault here must not stop the gateway's alerts."""
        began, state = time.monotonic(), (self._archive.db.total_changes, problems)
        if began < (self._latest_at if state == self._shown else self._earliest_at):
            return
        try:
            with closing(Store(":memory:")) as store:
                self._fill(store, standing, problems)
                self._show(View(store.db, self._compiled, now_ms(), "", store.zone))
            self._shown = state
            self._earliest_at = began + (time.monotonic() - began) / _SHARE
        except Exception as error:
            _log.warning("The morning list was not written (%s); it is tried again in a minute.", error)
            self._shown, self._earliest_at = None, began + 60
        self._latest_at = began + _AT_LEAST_EVERY_S

    def _fill(self, store: Store, standing: Standing, problems: list[str]) -> None:
        compiled, newest_ms = self._compiled, self._archive.fact("newest_ms")
        store.zone = ZoneInfo(self._source.farm_zone(compiled.task) or "UTC")
        store.add_node(_NODE, self._farm)
        store.set_status(_NODE, {"online": True, "files": problems})
        node_rows.mark_heard(store.db, _NODE, now_ms(), bool(newest_ms))
        sheets.enter(store, self._farm, _NODE, self._archive.fact("treatments", []))
        told = standing(newest_ms - _PAST_MS)
        body = b"".join(struct.pack(frames.EVENT_FORMAT, *event) for event in told)
        frame = frames.Frame(frames.encode(frames.ALERTS, compiled.id, body))
        Verdicts(compiled, store, lambda *_: None).take_frame(compiled, self._farm, _NODE, frame)
        scores = Scores(store)
        scores.take(self._farm, _NODE, self._latest_scores())
        scores.flush()
        while not alerts.settle(compiled, store):
            pass

    def _latest_scores(self) -> Iterator[Score]:
        """An animal that has no score here still shows when she was last read."""
        for packed, last_ms in self._archive.db.execute(
            "SELECT name, last_ms FROM animals WHERE id AND last_ms"
        ):
            name = events.unpack_subject(packed)
            yield self._scores.get(name) or (last_ms, name, 0, 0.0, None)
