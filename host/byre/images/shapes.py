"""The layers of each network, and its first weights. A flat vector has each layer's weights, then its biases.

What travels is the offset from the first weights, which both ends make from the task's seed. So a blank
model is one that is ready to train.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]  # outputs, then a convolution's rows and columns, then inputs
Weights = NDArray[np.float32]

COLOUR_BINS = 64  # features that follow a backbone's own
HEAD_GAIN = 32  # the length of a head's input, so that its weights stay under one
LOGITS = 8  # by which a class should lead the others


def head(features: int, classes: int) -> list[Shape]:
    """One layer, on a backbone's features and a constant."""
    return [(classes, features + 1)]


def cnn(channels: int, places: int, widths: Sequence[int], dense: int, classes: int) -> list[Shape]:
    """A convolution and a pooling for each width, then two dense layers."""
    blocks = [(width, 3, 3, inputs) for inputs, width in pairwise([channels, *widths])]
    return [*blocks, (dense, widths[-1] * places), (classes, dense)]


def unet(bands: int, widths: Sequence[int], classes: int) -> list[Shape]:
    """A mix of the bands, a convolution at each level going down and at each going up, and the classes."""
    down = [(width, 3, 3, inputs) for inputs, width in pairwise([widths[0], *widths])]
    up = [(width, 3, 3, below + width) for below, width in pairwise(widths[::-1])]
    return [(widths[0], 1, 1, bands), *down, *up, (classes, 1, 1, widths[0])]


def count(layers: Sequence[Shape]) -> int:
    return sum(math.prod(shape) + shape[0] for shape in layers)


def first_weights(layers: Sequence[Shape], seed: int) -> Weights:
    """He's initialisation, with a quiet last layer. A head starts at nothing."""
    if len(layers) == 1:
        return np.zeros(count(layers), np.float32)
    random = np.random.RandomState(seed)  # NumPy promises never to change this generator's stream
    parts = []
    for shape in layers:
        bound = math.sqrt(6 / math.prod(shape[1:])) * (0.25 if shape is layers[-1] else 1)
        parts += [random.uniform(-bound, bound, math.prod(shape)), np.zeros(shape[0])]
    return np.concatenate(parts).astype(np.float32)
