"""What the frames of a network's rounds hold. The frames and the top-k code are the boards' own."""

import struct
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from byre.coordinator import long_vectors
from byre.coordinator.phases import Vector
from byre.coordinator.replies import unpack_sums
from byre.images.shapes import Weights
from byre.images.task import Compiled
from byre_node.kernels.numbers import PARAMETER_ZERO

REACH = 127 / 128  # the most that a weight moves from its first value
_LEVELS = 128  # of an 8-bit parameter, to a weight of one
_ORDER = struct.Struct("<fffH")
_SCALE = struct.Struct("<f")


class Kind(IntEnum):
    """Of release."""

    CENSUS = 0  # examples of each class
    HISTOGRAM = 1  # of each band
    UPDATE = 2  # train, and send the change
    TRIAL = 3  # leap, train, keep the result, and send only its score
    UPLOAD = 4  # send what the last trial kept
    SCORE = 5  # of the shared model
    MEAN = 6  # the backbone's fingerprint, the sum of the features, and their count
    GRADIENT = 7  # of a head's squared error


NEEDS = {  # of privacy.releases
    Kind.CENSUS: {"census"},
    Kind.HISTOGRAM: {"histogram"},
    Kind.UPDATE: {"gradient"},
    Kind.TRIAL: {"gradient", "evaluation"},
    Kind.UPLOAD: {"gradient"},
    Kind.SCORE: {"evaluation"},
    Kind.MEAN: {"census", "gradient"},
    Kind.GRADIENT: {"gradient"},
}
SCORE_SHARE = 16  # a trial's score takes this fraction of its cost


class Order(NamedTuple):
    """How to train in one round."""

    progress: float  # through the campaign, from 0 to 1
    learning_rate: float
    epochs: float  # with noise it is always one
    batch: int  # examples in a step; with noise, the number of steps
    rule: str = ""  # the strategy whose `leap` comes first

    def pack(self) -> bytes:
        return _ORDER.pack(*self[:4]) + self.rule.encode()

    @classmethod
    def unpack(cls, data: bytes) -> "Order":
        progress, rate, epochs, batch = _ORDER.unpack_from(data)
        if not (0 <= progress <= 1 and 0 < rate <= 1 and 0 < epochs <= 100 and batch):
            raise ValueError("bad order")
        return cls(progress, rate, epochs, batch, data[_ORDER.size :].decode())


def pack_number(number: float) -> bytes:
    return _SCALE.pack(number)


def unpack_number(data: bytes) -> float | None:
    """From the start of `data`. None unless there is a finite one."""
    number = _SCALE.unpack_from(data)[0] if len(data) >= _SCALE.size else np.nan
    return number if np.isfinite(number) else None


def unpack_floats(data: bytes, count: int) -> Weights | None:
    numbers = np.frombuffer(data, "<f4") if len(data) == 4 * count else None
    return numbers if numbers is not None and np.isfinite(numbers).all() else None


def compress(vector: Weights, limit_bytes: int, top_k: int = 0, steps: int = 32000) -> tuple[bytes, Weights]:
    """As much of the vector as fits, and what is left of it. Its largest entry is so many `steps`."""
    scale = np.float32(max(float(np.abs(vector).max()), 1e-20) / steps)
    levels = np.rint(vector / scale)
    if 0 < top_k < len(levels):
        levels[np.argpartition(np.abs(levels), -top_k)[:-top_k]] = 0
    code, sent = long_vectors.compress(levels, limit_bytes - _SCALE.size)
    return pack_number(float(scale)) + code, vector - sent.astype(np.float32) * scale


def expand(data: bytes, length: int) -> Weights | None:
    """None if the data makes no sense."""
    scale = unpack_number(data)
    if scale is None or not 0 < scale < 1e6:
        return None
    try:
        return (unpack_sums(data[_SCALE.size :], length) * scale).astype(np.float32)
    except ValueError:
        return None


def pack_change(compiled: Compiled, change: Weights, limit_bytes: int) -> tuple[bytes, Weights]:
    """A change of the weights in the task's codec, and what is left of it."""
    if compiled.dense:
        return change.astype("<f4").tobytes(), np.zeros_like(change)
    return compress(change, limit_bytes, compiled.task.strategy.top_k or 0)


def unpack_change(compiled: Compiled, data: bytes) -> Weights | None:
    change = (unpack_floats if compiled.dense else expand)(data, compiled.weights)
    return None if change is None else change.clip(-2 * REACH, 2 * REACH)


def to_parameters(compiled: Compiled, offsets: Weights) -> Vector | bytes:
    """A model as a phase ships it."""
    return offsets.astype("<f4").tobytes() if compiled.dense else offsets.astype(np.float64) * _LEVELS


def from_shipped(model: Vector | bytes) -> Weights:
    return np.frombuffer(model, "<f4") if isinstance(model, bytes) else (model / _LEVELS).astype(np.float32)


def from_parameters(compiled: Compiled, held: bytes | bytearray) -> Weights:
    """The offsets that a node's parameters stand for."""
    if compiled.dense:
        offsets = np.frombuffer(held, "<f4")
        return np.where(np.abs(offsets) < 1e-30, np.float32(0), offsets)  # a blank model's bytes mean -1e-38
    return from_shipped(np.frombuffer(held, np.uint8).astype(np.float64) - PARAMETER_ZERO)
