"""Cut each animal's readings into training units, so that no reading is in two of them.

The privacy guarantee rests on this: changing one reading can change only one unit. A unit is up to `size`
consecutive slots. The cuts, and the choice of units to keep, depend on times and never on values. A record or
a barn reading could appear in many units, so it is put in the first one that can use it, and is missing from
the others.
"""

from struct import pack_into, unpack_from

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.kernels.readings import BREACH, HEAD, HORIZON, MISSING, POSITION, RING, RULE, UNITS
from byre_node.privacy.history import WINDOWS_AT, History
from byre_node.windowed.sensing.features import Features
from byre_node.windowed.sensing.herd import Herd, time_of
from byre_node.windowed.task import BREACHES, COLUMN, Task

_USED_AT = const(8)  # in bytes: the time of the last slot that training has used


class Units:
    @seldom
    def __init__(self, task: Task, herd: Herd, features: Features, history: History) -> None:
        self._task = task
        self._herd = herd
        self._features = features
        self._history = history
        self._unit = zeros("H", task.unit_words)
        # The herd's state may be older than the history, and a source may repeat itself after a restart.
        minute = history.newest_minute
        self.floor_ms = (minute + 1) * 60000 + 2 * task.period_ms if minute else 0

    def leave(self, place: int, state: ptr16, steps: int) -> None:
        """The animal's time is about to move `steps` slots on; 0 means a gap or the end of her readings."""
        task = self._task
        if not steps or state[POSITION] + steps > task.size:
            if state[POSITION]:
                self._close(place, state)
            state[POSITION] = 1 if steps else 0
        else:
            state[POSITION] += steps
        if state[HORIZON]:
            if steps and state[HORIZON] > steps:
                state[HORIZON] -= steps
            else:
                self._label_by_horizon(place, state, steps or state[HORIZON] == 1)

    @seldom
    def _close(self, place: int, state: ptr16) -> None:
        task, unit, barn = self._task, self._unit, self._herd.barn
        turn = state[UNITS] + place  # animals take turns, so that every hour of the day is covered
        state[UNITS] = (state[UNITS] + 1) & 65535
        unused = self._unused_slots(state)
        keep_every = task.keep_every + (self._herd.count * task.thinning >> 10)
        if turn % keep_every or state[HORIZON] or unused < 1:
            return
        slots = min(state[POSITION], unused)
        if slots < task.min_readings:
            return
        shared = 0
        sharers = max(1, self._herd.count // keep_every)
        if turn // keep_every % sharers == 0 and time_of(barn) - time_of(state) <= 2 * task.period_ms:
            shared = self._unused_slots(barn)
            if shared < task.size:
                shared = 0
            else:
                self._use(barn)
        self._use(state)
        at = WINDOWS_AT
        for back in range(task.unit_windows):
            unit[at] = MISSING if back >= slots else 0
            if back < slots:
                self._features.extract(state, back, slots - back, unused, shared, unit, at + 1)
                unused = shared = 0
                if task.labels == COLUMN:
                    ring = task.animal_rules[task.label_channel * RULE] + RING
                    unit[at] = state[ring + (state[HEAD] - back) % task.size]
            at += 1 + task.features
        if task.labels == BREACHES:
            state[task.waiting_at :] = unit[WINDOWS_AT + 1 :]
            state[HORIZON], state[BREACH] = task.horizon + 1, 0
        else:
            self._append(place, state)

    @seldom
    def _label_by_horizon(self, place: int, state: ptr16, seen_whole: int) -> None:
        state[HORIZON] = 0
        if unpack_from("<q", state, _USED_AT)[0] > self.floor_ms:
            self._unit[WINDOWS_AT] = state[BREACH] or (0 if seen_whole else MISSING)
            self._unit[WINDOWS_AT + 1 :] = state[self._task.waiting_at :]
            self._append(place, state)
        self._use(state)  # the label came from the readings in the horizon, so they are used up too

    def _append(self, place: int, state: ptr16) -> None:
        self._history.append(self._unit, self._herd.name(place), time_of(state) // 60000)

    def _unused_slots(self, state: ptr16) -> int:
        used_ms: int = max(self.floor_ms, unpack_from("<q", state, _USED_AT)[0])
        return min((time_of(state) - used_ms) // self._task.period_ms, 65535)

    def _use(self, state: ptr16) -> None:
        pack_into("<q", state, _USED_AT, time_of(state))
