"""Which stored windows have a label, and the recorded outcomes that give them one."""

from array import array

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.kernels.outcomes import UNKNOWN, label
from byre_node.privacy.history import WINDOWS_AT, subject_key
from byre_node.storage import Storage
from byre_node.windowed.task import OUTCOMES, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

MAX_OUTCOMES = const(400)


class Labels:
    """The outcomes file is `I` words: subject key, minute and class, for each outcome."""

    @seldom
    def __init__(self, storage: Storage, task: Task, is_cramped: bool = False) -> None:
        self._storage = storage
        self.reach = 1440 if is_cramped else 1 << 28  # in minutes
        self._task = task
        self.places = tuple(range(WINDOWS_AT, task.unit_words, 1 + task.features))  # of a unit's labels

    @seldom
    def outcomes(self, near: int = 0) -> "array[int]":
        """Those that can bear on a unit within `reach` of the minute `near`, or with 0 all of them."""
        task, found = self._task, array("I")
        first = near - self.reach - task.spans[1] - task.unit_windows * task.period_minutes
        last = near + self.reach + task.spans[0]
        for each in self._each():
            if not near or first - (task.spans[2] if each[2] else 0) <= each[1] <= last:
                found.extend(each)
        return found

    @seldom
    def record(self, subject: bytes, time_ms: int, value: int) -> None:
        """Keep an outcome, durably. It replaces one of the same animal and minute; UNKNOWN withdraws that."""
        new = array("I", (subject_key(subject), time_ms // 60000, value))

        def wanted(skipped: int) -> "Iterator[array[int]]":
            for each in self._each():
                if each[0] != new[0] or each[1] != new[1]:
                    if skipped <= 0:
                        yield each
                    skipped -= 1
            if value < self._task.classes:
                yield new

        self._storage.replace("outcomes", wanted(sum(1 for _ in wanted(0)) - MAX_OUTCOMES), True)

    @seldom
    def _each(self) -> "Iterator[array[int]]":
        """In one buffer that is used again, as a small heap has no room for the whole file."""
        each = zeros("I", 3)
        if self._storage.size("outcomes"):
            with self._storage.open("outcomes") as file:
                while file.readinto(each) == 12:  # type: ignore[attr-defined]
                    yield each

    def apply(self, unit: ptr16, minute: int, outcomes: "array[int]", count: int, now_minute: int) -> int:
        """Label the unit of this minute. Returns how many windows have a label. `count` is len(outcomes)."""
        task, found, cases = self._task, 0, 0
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
