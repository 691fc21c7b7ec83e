"""A window's features."""

from byre_node.compat import const, ptr16, zeros
from byre_node.kernels import spectrum, window
from byre_node.kernels.readings import AGE, BASE, FILLED, HEAD, LAST, PERIODS, RING
from byre_node.task import Task

# A row of `task.inputs`, for each channel with features. It starts with where the channel's section does.
_BARN = const(1)
_VALID = const(2)  # the slots for which a record's value holds, or 0 for a sensor
_STICKS = const(3)  # whether a constant window means a stuck sensor
_FIRST = const(4)  # its first feature, and one past its last
_LAST = const(5)
_BAND = const(6)  # its first band, and how many it has
_BANDS = const(7)
_SORTS = const(8)  # whether any of its features needs the readings in order
_INPUT = const(9)
MAX_BANDS = const(8)
ALL = const(65535)


class Features:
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
        task, stats = self._task, self._stats
        values, ordered = self._values, self._ordered
        inputs, size, least = task.inputs, task.size, task.min_readings
        for row in range(0, len(inputs), _INPUT):
            section, barn, valid = inputs[row], inputs[row + _BARN], inputs[row + _VALID]
            state = self._barn if barn else animal
            usable = 0
            if valid:
                usable = 0 < state[section + AGE] <= min(valid, shared if barn else own)
                stats[window.LATEST] = state[section + LAST]
            else:
                count = (state[FILLED] if state[FILLED] < shared else shared) if barn else slots
                if count >= least:
                    end = state[HEAD] - (0 if barn else back)
                    present = window.gather(
                        0, 0, state, section + RING, size, end, count, task.recent, values, stats
                    )
                    stuck = inputs[row + _STICKS] and present == size and not stats[window.RANGE]
                    usable = present >= least and not stuck
                if usable:
                    if inputs[row + _SORTS]:
                        window.order(ordered, 0, values, count, stats)
                        window.describe(ordered, present, stats)
                    mean = stats[window.MEAN]
                    known = state[section + PERIODS]
                    stats[window.DEVIATION] = (
                        (mean - state[section + BASE] + 32768) >> 1 if known else window.NONE
                    )
                    if inputs[row + _BANDS]:
                        work, points = self._work, 2 * len(task.cosine)
                        shift = spectrum.load(0, 0, values, 0, count, mean, points, work)
                        spectrum.transform(0, 0, work, points, task.cosine)
                        spectrum.energies(0, 0, work,
                            points,
                            shift,
                            task.bins,
                            inputs[row + _BAND],
                            inputs[row + _BANDS],
                            stats,
                            window.BANDS,
                        )
            window.pick(inputs[row + _FIRST], inputs[row + _LAST], stats, task.wanted, usable, out, at)
