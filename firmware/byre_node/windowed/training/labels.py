"""Which stored windows have a label, and the recorded outcomes that give them one."""

from array import array

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.kernels.outcomes import UNKNOWN, label
from byre_node.privacy.history import WINDOWS_AT, minute_of, subject_key
from byre_node.storage import Storage
from byre_node.windowed.task import OUTCOMES, Task

MAX_OUTCOMES = const(400)


class Labels:
    """The outcomes file is `I` words: subject key, minute and class, for each outcome."""

    @seldom
    def __init__(self, storage: Storage, task: Task) -> None:
        self._storage = storage
        self._task = task
        self.places = tuple(range(WINDOWS_AT, task.unit_words, 1 + task.features))  # of a unit's labels

    @seldom
    def outcomes(self) -> "array[int]":
        outcomes = zeros("I", self._storage.size("outcomes") // 4)
        self._storage.read("outcomes", outcomes)
        return outcomes

    @seldom
    def record(self, subject: bytes, time_ms: int, value: int) -> None:
        """Keep an outcome, durably. It replaces one of the same animal and minute; UNKNOWN withdraws that."""
        outcomes = self.outcomes()
        key, minute = subject_key(subject), time_ms // 60000
        for at in range(0, len(outcomes), 3):
            if outcomes[at] == key and outcomes[at + 1] == minute:
                outcomes[at : at + 3] = array("I")
                break
        if value < self._task.classes:
            outcomes.extend(array("I", (key, minute, value)))
        self._storage.write("outcomes", memoryview(outcomes)[-3 * MAX_OUTCOMES :], durable=True)

    def apply(self, unit: ptr16, outcomes: "array[int]", count: int, now_minute: int) -> int:
        """Label `unit`, and return how many of its windows have a label. `count` is len(outcomes)."""
        task, found, cases = self._task, 0, 0
        minute = minute_of(unit)
        for at in self.places:
            if task.labels == OUTCOMES and unit[at] != UNKNOWN:
                unit[at] = label(outcomes, count, unit[0] | unit[1] << 16, minute, now_minute, task.spans)
                minute -= task.period_minutes
            if unit[at] < task.classes:
                found += 1
                cases += unit[at] == 1
            else:
                unit[at] = UNKNOWN
        if cases and task.labels == OUTCOMES:  # cases are scarce, so one has its unit's whole weight
            found = cases
            for at in self.places:
                unit[at] = unit[at] or UNKNOWN
        return found
