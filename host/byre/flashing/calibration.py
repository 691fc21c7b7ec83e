"""Guide a pH probe's calibration: the middle point first, since that clears the other two."""

import time
from collections.abc import Callable

from byre.errors import ByreError
from byre.flashing.console import Console, Say

POINTS = ("mid", "low", "high")
_STEADY_READINGS, _STEADY_PH = 4, 0.02
_SETTLE_S = 300
_WRONG_BUFFER_PH = 1.2  # an uncalibrated probe is nearer than this, and the next buffer much further


def calibrate(
    console: Console, probe: int, buffers: tuple[float, float, float], celsius: float, wait: Say, say: Say
) -> None:
    """`buffers` are the middle, low and high pH. `wait` returns once the user has done what it says."""
    if not (buffers[1] < buffers[0] < buffers[2] and 6 <= buffers[0] <= 8):
        raise ByreError("The buffers must be the middle one (near 7), the low and the high, in that order.")
    probes = console.await_node(15)["probes"]
    if probe > len(probes):
        raise ByreError(
            f"This node has {len(probes)} pH probes; check --probe, and `ezo_ph` in its wiring file."
        )

    def ask(words: str) -> dict[str, float]:
        return console.ask(f"ph {probe - 1} {words}")

    ask(f"read {celsius}")  # from here the node leaves this probe out of its readings
    for point, ph in zip(POINTS, buffers, strict=True):
        while True:
            wait(f"Rinse the probe, put it in the pH {ph:.2f} buffer, and press Enter. ")
            reading = _settle(lambda: ask(f"read {celsius}")["ph"], say)
            if abs(reading - ph) <= _WRONG_BUFFER_PH:
                break
            say(f"It reads {reading:.2f}, so this is another buffer, or the probe is worn out.")
        ask(f"{point} {ph}")
        say(f"Set the {point} point.")
    slopes = str(ask("slope")["slope"]).split(",")[1:3]
    say(f"Calibrated. Its slopes are {' and '.join(slopes)} percent of the ideal; under 95 is poor.")
    wait("Put the probe back in the milk line, and press Enter. ")
    ask("done")


def _settle(read: Callable[[], float], say: Say) -> float:
    readings: list[float] = []
    deadline = time.monotonic() + _SETTLE_S
    while time.monotonic() < deadline:
        readings = [*readings, read()][-_STEADY_READINGS:]
        say(f"  pH {readings[-1]:.2f}")
        if len(readings) == _STEADY_READINGS and max(readings) - min(readings) <= _STEADY_PH:
            return readings[-1]
    raise ByreError(f"The reading did not settle in {_SETTLE_S} s; clean the probe, and start again.")
