"""How a network's inputs are standardised, and what is added to its logits.

An image's levels have a fixed scale. A band's depends on the product (bytes, reflectance, or reflectance
times 10,000), so bands are kept as logarithms, and located by a histogram that the nodes pay for. A
backbone's features are centred on their mean, which the nodes pay for too.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from byre.coordinator.phases import Vector
from byre.images.shapes import HEAD_GAIN

LOW, HIGH = -10, 16  # octaves
_PER_OCTAVE = 8
BINS = (HIGH - LOW) * _PER_OCTAVE
_MIDDLES = LOW + (np.arange(BINS) + 0.5) / _PER_OCTAVE
_STEPS = 128  # of a packed number, to one
_FINE_STEPS = 16384  # of a feature's mean
_CONSTANT = 0.24  # the part of a head's input by which it learns how common each class is
_LEAST_SPREAD = 0.125
_FAR_OCTAVES = 3
# Red, green and blue rise and fall together, so a network learns far sooner from brightness and the two
# colour contrasts, with the contrasts made as loud as the brightness.
_OPPONENTS = np.array([[1 / 3, 4, 1], [1 / 3, -4, 1], [1 / 3, 0, -2]], dtype=np.float32)
_CONTRAST = 5  # likewise, a scene also gives the ratio of each band to the one before, this much louder


@dataclass(frozen=True)
class Scaling:
    centre: Vector
    spread: Vector
    located: bool = False  # whether the histograms stood clear of their noise
    bias: Vector = field(default_factory=lambda: np.zeros(0))  # the logarithm of each class's share

    @staticmethod
    def words(channels: int, classes: int) -> int:
        """Of 16 bits, when it is packed."""
        return 2 * channels + classes + 2

    @classmethod
    def fixed(cls, channels: int) -> Self:
        return cls(np.full(channels, 128.0), np.full(channels, 64.0))

    @classmethod
    def locate(cls, counts: Vector, noise: float) -> "Scaling":
        """From the summed `histogram` of each node, whose bins have this much noise."""
        counts = counts.reshape(-1, BINS)
        # Bands lie within a few octaves of each other, so together they show where to look.
        overall = uniform_filter1d(counts.mean(axis=0), 2 * _PER_OCTAVE)
        middle = _MIDDLES[overall.argmax()]
        clear = np.where((counts > 3 * noise) & (np.abs(_MIDDLES - middle) < 4), counts, 0)
        found = clear.sum(axis=1) > 8 * noise
        shares = clear / clear.sum(axis=1, keepdims=True).clip(1e-9)
        centre = shares @ _MIDDLES
        spread = np.sqrt((shares @ _MIDDLES**2 - centre**2).clip(_LEAST_SPREAD**2))
        return cls(np.where(found, centre, middle), np.where(found, spread, 1), bool(found.all()))

    def pack(self) -> bytes:
        """The last number tells a node that its model is ready."""
        numbers = np.concatenate([self.centre, self.spread, self.bias, [self.located, 1]])
        return np.rint(numbers * _STEPS).astype("<i2").tobytes()

    @classmethod
    def unpack(cls, data: bytes, channels: int) -> Self:
        centre, spread, bias, located = np.split(
            np.frombuffer(data, "<i2") / _STEPS, [channels, 2 * channels, -2]
        )
        return cls(centre, spread.clip(_LEAST_SPREAD), bool(located[0]), bias)

    def apply(self, inputs: NDArray[np.generic]) -> NDArray[np.float32]:
        """What is missing becomes the centre."""
        centred: Any = inputs.astype(np.float32) - self.centre.astype(np.float32)
        scaled = centred / self.spread.astype(np.float32)
        if inputs.dtype == np.uint8 and scaled.shape[-1] == 3:
            return (scaled.reshape(-1, 3) @ _OPPONENTS).reshape(scaled.shape)
        if inputs.dtype == np.uint8:  # a grey image's plain background should look like the padding
            return scaled - scaled.mean(axis=(1, 2), keepdims=True)
        contrasts = np.diff(centred) * np.float32(_CONTRAST / self.spread.mean())
        return np.nan_to_num(np.concatenate([scaled, contrasts], axis=-1), copy=False).clip(-8, 8)

    def times_off(self, inputs: NDArray[np.float32]) -> float | None:
        """How many times too large these bands are, if they are surely in other units."""
        offsets = (inputs - self.centre)[np.isfinite(inputs)]
        octaves = float(np.median(offsets)) if offsets.size and self.located else 0
        return 2**octaves if abs(octaves) > _FAR_OCTAVES else None


@dataclass(frozen=True)
class Centring(Scaling):
    """For a backbone's features: they lose their mean, gain a constant, and all get one length."""

    fingerprint: int = 0  # of the backbone that the mean was taken with

    @staticmethod
    def words(channels: int, classes: int) -> int:
        return channels + classes + 3

    @classmethod
    def fixed(cls, channels: int) -> Self:
        return cls(np.zeros(channels), np.ones(1))

    def pack(self) -> bytes:
        numbers = np.concatenate([self.centre.clip(-1, 1) * _FINE_STEPS, self.bias * _STEPS, [1]])
        return self.fingerprint.to_bytes(4, "little") + np.rint(numbers).astype("<i2").tobytes()

    @classmethod
    def unpack(cls, data: bytes, channels: int) -> Self:
        centre, bias = np.split(np.frombuffer(data[4:-2], "<i2"), [channels])
        return cls(centre / _FINE_STEPS, np.ones(1), False, bias / _STEPS, int.from_bytes(data[:4], "little"))

    def apply(self, inputs: NDArray[Any]) -> NDArray[np.float32]:
        centred = inputs - self.centre
        lengths = np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12) / np.sqrt(1 - _CONSTANT**2)
        return (HEAD_GAIN * np.c_[centred / lengths, np.full(len(inputs), _CONSTANT)]).astype(np.float32)


def kind_of(backbone: str | None) -> type[Scaling]:
    return Centring if backbone else Scaling


def logarithms(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.log2(values.clip(2.0**LOW, 2.0**HIGH))


def histogram(tiles: NDArray[np.float32]) -> Vector:
    """Of each band. A tile counts for at most one in each, shared among its pixels."""
    counts = np.zeros((tiles.shape[-1], BINS))
    for band, row in enumerate(counts):
        values = tiles[..., band]
        places = ((values[np.isfinite(values)] - LOW) * _PER_OCTAVE).astype(int).clip(0, BINS - 1)
        row += np.bincount(places, minlength=BINS)
    return counts.ravel() / (tiles.shape[1] * tiles.shape[2])
