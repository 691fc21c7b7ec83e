"""One reading's way through the node: slot, limits, window, score."""

from struct import pack_into

from byre_node import alerts
from byre_node.compat import lock_heap, ptr16, seldom, unlock_heap, zeros
from byre_node.kernels import readings
from byre_node.kernels.readings import DAY, FILLED, HEAD, LAST, POSITION, RULE, TOP
from byre_node.tags import NAME_BYTES
from byre_node.windowed.sensing.features import ALL, Features
from byre_node.windowed.sensing.herd import Herd, time_of
from byre_node.windowed.sensing.units import Units
from byre_node.windowed.task import OUTCOMES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node

BARN = bytes(NAME_BYTES)  # the subject of a reading that is no animal's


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
        self._events = zeros("H", 2 * (task.animal_channels + task.barn_channels))
        self.window = zeros("H", task.features)
        self.readings = 0
        self.turned_away = 0  # readings of animals for whom there was no room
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
            self.derive(burst, values)
        steps = self._steps(herd.barn, time_ms)
        self._enter(BARN, herd.barn, time_ms, steps, values, task.barn_rules, task.animal_channels)
        if subject == BARN:
            return False
        if task.labels == OUTCOMES and values[task.label_channel] <= TOP and self._keeps_history:
            self._node.labels.record(subject, time_ms, values[task.label_channel])
        place = herd.find(subject)
        if place < 0:
            place = self._make_room(subject, time_ms)
            if place < 0:
                return False
        state = herd.state(place)
        steps = self._steps(state, time_ms)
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
            lock_heap()
            try:
                self._derive(burst, values)
            finally:
                unlock_heap()

    def extract(self, state: ptr16) -> ptr16:
        """The features of her newest window."""
        lock_heap()
        try:
            self._features.extract(state, 0, state[FILLED], ALL, ALL, self.window, 0)
        finally:
            unlock_heap()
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

    def _steps(self, state: ptr16, time_ms: int) -> int:
        """Slots from the newest to this time. The first reading is a long way on."""
        if not state[FILLED]:
            return ALL
        period_ms = self._task.period_ms
        elapsed_ms = time_ms - time_of(state)
        if elapsed_ms == period_ms or not elapsed_ms:  # a time is a long integer, and those are slow
            return 1 if elapsed_ms else 0
        return max(-ALL, min(ALL, (elapsed_ms + (period_ms >> 1)) // period_ms))

    def _enter(
        self, subject: bytes, state: ptr16, time_ms: int, steps: int, values: ptr16, rules: ptr16, first: int
    ) -> None:
        task, count = self._task, len(rules) // RULE
        if steps > 0:
            readings.advance(state, rules, count, task.size, steps)
            gap = steps > task.max_step
            state[FILLED] = 1 if gap else min(task.size, state[FILLED] + steps)
            pack_into("<q", state, 0, time_ms if gap else time_of(state) + steps * task.period_ms)
        if count:
            if steps > -state[FILLED]:
                readings.store(state, rules, count, values, first, (state[HEAD] + min(steps, 0)) % task.size)
            for i in range(readings.check(state, rules, count, values, first, steps >= 0, self._events)):
                channel = self._events[i] >> 3
                value = state[rules[channel * RULE] + LAST]
                self._node.alerts.add(time_ms, subject, self._events[i] & 7, first + channel, value)

    def _end_period(self, subject: bytes, state: ptr16) -> None:
        from byre_node.windowed.sensing.baseline import end_period

        end_period(self._node, subject, state, self._keeps_history)
        if self._keeps_history:
            self.herd.commit(self.herd.find(subject))  # or a restart could draw the noise twice

    @seldom
    def _make_room(self, subject: bytes, time_ms: int) -> int:
        """A free place, or else that of the animal longest unheard, if her window has ended."""
        task, herd = self._task, self.herd
        place = herd.count
        if place == task.max_subjects:
            last_ms, place = min((time_of(herd.state(i, False)), i) for i in range(place))
            if time_ms - last_ms <= task.max_step * task.period_ms:
                if not self.turned_away:
                    self._node.alerts.add(time_ms, subject, alerts.HERD_FULL, 0, task.max_subjects)
                self.turned_away += 1
                return -1
            if self._keeps_history:
                self.units.leave(place, herd.state(place), 0)
            self.units.floor_ms = max(self.units.floor_ms, last_ms)  # should her readings come again
        herd.enter(place, subject)
        return place
