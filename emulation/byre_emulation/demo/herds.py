"""The demo's synthetic herds."""

from byre.windowed import Compiled
from byre.windowed.readings import Readings, frame_readings
from byre_emulation.fleet.holdout import split
from byre_emulation.simulator import simulate

TASK = "dairy-risk"
CASE_RATE = 10  # times the realistic rate of illness, so that a few weeks of small herds have cases enough
TEST_SHARE = 1 / 3
# Cows and days by target. The slower the emulator, the smaller the farms.
SIZES = {"unix": (8, 21), "qemu": (3, 12), "renode": (2, 6), "esp32c3": (3, 12)}


def demo_readings(compiled: Compiled, farms: int, target: str, seed: int) -> tuple[Readings, Readings]:
    """For training, and then for the test."""
    cows, days = SIZES[target]
    simulation = simulate(farms, cows, days, seed, case_rate=CASE_RATE * SIZES["unix"][0] / cows)
    source = f"synthetic herds ({farms} farms of {cows} cows, {days} days)"
    return split(compiled, frame_readings(compiled, simulation.readings, source), f"time={TEST_SHARE}")
