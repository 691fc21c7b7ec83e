"""The five-minute grid, and the shapes that signals take on it. Arrays are (cows, ticks) or (ticks,)."""

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

Signal = NDArray[np.float64]

TICK = np.timedelta64(5, "m")
HOUR = 12
DAY = 24 * HOUR


def wander(rng: np.random.Generator, shape: tuple[int, ...], spread: float, hours: float) -> Signal:
    """Noise with standard deviation `spread` that forgets its past over about `hours`."""
    keep = np.exp(-1 / (hours * HOUR))
    shocks = rng.standard_normal(shape)
    shocks[..., 1:] *= np.sqrt(1 - keep**2)
    return np.asarray(lfilter([spread], [1, -keep], shocks))


def daily(hour: Signal, peak_hour: float) -> Signal:
    """A rhythm between -1 and 1."""
    return np.cos((hour - peak_hour) * (2 * np.pi / 24))


def around(hour: Signal, centres: tuple[float, ...], width_h: float) -> Signal:
    """Near 1 at the given hours of the day, and 0 far from them."""
    distance = (hour - np.array(centres)[:, None] + 12) % 24 - 12
    return np.asarray(np.exp(-0.5 * (distance / width_h) ** 2).sum(axis=0))


def episodes(rng: np.random.Generator, ticks: int, per_day: float, hours: tuple[float, float]) -> list[slice]:
    """Spells that begin at random, `per_day` on average, and last between the two `hours`."""
    starts = rng.integers(ticks, size=rng.poisson(per_day * ticks / DAY))
    lengths = np.ceil(rng.uniform(*hours, len(starts)) * HOUR).astype(int)
    return [slice(start, start + length) for start, length in zip(starts, lengths, strict=True)]
