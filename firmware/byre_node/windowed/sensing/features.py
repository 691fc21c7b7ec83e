"""A window's features."""

from byre_node.compat import const, ptr16, seldom, zeros
from byre_node.kernels import fourier, window
from byre_node.kernels.readings import AGE, BASE, FILLED, HEAD, LAST, PERIODS, RING
from byre_node.windowed.task import Task

# A row of `task.inputs`, for each channel with features. It starts with where the channel's section does.
NEEDS = const(1)
_VALID = const(2)  # the slots for which a record's value holds
_FIRST = const(3)  # its first feature, and one past its last
_LAST = const(4)
_BAND = const(5)  # its first band, and how many it has
_BANDS = const(6)
INPUT = const(7)

# The bits of its needs.
OF_BARN = const(1)
RECORD = const(2)
STICKS = const(4)  # a constant window means a stuck sensor
SORTED = const(8)
BASELINE = const(16)
SPECTRUM = const(32)

MAX_BANDS = const(8)
ALL = const(65535)


class Features:
    @seldom
    def __init__(self, task: Task, barn: ptr16) -> None:
        self._task = task
        self._barn = barn
        self._values = zeros("H", task.size)
        self._ordered = zeros("H", task.size)
        self._stats = zeros("I", window.BANDS + MAX_BANDS)
        self._work = zeros("I", 2 * len(task.cosine))

    def extract(
        self, animal: ptr16, back: int, slots: int, own: int, shared: int, out: ptr16, at: int
    ) -> None:
        """Write the features of the `slots` slots that end `back` before the animal's newest.

        Her records count if they came in the last `own` slots, and the barn's channels in its last `shared`.
        This makes no object.
        """
        task, stats, values = self._task, self._stats, self._values
        inputs, wanted, size, recent, least = (
            task.inputs,
            task.wanted,
            task.size,
            task.recent,
            task.min_readings,
        )
        for row in range(0, len(inputs), INPUT):
            section, needs = inputs[row], inputs[row + NEEDS]
            state, count, back_slots, fresh = animal, slots, back, own
            if needs & OF_BARN:
                state, back_slots, fresh = self._barn, 0, shared
                count = min(state[FILLED], shared)
            usable = 0
            if needs & RECORD:
                usable = 0 < state[section + AGE] <= min(inputs[row + _VALID], fresh)
                stats[window.LATEST] = state[section + LAST]
            elif count >= least:
                end = state[HEAD] - back_slots
                present = window.gather(0, 0, state, section + RING, size, end, count, recent, values, stats)
                stuck = needs & STICKS and present == size and not stats[window.RANGE]
                usable = present >= least and not stuck
                if usable and needs >= SORTED:
                    self._elaborate(state, row, count, present)
            window.pick(inputs[row + _FIRST], inputs[row + _LAST], stats, wanted, usable, out, at)

    def _elaborate(self, state: ptr16, row: int, count: int, present: int) -> None:
        task, stats, values = self._task, self._stats, self._values
        section, needs, mean = task.inputs[row], task.inputs[row + NEEDS], stats[window.MEAN]
        if needs & SORTED:
            window.order(self._ordered, 0, values, count, stats)
            window.describe(self._ordered, present, stats)
        if needs & BASELINE:
            known = state[section + PERIODS]
            stats[window.DEVIATION] = (mean - state[section + BASE] + 32768) >> 1 if known else window.NONE
        if needs & SPECTRUM:
            work, points, band = self._work, len(self._work), task.inputs[row + _BAND]
            shift = fourier.load(0, 0, values, count, mean, stats[window.RANGE], points, work)
            fourier.transform(0, 0, work, points, task.cosine)
            bands = task.inputs[row + _BANDS]
            fourier.energies(0, 0, work, points, shift, task.bins, band, bands, stats, window.BANDS)
