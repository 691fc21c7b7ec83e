"""The list of a task whose window spans days: her usual is the median of the window's earlier slots.

The herd's change is known only once the others' readings have come. So a reading waits, and is scored when
the hour is over or the node saves.
"""

from array import array

from byre_node.compat import const, ptr16
from byre_node.kernels.readings import BASE, COUNT, FILLED, HEAD, MISSING, PERIODS, RING, RULE, TOP
from byre_node.windowed.listing.lister import CENTRE, HERD, LEAST_HERD, SCALE, SIGN, STEP
from byre_node.windowed.listing.lister import Lister as Prompt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from byre_node.windowed.node import Node

_RECENT_HOURS = const(20)

# Special values of a sign's STEP. With either, a reason gives her change in steps of 5% of her usual.
RELATIVE = const(0)  # her change is judged as a share of her usual
IN_PERCENT = const(65535)  # it is judged as an amount

# An averaged channel has no baseline, so those words of its section hold these.
_MEAN = BASE  # of the newest slot's readings
_LATELY = PERIODS
_COUNTS = COUNT  # of readings in the newest slot, plus 256 times those in the one before


def _median(values: list[int]) -> int:
    values.sort()
    return values[len(values) >> 1] + values[len(values) - 1 >> 1] >> 1


def _change(value: int, usual: int, is_relative: bool) -> int:
    """Half the change from `usual` to `value`, plus CENTRE.

    A relative change is measured as a share of the mean of the two, so it is bounded in both directions.
    """
    return CENTRE + (CENTRE * (value - usual) // (value + usual + 1) if is_relative else value - usual >> 1)


class Lister(Prompt):
    hours_listed = 23  # the shortest day, when the clocks go forward
    most_samples = 1024
    reviews_a_day = 1

    def __init__(self, node: "Node", shares_scores: bool) -> None:
        super().__init__(node, shares_scores)
        self._waiting: dict[bytes, int] = {}  # the time of each animal's reading
        # For each sign, her change as it is judged (or MISSING) and as it is worded; then their hour.
        self._recent: dict[bytes, ptr16] = {}
        self._reviewed = 0
        self._shown = [CENTRE] * self.count  # hers, or the herd's

    def take(self, subject: bytes, time_ms: int, state: ptr16, values: ptr16, steps: int) -> bool:
        if steps >= 0:
            if self._node.task.averages:
                self._average(state, values, steps)
            self._waiting[subject] = time_ms
            row = self._recent[subject] = array("H", [MISSING] * (2 * self.count) + [self.hour & 65535])
            for i in range(self.count):
                self._compare(state, i, row)
        return False

    def save(self) -> None:
        if self._waiting:
            self.end_hour()
            self.remember()

    def end_hour(self) -> None:
        waiting, self._waiting = self._waiting, {}
        if not waiting:
            return
        recent, names = self._recent, sorted(waiting)
        for name in [name for name, row in recent.items() if self.hour - row[-1] & 65535 > _RECENT_HOURS]:
            del recent[name]
        for i in range(self.count):
            rows = [row for row in recent.values() if row[2 * i] != MISSING]
            herd, count = 0, len(rows)
            if count >= LEAST_HERD:
                # The herd's median change is ignored if chance could explain it, and subtracted in full if it
                # is clear.
                herd = _median([row[2 * i] for row in rows]) - CENTRE
                chance = (self.memory[i * SIGN + SCALE] >> 12) ** 2 * 3 // (2 * count)
                herd = herd - chance // herd if herd * herd > chance else 0
                self._shown[i] = _median([row[2 * i + 1] for row in rows])
            self.memory[i * SIGN + HERD] = CENTRE + herd
            for name in names if rows else ():
                if recent[name][2 * i] != MISSING:
                    self.learn_scale(i * SIGN, recent[name][2 * i] - CENTRE)
        is_new_day = abs(self.hour - self._reviewed) > _RECENT_HOURS
        self._reviewed = self.hour if is_new_day else self._reviewed
        self.review_herd(is_new_day)
        pipeline = self._node.pipeline
        for name in names:
            place, row = pipeline.herd.find(name), recent[name]
            if place >= 0:
                for i in range(self.count):
                    self.changes[i] = None if row[2 * i] == MISSING else row[2 * i] - CENTRE
                    self._shown[i] = row[2 * i + 1]
                state = pipeline.herd.state(place)
                self.judge(name, waiting[name], state, pipeline.extract(state))

    def _average(self, state: ptr16, values: ptr16, steps: int) -> None:
        """Keep the mean of the newest slot's readings, and for scoring alone her level in the last hours."""
        task = self._node.task
        for i in range(task.animal_channels):
            at, value = task.animal_rules[i * RULE], values[i]
            if task.animal_rules[i * RULE + 1] and i != task.label_channel:
                count, before = state[at + _COUNTS] & 255, state[at + _COUNTS] >> 8
                if steps:
                    count, before = 0, count * (steps == 1)
                if value <= TOP:
                    count = min(count + 1, 255)
                    state[at + _MEAN] += (value - state[at + _MEAN] + (count >> 1)) // count
                    state[at + RING + state[HEAD]] = state[at + _MEAN]
                    each = max(count, before)
                    share = max(each >> 1, min(each, 2))  # the last half of a slot counts most
                    state[at + _LATELY] += (value - state[at + _LATELY] + (share >> 1)) // share
                state[at + _COUNTS] = before << 8 | count

    def _compare(self, state: ptr16, sign: int, row: ptr16) -> None:
        """Put her change in `row`, if she has both a reading and earlier ones."""
        task = self._node.task
        at = task.signs[sign * SIGN]
        if state[at + RING + state[HEAD]] > TOP:
            return
        slots = [state[at + RING + (state[HEAD] - back) % task.size] for back in range(state[FILLED])]
        earlier = [slot for slot in slots[3:] if slot <= TOP]  # an illness may have begun in the last two
        if len(earlier) < 3:
            earlier = [slot for slot in slots[1:] if slot <= TOP]
        if earlier:
            value, usual = state[at + _LATELY] if task.averages else slots[0], _median(earlier)
            step = task.signs[sign * SIGN + STEP]
            row[2 * sign] = _change(value, usual, step == RELATIVE)
            row[2 * sign + 1] = _change(value, usual, step in (RELATIVE, IN_PERCENT))

    def size(self, row: int, change: int) -> int:
        shown = self._shown[row // SIGN] - CENTRE
        if (shown < 0) != (change < 0):
            return 0
        if self._node.task.signs[row + STEP] not in (RELATIVE, IN_PERCENT):
            return super().size(row, shown)
        return min(127, 80 * abs(shown) // max(1, CENTRE - shown) + 1 >> 1)
