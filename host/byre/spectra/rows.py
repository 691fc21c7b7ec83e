"""Rows, networks and models in the form that a node reads. Spectra and labels are in the node's levels."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from byre.coordinator.phases import Vector
from byre_node.spectra import model as layout
from byre_node.spectra.network import NETWORK_FORMAT, ONE
from byre_node.spectra.rows import ROW_FORMAT, UNIT
from byre_node.spectra.sums import PRODUCT
from byre_node.spectra.task import NONE

_MOST_SHIFT = 40


@dataclass(frozen=True)
class Row:
    """direction . (levels - centre) + gain * label + offset

    A row that names a `target` has a value only for the samples with that label.
    """

    direction: Vector | None = None
    centre: Vector | None = None
    offset: float = 0
    target: int = NONE
    gain: float = 0
    fold: int = NONE
    mode: int = PRODUCT
    planes: int = 1

    def pack(self, scale: float = 1) -> bytes:
        """Of `scale` times the row. The bias is for the rounded weights, so the centre's value is exact."""
        shift, bias, planes = 20, 0.0, []
        if self.direction is not None and (largest := 64 * scale * np.abs(self.direction).max()):
            room = 32767 * 2 ** (15 * (self.planes - 1))
            shift = min(max(math.floor(math.log2(room / largest)), 0), _MOST_SHIFT)
            weights = np.rint(self.direction * scale * 64 * 2.0**shift).clip(-room, room)
            bias = -float(weights @ self.centre) / 64 if self.centre is not None else 0
            planes = [weights] if self.planes == 1 else list(np.divmod(weights, 2**15))
            bias += np.count_nonzero(planes[0]) / 2 * room / 32767  # the node rounds each product down
        bias += (self.offset * scale + 0.5) * 2**shift
        gain = round(self.gain * scale * 2**shift)
        head = struct.pack(
            ROW_FORMAT, len(planes), self.target, shift, self.fold, self.mode, gain, round(bias)
        )
        return head + b"".join(map(_shorts, planes))


@dataclass(frozen=True)
class Network:
    """Its inputs and its output are in deviations."""

    inputs: int
    weights: Vector  # in the node's order and units
    mean: float
    deviation: float

    @classmethod
    def of(
        cls, rotations: Vector, biases: Vector, loadings: Vector, mean: float, deviation: float
    ) -> "Network":
        weights = np.r_[np.c_[rotations, biases].ravel(), loadings, 0]
        return cls(rotations.shape[1], weights * ONE, mean, deviation)

    def pack(self) -> bytes:
        hidden = (len(self.weights) - 1) // (self.inputs + 2)
        scaling = round(self.mean * 256), round(self.deviation * 256)
        return struct.pack(NETWORK_FORMAT, self.inputs, hidden, *scaling) + _shorts(self.weights)


def draft(content: bytes) -> bytes:
    """Whatever goes to a node starts with its length."""
    return struct.pack("<I", 4 + len(content)) + content


def pack_model(
    task_id: int,
    probes: list[Row],
    threshold: int,
    outputs: list[Row] | list[Network],
    folds: Sequence[Row] = (),
) -> bytes:
    """`folds` has, for each target, the predictor that was fitted without each fold.

    A node takes one coarse centre off a spectrum, so that what is left keeps its detail in 16 bits.
    """
    kind = layout.NETWORKS if isinstance(outputs[0], Network) else layout.LINEAR
    ending = layout.FOLDS if folds else 0
    head = struct.pack(layout.MODEL_FORMAT, layout.FORMAT, kind, len(probes), ending, task_id, threshold)
    centres = [row.centre for row in (*probes, *outputs) if isinstance(row, Row) and row.centre is not None]
    coarse = (centres[0] // 256).astype("<u2")

    def pack(part: Row | Network, scale: float) -> bytes:
        if isinstance(part, Network):
            return part.pack()
        return replace(part, centre=None if part.centre is None else part.centre - 256.0 * coarse).pack(scale)

    parts = [pack(probe, UNIT) for probe in probes] + [pack(output, 1) for output in (*outputs, *folds)]
    return draft(b"".join([head, coarse.tobytes(), *parts]))


def _shorts(values: Vector) -> bytes:
    return (np.rint(values).clip(-32767, 32767) + 32768).astype("<u2").tobytes()
