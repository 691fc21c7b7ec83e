"""What a cow's own sensors read: her baseline, her day, the weather, oestrus, and illness."""

from dataclasses import dataclass

import numpy as np

from byre_emulation.simulator.barn import Barn
from byre_emulation.simulator.farms import Farm
from byre_emulation.simulator.illness import Health
from byre_emulation.simulator.timeline import DAY, HOUR, Signal, around, daily, wander

_CYCLE_DAYS = 21
_CYCLING_SHARE = 0.4  # The other cows are in calf.


@dataclass(frozen=True)
class Herd:
    """One value for each cow and tick. `oestrus` is about 1 at its height."""

    body_temp_c: Signal
    activity_g: Signal
    milk_ph: Signal
    oestrus: Signal


def draw_herd(rng: np.random.Generator, farm: Farm, hour: Signal, barn: Barn, health: Health) -> Herd:
    shape = health.fever_c.shape
    profile = farm.profile

    def own(farm_spread: float, cow_spread: float) -> Signal:
        """Each cow's lasting difference from her group."""
        return rng.normal(0, farm_spread) + cow_spread * np.clip(rng.standard_normal((shape[0], 1)), -2, 2)

    oestrus = _oestrus(rng, *shape)
    milking = around(hour, farm.milking_hours, 0.6)
    body_temp_c = (
        (profile.body_temp_c + own(0.04, 0.13))
        + (0.14 * daily(hour, 18) + 0.08 * milking)
        + (0.36 + own(0.02, 0.1)) * barn.heat
        + 0.56 * oestrus
        + health.fever_c
        + wander(rng, shape, 0.1, hours=5)
        + rng.normal(0, 0.05, shape)
    )
    log_activity = (
        own(0.05, 0.15)
        + (0.18 * daily(hour, 13) + 0.3 * milking - 0.12 * barn.heat - 0.08)
        + 0.8 * oestrus
        - 0.38 * health.lethargy
        + wander(rng, shape, 0.08, hours=12)
        + wander(rng, shape, 0.14, hours=0.4)
    )
    milk_ph = (
        (profile.milk_ph + own(0.008, 0.02))
        + 0.13 * health.udder
        + wander(rng, shape, 0.016, hours=10)
        + rng.normal(0, 0.012, shape)
    )
    return Herd(body_temp_c, profile.activity_g * np.exp(log_activity), milk_ph, oestrus)


def _oestrus(rng: np.random.Generator, cows: int, ticks: int) -> Signal:
    cycle = _CYCLE_DAYS * DAY
    from_height = (np.arange(ticks) + rng.integers(cycle, size=(cows, 1))) % cycle - cycle / 2
    strength = (rng.random((cows, 1)) < _CYCLING_SHARE) * rng.normal(1, 0.25, (cows, 1))
    return np.asarray(strength * np.maximum(1 - (from_height / (8 * HOUR)) ** 2, 0))
