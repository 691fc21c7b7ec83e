"""A collar's accelerometer bursts: gravity, the rhythm of what the cow is doing, and any tremor."""

import numpy as np
from numpy.typing import NDArray

from byre_emulation.simulator.cows import Herd
from byre_emulation.simulator.illness import Health
from byre_emulation.simulator.timeline import Signal, wander

RATE_HZ = 25
SAMPLES = 64

_RUMINATION_HZ, _WALKING_HZ, _TREMOR_HZ = (0.8, 1.2), (1.5, 2.5), (3.0, 6.0)
_NOISE_MG = 20


def draw_bursts(
    rng: np.random.Generator, herd: Herd, health: Health, has_collar: NDArray[np.bool_]
) -> NDArray[np.object_]:
    """For each cow and tick, int16 milli-g by (axis, sample), or NaN where the collar is silent."""
    cows, ticks = has_collar.shape
    walking = rng.random((cows, ticks)) < np.minimum(0.2 * herd.activity_g**1.5, 0.9)
    # Cud is chewed in bouts, for about a third of the day, and less by a cow that is off her feed.
    ruminating = ~walking & (
        wander(rng, (cows, ticks), 1, hours=0.5) > 0.2 + 0.4 * health.off_feed + herd.oestrus
    )
    rhythm_hz = np.where(
        walking, *(rng.uniform(*band, (cows, ticks)) for band in (_WALKING_HZ, _RUMINATION_HZ))
    )
    rhythm_mg = (walking * 260 * (1 - 0.2 * health.lethargy) + ruminating * 70) * rng.lognormal(
        0, 0.2, (cows, ticks)
    )
    # A feverish cow shivers on and off; a healthy one sometimes shakes off flies in the same band.
    trembling = rng.random((cows, ticks)) < 0.03 + 0.3 * health.fever_c
    tremor_mg = trembling * 45 * rng.lognormal(0, 0.3, (cows, ticks))
    tremor_hz = rng.uniform(_TREMOR_HZ[0], _TREMOR_HZ[1], (cows, ticks))
    cells = np.full((cows, ticks), np.nan, object)
    for cow in range(cows):
        motion = _wave(rng, rhythm_mg[cow], rhythm_hz[cow])
        motion += _wave(rng, tremor_mg[cow], tremor_hz[cow])
        bursts = rng.integers(-_NOISE_MG, _NOISE_MG + 1, (ticks, 3, SAMPLES), dtype=np.int16)
        bursts += _gravity_mg(rng, ticks)[:, :, None]
        for axis, share in enumerate((0.55, 0.3, 0.78)):
            bursts[:, axis] += (share * motion).astype(np.int16)
        cells[cow] = np.fromiter(bursts, object, ticks)
    cells[~has_collar] = np.nan
    return cells


def _wave(rng: np.random.Generator, amplitude: Signal, frequency_hz: Signal) -> NDArray[np.float32]:
    step = (2 * np.pi / RATE_HZ * frequency_hz).astype(np.float32)[:, None]
    phase = rng.uniform(0, 2 * np.pi, step.shape).astype(np.float32)
    wave = np.sin(step * np.arange(SAMPLES, dtype=np.float32) + phase)
    return np.asarray(amplitude.astype(np.float32)[:, None] * wave)


def _gravity_mg(rng: np.random.Generator, ticks: int) -> NDArray[np.int16]:
    """Each collar sits at its own angle, and the head rises and falls."""
    pitch = rng.normal(0.2, 0.1) + wander(rng, (ticks,), 0.25, hours=0.5)
    roll = rng.normal(0, 0.2) + wander(rng, (ticks,), 0.1, hours=2)
    direction = np.stack([np.sin(pitch), np.cos(pitch) * np.sin(roll), np.cos(pitch) * np.cos(roll)], axis=1)
    return np.asarray(np.rint(1000 * direction), np.int16)
