"""What a herd shares: the weather and the air in its barn."""

from dataclasses import dataclass

import numpy as np

from byre_emulation.simulator.farms import Farm
from byre_emulation.simulator.timeline import HOUR, Signal, around, daily, episodes, wander

_HEAT_STRESS_FROM_C = 22


@dataclass(frozen=True)
class Barn:
    """One value for each tick. `heat` is 0 in comfort and about 1 on a hot afternoon in a hot climate."""

    heat: Signal
    nh3_ppm: Signal
    humidity_pct: Signal


def draw_barn(rng: np.random.Generator, farm: Farm, hour: Signal) -> Barn:
    profile = farm.profile
    air_c = profile.air_c + rng.normal(0, 1) + 5 * daily(hour, 15) + wander(rng, hour.shape, 3, hours=72)
    stale = np.zeros(len(hour))
    for spell in episodes(rng, len(hour), profile.fan_failures_per_day, hours=(2, 10)):
        stale[spell] = rng.uniform(0.7, 1.4) * (1 - np.exp(-np.arange(len(stale[spell])) / HOUR))
    # Ammonia follows warmth, and peaks when the slurry is scraped at milking.
    level = rng.normal(0, 0.1) + 0.015 * (air_c - profile.air_c) + wander(rng, hour.shape, 0.1, hours=6)
    nh3_ppm = profile.nh3_ppm * np.exp(level + 0.12 * around(hour, farm.milking_hours, 0.7)) + 20 * stale
    humidity_pct = profile.humidity_pct - 3 * daily(hour, 15) + wander(rng, hour.shape, 2.5, hours=24)
    return Barn(
        heat=np.maximum(air_c + 4 * stale - _HEAT_STRESS_FROM_C, 0) / 10,
        nh3_ppm=np.maximum(nh3_ppm + rng.normal(0, 0.6, len(hour)), 0),
        humidity_pct=np.minimum(humidity_pct + 14 * stale, 100),
    )
