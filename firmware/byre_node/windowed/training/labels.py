"""Which stored windows have a label, and the recorded outcomes that give them one."""

from array import array

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.kernels.outcomes import UNKNOWN, label
from byre_node.privacy.history import WINDOWS_AT, subject_key
from byre_node.storage import Storage
from byre_node.windowed.task import MAX_OUTCOMES, OUTCOMES, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

KEPT_CHECKS = const(100)  # any more clean checks than these give way to cases
_WEEK = const(10080)


class Labels:
    """The outcomes file is `I` words: subject key, minute and class, for each outcome."""

    @seldom
    def __init__(self, storage: Storage, task: Task, is_cramped: bool = False) -> None:
        self._storage = storage
        # In minutes.
        self.reach = 1440 if is_cramped else _WEEK if task.most_outcomes > MAX_OUTCOMES else 1 << 28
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
        count = checks = 0
        for each in self._each(new[0], new[1]):
            count += 1
            checks += not each[2]
        # A case that was dropped would be taught as healthy, so a clean check goes first.
        spares_cases, is_new = count >= MAX_OUTCOMES and checks >= KEPT_CHECKS, value < self._task.classes

        def wanted(drops: bool) -> "Iterator[array[int]]":
            for each in self._each(new[0], new[1]):
                if drops and not (spares_cases and each[2]):
                    drops = False
                else:
                    yield each
            if is_new:
                yield new

        is_full = spares_cases or count >= self._task.most_outcomes
        self._storage.replace("outcomes", wanted(is_new and is_full), True)

    @seldom
    def _each(self, key: int | None = None, minute: int = 0) -> "Iterator[array[int]]":
        """All but that of this animal and minute. One buffer is used again, as the heap may be small."""
        each = zeros("I", 3)
        if self._storage.size("outcomes"):
            with self._storage.open("outcomes") as file:
                while file.readinto(each) == 12:  # type: ignore[attr-defined]
                    if each[0] != key or each[1] != minute:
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
