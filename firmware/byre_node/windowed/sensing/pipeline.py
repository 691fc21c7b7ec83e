"""One reading's way through the node: slot, limits, window, score."""

from struct import pack, pack_into

from byre_node import alerts
from byre_node.compat import const, lock_heap, ptr16, seldom, unlock_heap, zeros
from byre_node.frames import EVENT_FORMAT
from byre_node.kernels import readings
from byre_node.kernels.readings import (
    AGE,
    BREACHED,
    DAY,
    FALL,
    FILLED,
    HEAD,
    HIGH,
    LAST,
    POSITION,
    RULE,
    STILL_BREACHED,
    STUCK,
    TOP,
)
from byre_node.tags import NAME_BYTES
from byre_node.windowed.sensing.features import ALL, Features
from byre_node.windowed.sensing.herd import Herd, time_of
from byre_node.windowed.sensing.units import Units
from byre_node.windowed.task import OUTCOMES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node

BARN = bytes(NAME_BYTES)  # the subject of a reading that is no animal's
_TREATMENTS_BYTES = const(4032)  # 144 running treatments, in one block of flash


class Pipeline:
    """`keeps_history` is False where readings are only scored."""

    @seldom
    def __init__(self, node: "Node", keeps_history: bool) -> None:
        task = self._task = node.task
        self._node = node
        self._keeps_history = keeps_history
        self.herd = Herd(node.storage.folder("herd"), task)
        self._features = Features(task, self.herd.barn)
        self.units = Units(task, self.herd, self._features, node.history)
        self._events = zeros("H", 2 * (task.animal_channels + task.barn_channels + 1))
        self.window = zeros("H", task.features)
        self._time = zeros("H", 4)  # of the reading in hand, as a state holds one
        self.readings = 0
        self.turned_away = 0  # readings of animals for whom there was no room
        self.late = 0  # sensors' readings that came too late for any window
        self.least_heard_ms = 0  # in a full herd, as last looked for
        self._derive = None
        if task.burst_samples:
            from byre_node.windowed.sensing.burst import Burst

            self._derive = Burst(task).derive

    @property
    def now_minute(self) -> int:
        """The node's idea of the time is that of its latest reading."""
        return max(time_of(self.herd.barn) // 60000, self._node.history.newest_minute)

    def take(self, subject: bytes, time_ms: int, values: ptr16, burst: ptr16 | None = None) -> bool:
        """Take in a value, or MISSING, for each channel. True if that gave a score.

        `subject` is padded to NAME_BYTES. A reading may be late, and a slot may come in several parts.
        """
        task, herd = self._task, self.herd
        self.readings += 1
        self._node.scorer.settle(time_ms)
        if burst:
            lock_heap()
            try:
                self.derive(burst, values)
            finally:
                unlock_heap()
        pack_into("<q", self._time, 0, time_ms)
        self._enter(
            BARN, herd.barn, time_ms, self._steps(herd.barn), values, task.barn_rules, task.animal_channels
        )
        if subject == BARN:
            return False
        if task.labels == OUTCOMES and values[task.label_channel] <= TOP and self._keeps_history:
            self._node.labels.record(subject, time_ms, values[task.label_channel])
        place = herd.find(subject)
        if place < 0:
            place = self._make_room(subject, time_ms, values)
            if place < 0:
                return False
        state = herd.state(place)
        steps = self._steps(state)
        if steps > 0:
            if self._keeps_history:
                self.units.leave(place, state, steps if steps <= task.max_step else 0)
            state[POSITION] = state[POSITION] or 1
            state[DAY] += task.baseline_slots and state[FILLED] > 0
        self._enter(subject, state, time_ms, steps, values, task.animal_rules, 0)
        if state[DAY] >= task.baseline_slots > 0:
            self._end_period(subject, state)
        return self._node.scorer.take(subject, time_ms, state, values, steps)

    def derive(self, burst: ptr16, values: ptr16) -> None:
        """Fill in the channels that come from a burst, if the task has any."""
        if self._derive:
            self._derive(burst, values)

    def extract(self, state: ptr16) -> ptr16:
        """The features of her newest window."""
        self._features.extract(state, 0, state[FILLED], ALL, ALL, self.window, 0)
        return self.window

    @seldom
    def finish(self) -> None:
        """No more readings are coming for now: close every open unit."""
        for place in range(self.herd.count):
            self.units.leave(place, self.herd.state(place), 0)
        self.save()

    def save(self) -> None:
        self._node.scorer.save()
        self._node.history.save()
        self.herd.save()

    @seldom
    def spare_the_past(self) -> None:
        """Train on no reading taken so far."""
        self.units.floor_ms = max(self.units.floor_ms, time_of(self.herd.barn))

    def _steps(self, state: ptr16) -> int:
        """The number of slots from her newest to the reading in hand. For her first it is very large."""
        if not state[FILLED]:
            return ALL
        period_ms = self._task.period_ms
        return max(-ALL, min(ALL, (self._elapsed_ms(state) + (period_ms >> 1)) // period_ms))

    def _elapsed_ms(self, state: ptr16) -> int:
        """It goes word by word, because on a board a whole time is a long integer, which is slow."""
        now = self._time
        high = ((now[3] ^ 32768) - (state[3] ^ 32768) << 16) + now[2] - state[2]
        return ((high << 16) + now[1] - state[1] << 16) + now[0] - state[0]

    def _enter(
        self, subject: bytes, state: ptr16, time_ms: int, steps: int, values: ptr16, rules: ptr16, first: int
    ) -> None:
        task = self._task
        if steps > 0:
            early_ms = steps * task.period_ms - self._elapsed_ms(state) if steps <= task.max_step else 0
            pack_into("<q", state, 0, time_ms + early_ms if early_ms else time_ms)
        lock_heap()
        try:
            found = self._check(state, steps, values, rules, first)
        finally:
            unlock_heap()
        if -steps >= state[FILLED] and len(rules):
            self.count_late(values, rules, first)
        if found:
            self._tell(subject, state, time_ms, max(0, -steps), values, rules, first, found)

    def _check(self, state: ptr16, steps: int, values: ptr16, rules: ptr16, first: int) -> int:
        """Put the values in her window and apply the limits. Returns the number of `_events`."""
        task, count, back = self._task, len(rules) // RULE, max(0, -steps)
        if steps > 0:
            readings.advance(state, rules, count, task.size, steps)
            state[FILLED] = 1 if steps > task.max_step else min(task.size, state[FILLED] + steps)
        if back < state[FILLED]:
            readings.store(state, rules, count, values, first, (state[HEAD] - back) % task.size)
        # A shorter slot counts as a minute whenever the low word of its time wraps.
        minutes = task.period_minutes or state[0] < task.period_ms
        return readings.check(state, rules, count, values, first, back, self._events, minutes)

    @seldom
    def count_late(self, values: "ptr16 | None" = None, rules: "ptr16 | None" = None, first: int = 0) -> None:
        """Count a reading that came too late to use. With `values`, only if one is a sensor's."""
        rows = range(0, len(rules or ()), RULE)
        if not (values and rules) or any(
            rules[row + 1] and values[first + row // RULE] <= TOP for row in rows
        ):
            self.late += 1
            self._node.news = min(self.late, 4)

    @seldom
    def _tell(
        self,
        subject: bytes,
        state: ptr16,
        time_ms: int,
        back: int,
        values: ptr16,
        rules: ptr16,
        first: int,
        found: int,
    ) -> None:
        """Only the start of a breach, or of a stuck sensor, carries a value."""
        node, period_ms = self._node, self._task.period_ms
        for i in range(found):
            kind, channel, at_ms = self._events[i] & 7, self._events[i] >> 3, time_ms
            at, value = rules[channel * RULE], values[first + channel]
            value = (value if value <= TOP else state[at + LAST]) * (kind in (BREACHED, STUCK))
            if kind == BREACHED and rules[channel * RULE + FALL] and rules[channel * RULE + HIGH] < TOP:
                slots = (value << 12) // rules[channel * RULE + FALL]
                if time_ms + slots * period_ms < time_of(self.herd.barn):
                    kind = alerts.TREATED_BEFORE  # it is over, so it sounds no alarm
                elif node.alerts.keeper and node.storage.size(alerts.TREATMENTS) < _TREATMENTS_BYTES:
                    node.storage.append(
                        alerts.TREATMENTS, pack(EVENT_FORMAT, at_ms, subject, kind, first + channel, value)
                    )
            elif 0 < state[at + AGE] <= back:  # it must follow whatever her later readings have said
                at_ms = time_of(state) - (state[at + AGE] - 1) * period_ms + (period_ms >> 1)
            node.alerts.add(
                at_ms, subject, alerts.STILL_OPEN if kind == STILL_BREACHED else kind, first + channel, value
            )

    def _end_period(self, subject: bytes, state: ptr16) -> None:
        from byre_node.windowed.sensing.baseline import end_period

        end_period(self._node, subject, state, self._keeps_history)
        if self._keeps_history:
            place = self.herd.find(subject)
            self.herd.commit(place)  # or a restart could draw the noise twice
            self.herd.state(place)  # her score is yet to change it, so it must be written again

    @seldom
    def give_up(self, place: int) -> None:
        """Close her open training unit, because her place in the herd is going to another animal."""
        state = self.herd.state(place)
        if self._keeps_history:
            self.units.leave(place, state, 0)
        # If her readings come again, they must not be trained on twice.
        self.units.floor_ms = max(self.units.floor_ms, time_of(state))

    @seldom
    def _make_room(self, subject: bytes, time_ms: int, values: ptr16) -> int:
        """A new animal's place. With none it is -1, and her reading is only checked against the limits."""
        from byre_node.windowed.sensing.guests import load, make_room, save

        place = make_room(self._node, subject, time_ms)
        if place < 0:
            state = load(self._node, subject)
            self._enter(subject, state, time_ms, self._steps(state), values, self._task.animal_rules, 0)
            save(self._node, subject, state)
        return place
