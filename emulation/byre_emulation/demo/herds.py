"""The demo's synthetic herds."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from byre.store.store import now_ms
from byre.task.fields import DAY_MS
from byre.windowed import Compiled
from byre.windowed.readings import Readings, frame_readings, joined
from byre_emulation.fleet.holdout import split
from byre_emulation.simulator import Fever, SlowIllness
from byre_emulation.simulator.simulation import Plan
from byre_emulation.simulator.timeline import DAY

TASK = "dairy-risk"
FARMS = 20
CASE_RATE = 10  # times the realistic rate of illness, so that a few weeks of small herds have cases enough
TEST_SHARE = 1 / 3
# Cows and days by target. The slower the emulator, the smaller the farms.
SIZES = {"unix": (8, 21), "qemu": (3, 12), "renode": (2, 6), "esp32c3": (3, 12)}

# The live demo's herds are of a real size, and for as few days as will do, so that it starts soon.
LIVE_FARMS, LIVE_COWS, LIVE_DAYS = 10, 50, 7
LIVE_TEST_SHARE = 3 / LIVE_DAYS
# The paper's limits flag healthy cows every day, in hot barns and in heat. A co-operative would widen them.
LIVE_SETTINGS = [
    "alerts.per_hundred=0.25",
    "channels.body_temp_c.limits.max=40.2",
    "channels.activity_g.limits.max=6",
    "channels.milk_ph.limits.max=6.9",
    "channels.feed_kg.limits.within_percent=25",
]
# The days on which cases begin on the first farms. The rest have none, so most farms are quiet.
_ONSETS = [(4.0, 4.8, 5.5, 6.2), (0.6, 0.8, 1.0, 1.2, 1.3), (0.7, 0.9, 1.1, 1.3)]


def live_readings(
    compiled: Compiled, farms: int, target: str, seed: int
) -> tuple[Readings, Readings, pd.DataFrame]:
    """For training, then for scoring, and the true cases with their times in milliseconds."""
    cows = LIVE_COWS if target == "unix" else SIZES[target][0]
    digits, today = max(2, len(str(farms))), LIVE_DAYS - 1 + now_ms() % DAY_MS / DAY_MS
    scripts: list[SlowIllness | Fever] = [
        SlowIllness(f"farm-{farm:0{digits}}", f"{farm}{cow:03}", onset, days=1)
        for farm, onsets in enumerate(_ONSETS[:farms], 1)
        for cow, onset in enumerate(onsets[: cows - 1], 2)
    ]
    # A fever began a few hours ago, so that the first farm's list is never empty.
    scripts.append(Fever(f"farm-{1:0{digits}}", f"1{cows:03}", today - 0.15, rise_c=2.6))
    plan = Plan(farms, cows, LIVE_DAYS, seed, case_rate=0, faults=False, scripts=scripts)
    cases = plan.case_table()
    times = {name: cases[name].to_numpy("datetime64[ms]").astype(np.int64) for name in ("onset", "recovered")}
    return *_draw(compiled, plan, LIVE_TEST_SHARE), cases.assign(**times)


def demo_readings(compiled: Compiled, farms: int, target: str, seed: int) -> tuple[Readings, Readings]:
    """For training, and then for the test. The herds are small, and ill often enough to judge a model."""
    cows, days = SIZES[target]
    plan = Plan(farms, cows, days, seed, case_rate=CASE_RATE * SIZES["unix"][0] / cows)
    return _draw(compiled, plan, TEST_SHARE)


def _draw(compiled: Compiled, plan: Plan, test_share: float) -> tuple[Readings, Readings]:
    """A farm at a time, as a whole fleet's table would take several times the memory of its readings."""
    farms, cows, days = len(plan.fleet), len(plan.fleet[0].tags), len(plan.times) // DAY
    source = f"synthetic herds ({farms} farms of {cows} cows, {days} days)"

    def of_farm(at: int) -> tuple[Readings, Readings]:
        return split(compiled, frame_readings(compiled, plan.readings(at), source), f"time={test_share}")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        past, later = map(list, zip(*pool.map(of_farm, range(farms)), strict=True))
    return joined(past), joined(later)
