"""What accelerometers share: gather a burst from a FIFO, and measure it."""

import asyncio

from byre_node.compat import const, ptr16, zeros

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station

RATE_HZ = const(25)  # for a task with no burst of its own
_SAMPLES = const(64)
_SETTLING = const(4)  # samples from a part that has just woken
_ZERO = const(16384)  # as in sensing.burst
_ATTEMPTS = const(3)


async def activity(station: "Station", address: int, driver: "Any", values: ptr16) -> "tuple[float]":
    """The root mean square about the means, in g. The channels that come from a burst go into `values`.

    `driver` has `begin(bus, address, rate_hz)`, `waiting(bus, address)` and `take(bus, address)`.
    """
    node: Any = station.node
    task = node.task
    count, rate_hz = task.burst_samples or _SAMPLES, task.burst_rate_hz or RATE_HZ
    burst = zeros("H", 3 * count)
    for _ in range(_ATTEMPTS):  # a TLS handshake can hold the node up for longer than a FIFO lasts
        await driver.begin(station.i2c(), address, rate_hz)
        if await _gather(station.i2c(), address, driver, burst, rate_hz):
            break
    else:
        raise OSError("its FIFO keeps overflowing")
    energy = 0.0
    for first in range(0, len(burst), count):
        axis = burst[first : first + count]
        mean = sum(axis) / count
        energy += sum((sample - mean) ** 2 for sample in axis)
    if not energy:  # a live part always has noise
        raise OSError("every sample is the same")
    node.pipeline.derive(burst, values)
    return ((energy / count) ** 0.5 / 1000,)


async def _gather(bus: "Any", address: int, driver: "Any", burst: ptr16, rate_hz: int) -> bool:
    """False if samples were lost."""
    count, at = len(burst) // 3, -_SETTLING
    for _ in range(count):
        await asyncio.sleep(4 / rate_hz)
        waiting = driver.waiting(bus, address)
        if waiting < 0:
            return False
        for _ in range(min(waiting, count - at)):
            sample = driver.take(bus, address)
            if at >= 0:
                for axis in range(3):
                    burst[axis * count + at] = sample[axis] + _ZERO
            at += 1
        if at == count:
            return True
    raise OSError("it gives no samples")
