"""Who is in the fleet: three groups of farms, and the few whose sensors or records are at fault."""

from dataclasses import dataclass

import numpy as np

SOUND, FAULTY_PROBES, GARBLED_RECORDS = "none", "faulty_probes", "garbled_records"

_FEWEST_FARMS_WITH_FAULTS = 8
_OPTIONAL_SENSORS = ("milk_ph", "nh3_ppm", "activity_g")


@dataclass(frozen=True)
class Group:
    """Farms of one breed, climate and housing, with the means of a healthy cow and her barn."""

    breed: str
    climate: str
    housing: str
    air_c: float
    humidity_pct: float
    nh3_ppm: float
    fan_failures_per_day: float
    body_temp_c: float
    activity_g: float
    milk_ph: float
    milk_yield_l: float
    feed_kg: float
    water_l: float


GROUPS = (
    Group("holstein", "temperate", "free-stall", 14, 68, 11, 1 / 20, 38.55, 0.80, 6.66, 33, 23, 98),
    Group("jersey", "cool", "pasture", 9, 71, 4, 0, 38.35, 1.20, 6.60, 20, 17, 72),
    Group("crossbred", "hot", "tie-stall", 26, 62, 15, 1 / 12, 38.70, 0.55, 6.70, 15, 15, 84),
)


@dataclass(frozen=True)
class Farm:
    name: str
    group: int
    tags: tuple[str, ...]
    quirk: str
    missing_sensor: str | None

    @property
    def profile(self) -> Group:
        return GROUPS[self.group]

    @property
    def milking_hours(self) -> tuple[float, float]:
        return 5.5 + 0.5 * self.group, 16.5 + 0.5 * self.group


def draw_farms(rng: np.random.Generator, count: int, cows: int, faults: bool) -> list[Farm]:
    """The first farm is always sound and fully fitted, so that a script can rely on it."""
    groups = rng.permutation(np.arange(count) % len(GROUPS))
    others = iter(1 + rng.permutation(count - 1))
    quirks, missing = {}, {}
    if faults and count >= _FEWEST_FARMS_WITH_FAULTS:
        for turn in range(round(count / 10)):
            quirks[next(others)] = (FAULTY_PROBES, GARBLED_RECORDS)[turn % 2]
        for turn in range(round(count * 0.15)):
            missing[next(others)] = _OPTIONAL_SENSORS[turn % len(_OPTIONAL_SENSORS)]
    return [
        Farm(
            name=f"farm-{at + 1:0{max(2, len(str(count)))}}",
            group=int(groups[at]),
            tags=tuple(str(1000 * (at + 1) + cow + 1) for cow in range(cows)),
            quirk=quirks.get(at, SOUND),
            missing_sensor=missing.get(at),
        )
        for at in range(count)
    ]
