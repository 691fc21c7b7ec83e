"""Channels that come from a short three-axis accelerometer burst, which shows what a slow sample can't."""

from byre_node.compat import const, ptr16, zeros
from byre_node.kernels import fourier, window
from byre_node.kernels.numbers import root
from byre_node.kernels.readings import BAD, MISSING
from byre_node.windowed.task import Task

BURST_ZERO = const(16384)  # a sample is milli-g plus this; a burst is all of x, then y, then z

# What a burst measures, in milli-g or milli-hertz. A row of `task.derived` is a channel, one of these,
# and the channel's range in the same unit: its low end plus 32768, and its width.
MEANS = const(0)
DEVIATIONS = const(3)
PEAK = const(6)  # on the liveliest axis
ACTIVITY = const(7)  # the root mean square about the means; then the same within each band


class Burst:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._work = zeros("I", task.burst_samples)
        self._axis, self._stats = zeros("H", task.burst_samples), zeros("I", window.BANDS)
        self._energies = zeros("I", len(task.burst_bins) // 2)  # the first band is the whole spectrum
        self._measures = [0] * (ACTIVITY + len(self._energies))

    def derive(self, samples: ptr16, values: ptr16) -> None:
        """Fill in those of the burst's channels that `values` lacks. This makes no object."""
        task, work, energies = self._task, self._work, self._energies
        points, stats = task.burst_samples, self._stats
        measures, derived, liveliest = self._measures, task.derived, -1
        for i in range(ACTIVITY, len(measures)):
            measures[i] = 0
        for axis in range(3):
            window.gather(0, 0, samples, axis * points, points, points - 1, points, 0, self._axis, stats)
            mean = stats[window.MEAN]
            shift = fourier.load(0, 0, self._axis, points, mean, stats[window.RANGE], points, work)
            fourier.transform(0, 0, work, points, task.burst_cosine)
            peak = fourier.energies(0, 0, work, points, shift, task.burst_bins, 0, len(energies), energies, 0)
            measures[MEANS + axis] = mean - BURST_ZERO
            measures[DEVIATIONS + axis] = root(energies[0])
            if energies[0] > liveliest:
                liveliest = energies[0]
                measures[PEAK] = peak * task.burst_rate_hz * 1000 // points
            for band in range(len(energies)):
                measures[ACTIVITY + band] += energies[band]
        for i in range(ACTIVITY, len(measures)):
            measures[i] = root(measures[i])
        for row in range(0, len(derived), 4):
            channel, width = derived[row], derived[row + 3]
            if values[channel] == MISSING:
                above = measures[derived[row + 1]] + 32768 - derived[row + 2]
                values[channel] = (
                    ((above << 14) + (width >> 2)) // width * 2 - (above == width)
                    if 0 <= above <= width
                    else BAD
                )
