"""The paper's CNN: three convolutions of 20, 30 and 40 maps, dropout, and three dense layers."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from byre_emulation.spectra.evaluation import Matrix
from byre_emulation.studies.milk.linear import Predictor

_ROUNDS = 5
_BATCH = 32
_LATENT = 12  # the paper gives this layer a unit for each PLS component


def regressor(way: str, steps: int) -> Callable[[Matrix, Matrix, np.ndarray], Predictor]:
    """`way` is central, parallel or sequential. Each takes `steps` steps of Adam in all."""

    def fit(inputs: Matrix, labels: Matrix, clients: np.ndarray) -> Predictor:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        images, truth = _images(inputs), torch.tensor(labels, dtype=torch.float32)
        network = _network(images.shape[-1])
        parts = [np.flatnonzero(clients == client) for client in np.unique(clients)]
        if way == "central":
            _train(network, images, truth, steps)
        for _ in range(0 if way == "central" else _ROUNDS):
            copies = [copy.deepcopy(network) if way == "parallel" else network for _ in parts]
            for own, rows in zip(copies, parts, strict=True):
                _train(own, images[rows], truth[rows], max(1, steps // (_ROUNDS * len(parts))))
            vectors = [nn.utils.parameters_to_vector(own.parameters()) for own in copies]
            nn.utils.vector_to_parameters(torch.stack(vectors).mean(0).detach(), network.parameters())
        network.eval()
        return lambda unseen: network(_images(unseen)).detach().numpy().ravel().astype(np.float64)

    return fit


def _images(inputs: Matrix) -> Any:
    """The components, padded with zeros to a square."""
    side = math.ceil(math.sqrt(inputs.shape[1]))
    padded = np.pad(inputs, ((0, 0), (0, side**2 - inputs.shape[1])))
    return torch.tensor(padded, dtype=torch.float32).reshape(-1, 1, side, side)


def _network(side: int) -> Any:
    layers = []
    for before, after in ((1, 20), (20, 30), (30, 40)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
    flat = 40 * math.ceil(side / 8) ** 2
    dense = [nn.Linear(flat, 30), nn.ReLU(), nn.Linear(30, _LATENT), nn.ReLU(), nn.Linear(_LATENT, 1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), *dense)


def _train(network: Any, images: Any, truth: Any, steps: int) -> None:
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(steps):
        rows = torch.randint(len(truth), (_BATCH,))
        optimiser.zero_grad()
        ((network(images[rows]).ravel() - truth[rows]) ** 2).mean().backward()
        optimiser.step()
