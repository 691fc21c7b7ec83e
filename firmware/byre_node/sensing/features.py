"""A window's features."""

from byre_node.compat import const, ptr16, zeros
from byre_node.kernels import spectrum, window
from byre_node.kernels.readings import AGE, BASE, FILLED, HEAD, LAST, PERIODS, RING
from byre_node.task import Task

# A row of `task.inputs`, one for each channel with features: where its section starts, whether it is the
# barn's, the slots for which a slow channel's value holds (0 for a fast one), whether a constant window
# means a stuck sensor, its first feature and one past its last, its first band and its number of bands.
_INPUT = const(8)
MAX_BANDS = const(8)
ALL = const(65535)


class Features:
    def __init__(self, task: Task, barn: ptr16) -> None:
        self._task = task
        self._barn = barn
        self._values = zeros("H", task.size)
        self._ordered = zeros("H", task.size)
        self._stats = zeros("I", window.BANDS + MAX_BANDS)
        self._work = zeros("I", 4 * len(task.cosine))

    def extract(
        self, animal: ptr16, back: int, slots: int, own: int, shared: int, out: ptr16, at: int
    ) -> None:
        """Write the features of the `slots` slots that end `back` before the animal's newest.

        Her records count if they came in the last `own` slots, and the barn's channels in its last `shared`.
        """
        task, stats, values, ordered = self._task, self._stats, self._values, self._ordered
        inputs = task.inputs
        for row in range(0, len(inputs), _INPUT):
            section, barn, valid, sticks, first, last, band, bands = inputs[row : row + _INPUT]
            state = self._barn if barn else animal
            usable = 0
            if valid:
                usable = 0 < state[section + AGE] <= min(valid, shared if barn else own)
                stats[window.LATEST] = state[section + LAST]
            else:
                count = min(state[FILLED], shared) if barn else slots
                if count >= task.min_readings:
                    end = state[HEAD] - (0 if barn else back)
                    present = window.gather(state, section + RING, task.size, end, count, values, ordered)
                    present = window.describe(values, count, task.recent, ordered, present, stats)
                    stuck = sticks and present == task.size and not stats[window.RANGE]
                    usable = present >= task.min_readings and not stuck
                if usable:
                    mean = stats[window.MEAN]
                    known = state[section + PERIODS]
                    stats[window.DEVIATION] = (
                        (mean - state[section + BASE] + 32768) >> 1 if known else window.NONE
                    )
                    if bands:
                        work, points = self._work, 2 * len(task.cosine)
                        shift = spectrum.load(values, 0, count, mean, points, work)
                        spectrum.transform(work, points, task.cosine)
                        spectrum.energies(work, points, shift, task.bins, band, bands, stats, window.BANDS)
            window.pick(stats, task.wanted, first, last, usable, out, at)
