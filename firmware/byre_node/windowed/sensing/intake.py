"""Date each reading from the wiring, and hand it to the pipeline."""

import asyncio
from array import array

from byre_node.compat import const, ptr16, seldom
from byre_node.kernels.readings import BAD, HIGH, LOW, MISSING, RULE, TOP
from byre_node.windowed.sensing.inbox import BATCH, INBOX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.windowed.station import WindowedStation

_FRESH_MS = const(86400000)  # no alert or value expires sooner than this
_AHEAD_MS = const(600000)  # a sender's clock may be this fast; its reading then counts as taken on arrival


class Intake:
    @seldom
    def __init__(self, station: "WindowedStation") -> None:
        self._station, self._task = station, station.node.task
        self.storage = station.node.storage.folder("herd")  # which is wiped when the task's layout changes
        self._held: Any = None  # the last reading, to which the next may belong
        self._inbox: Any = None
        self.lost = 0  # for want of room, or of a clock before the power went
        self.future = 0
        if self.storage.size(INBOX) or self.storage.size(BATCH):
            self._open_inbox()

    def blank(self) -> ptr16:
        return array("H", [MISSING] * (self._task.animal_channels + self._task.barn_channels))

    def level(self, channel: int, value: float) -> int:
        ranges = self._task.ranges
        low, high = ranges[2 * channel], ranges[2 * channel + 1]
        level = (value - low) / (high - low) * TOP + 0.5
        return int(level) if 0 <= level < TOP + 1 else BAD

    def add(self, subject: bytes, values: ptr16, time_ms: int = 0) -> None:
        """With no time it was taken just now. It waits on flash with no clock, no room, or in a rush."""
        task, breach, now_ms = self._task, False, self._station.clock.now_ms()
        if now_ms and time_ms and not self._is_of_use(values, now_ms - time_ms):
            return
        for i in range(len(values)):
            barn = i - task.animal_channels
            rules, row = (task.animal_rules, i * RULE) if barn < 0 else (task.barn_rules, barn * RULE)
            breach |= values[i] < rules[row + LOW] or rules[row + HIGH] < values[i] <= TOP
        if breach and not (now_ms and time_ms and now_ms - time_ms > task.size * task.period_ms):
            self._station.warn()
        node = self._station.node
        node.is_owed_a_turn |= node.is_full
        if now_ms is None or self._hurry or self._inbox or node.is_full:
            self._open_inbox().add(subject, values, time_ms, breach)
        else:
            self.take(subject, values, time_ms or now_ms, now_ms)

    def take(self, subject: bytes, values: ptr16, time_ms: int, arrived_ms: int) -> None:
        if time_ms > arrived_ms + _AHEAD_MS:
            self.future += 1
        elif self._is_of_use(values, arrived_ms - time_ms) and not self._join(
            subject, values, min(time_ms, arrived_ms)
        ):
            self.flush()
            self._held = subject, min(time_ms, arrived_ms), values

    def flush(self) -> None:
        held, self._held = self._held, None
        if held:
            pipeline, name = self._station.node.pipeline, held[0]
            if name[0] and pipeline.herd.find(name) < 0:
                name = pipeline.herd.known_as(name)
            pipeline.take(name, held[1], held[2])

    def close(self) -> None:
        """Before a restart."""
        self.flush()
        if self._inbox:
            self._inbox.close()

    async def run(self) -> None:
        node = self._station.node
        while True:
            held = self._held
            await asyncio.sleep(0.5)
            node.is_owed_a_turn = node.is_cramped and bool(self._held or self._inbox)
            if node.is_full:
                continue
            if held is self._held:
                self.flush()
            if self._inbox and await self._inbox.empty(self._hurry) and not self._inbox.size:
                self._inbox = None
            node.is_owed_a_turn = False

    @property
    def _hurry(self) -> bool:
        return bool(self._station.lines and self._station.lines.behind)

    def _open_inbox(self) -> "Any":
        if not self._inbox:
            from byre_node.windowed.sensing.inbox import Inbox

            self._inbox = Inbox(self, self._station.clock)
        return self._inbox

    def _is_of_use(self, values: ptr16, age_ms: int) -> bool:
        return age_ms < _FRESH_MS or self._drop_stale(values, age_ms // 3600000)

    @seldom
    def _drop_stale(self, values: ptr16, hours: int) -> bool:
        """Values too old to say how she is now are counted and left out. False if none is left."""
        stale = [
            i for i in range(len(values)) if 0 < self._task.lapse_hours[i] <= hours and values[i] != MISSING
        ]
        for i in stale:
            values[i] = MISSING
        if stale:
            self._station.node.pipeline.count_late()
        return min(values) != MISSING

    def _join(self, subject: bytes, values: ptr16, time_ms: int) -> bool:
        """Several sensors of one animal and tick make one reading, and so one score."""
        held = self._held
        if not held or held[0] != subject or abs(held[1] - time_ms) * 2 >= self._task.period_ms:
            return False
        if any(MISSING not in pair for pair in zip(held[2], values)):
            return False
        for i in range(len(values)):
            held[2][i] = min(held[2][i], values[i])  # MISSING is the largest value
        return True
