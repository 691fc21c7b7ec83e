"""The list of a task whose window spans days: her usual is the median of the window's earlier slots.

The herd's change is known only once the others' readings have come. So a reading waits, and is scored when
the hour is over or the node saves.
"""

from byre_node.compat import const, ptr16
from byre_node.kernels.readings import BASE, COUNT, FILLED, HEAD, RING, RULE, SUM, TOP
from byre_node.windowed.listing.lister import CENTRE, HERD, LEAST_HERD, SIGN, STEP
from byre_node.windowed.listing.lister import Lister as Prompt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node

_DOUBT = const(10)  # the median of n animals counts for n / (n + this) of itself
_RECENT_HOURS = const(20)


def _median(values: list[int]) -> int:
    values.sort()
    return values[len(values) >> 1] + values[len(values) - 1 >> 1] >> 1


class Lister(Prompt):
    hours_listed = 23  # a day, when the clocks go forward
    most_samples = 1024
    reviews_a_day = 1

    def __init__(self, node: "Node", shares_scores: bool) -> None:
        super().__init__(node, shares_scores)
        self._waiting: dict[bytes, int] = {}  # the time of each animal's reading
        self._recent: dict[bytes, tuple[int, list[int | None]]] = {}  # the hour of her changes, and those
        self._reviewed = 0

    def take(self, subject: bytes, time_ms: int, state: ptr16, values: ptr16, steps: int) -> bool:
        if steps >= 0:
            if self._node.task.averages:
                self._average(state, values, steps)
            self._waiting[subject] = time_ms
            self._recent[subject] = self.hour, [self._change(state, i * SIGN) for i in range(self.count)]
        return False

    def save(self) -> None:
        if self._waiting:
            self.end_hour()
            self.remember()

    def end_hour(self) -> None:
        waiting, self._waiting = self._waiting, {}
        if not waiting:
            return
        recent = self._recent = {
            name: held for name, held in self._recent.items() if abs(self.hour - held[0]) <= _RECENT_HOURS
        }
        for i in range(self.count):
            changes: list[int] = [held[1][i] for held in recent.values() if held[1][i] is not None]  # type: ignore[misc]
            count = len(changes)
            herd = _median(changes) * count // (count + _DOUBT) if count >= LEAST_HERD else 0
            self.memory[i * SIGN + HERD] = CENTRE + herd
            for name in sorted(waiting):
                change = recent[name][1][i]
                if change is not None:
                    self.learn_scale(i * SIGN, change)
        is_new_day = abs(self.hour - self._reviewed) > _RECENT_HOURS
        self._reviewed = self.hour if is_new_day else self._reviewed
        self.review_herd(is_new_day)
        pipeline = self._node.pipeline
        for place, name in sorted((pipeline.herd.find(name), name) for name in waiting):
            if place >= 0:
                state, self.changes = pipeline.herd.state(place), recent[name][1]
                self.judge(name, waiting[name], state, pipeline.extract(state))

    def _average(self, state: ptr16, values: ptr16, steps: int) -> None:
        """Keep the mean of the newest slot's readings. Such a channel has no baseline, so BASE holds that
        mean, COUNT how many readings it has, and SUM how many the slot before had."""
        task = self._node.task
        for i in range(task.animal_channels):
            at = task.animal_rules[i * RULE]
            if task.animal_rules[i * RULE + 1] and i != task.label_channel:
                if steps:
                    state[at + SUM], state[at + COUNT] = state[at + COUNT] * (steps == 1), 0
                if values[i] <= TOP:
                    count = state[at + COUNT] = min(state[at + COUNT] + 1, TOP)
                    state[at + BASE] += (values[i] - state[at + BASE] + (count >> 1)) // count
                    state[at + RING + state[HEAD]] = state[at + BASE]

    def _change(self, state: ptr16, row: int) -> int | None:
        """The newest slot against her usual. While a slot fills, the one before makes up its readings."""
        task = self._node.task
        at = task.signs[row]
        slots = [state[at + RING + (state[HEAD] - back) % task.size] for back in range(state[FILLED])]
        value, earlier = slots[0], [slot for slot in slots[1:] if slot <= TOP]
        if value > TOP or not earlier:
            return None
        if task.averages and state[at + COUNT] < state[at + SUM] and slots[1] <= TOP:
            value = slots[1] + (value - slots[1]) * state[at + COUNT] // state[at + SUM]
        usual = _median(earlier)
        return (
            value - usual >> 1 if task.signs[row + STEP] else CENTRE * (value - usual) // (value + usual + 1)
        )
