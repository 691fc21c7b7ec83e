"""Trains and scores one network, on a GPU where there is one. Its weights are offsets; see `shapes`."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from byre.coordinator.phases import NEWCOMER, Outcome
from byre.errors import ByreError
from byre.images import backbone, layers, scaling, shapes
from byre.images.noise import Noise
from byre.images.shapes import Weights
from byre.images.task import Compiled
from byre.images.wire import REACH, Order, from_parameters

Array = NDArray[Any]
_PIXELS_AT_ONCE = 1 << 17
_NETWORKS = {"pretrained": layers.Head, "cnn": layers.Cnn, "unet": layers.Unet}
_HEAD_CLIP = 0.6  # of an example's errors under noise, as a share of privacy.clip
_PRIVATE_FLOATS = 1 << 21  # of the examples' own gradients, held at once


class Learner:
    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled
        self.task = task = compiled.task
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._first = shapes.first_weights(compiled.layers, task.model.seed)
        self._flat = torch.tensor(self._first, device=self.device)
        self.network = _NETWORKS[task.model.kind](compiled.layers, task.model, self._flat)
        self.backbone = backbone.load(task.backbone, task.model.features) if task.backbone else None
        self.scaling = scaling.kind_of(task.backbone).fixed(task.channels)
        self._at_once = max(1, _PIXELS_AT_ONCE // (64 if task.backbone else task.inputs.size**2))
        self._adam: Any = None  # lasts from round to round
        self._clipper: Any = None

    @classmethod
    def trained(cls, compiled: Compiled, outcome: Outcome, node: str = NEWCOMER) -> "Learner":
        learner = cls(compiled)
        learner.hold(*outcome.vector(node))
        return learner

    def hold(self, parameters: bytes | bytearray, packed_scaling: bytes) -> Weights:
        """Take a model as a node stores it, and return its offsets."""
        offsets = from_parameters(self._compiled, parameters)
        self.offsets = offsets
        self.rescale(packed_scaling)
        return offsets

    def rescale(self, packed: bytes) -> None:
        """Raises ByreError if the model was made with another backbone."""
        found = self.scaling.unpack(packed, self.task.channels)
        if self.backbone and getattr(found, "fingerprint", 0) not in (0, self.backbone.fingerprint):
            raise ByreError(
                f"The model was trained with other weights than {self.task.backbone} has here; "
                "copy that backbone from a machine that trained it."
            )
        self.scaling = found
        self.network.priors = torch.tensor(self.scaling.bias, dtype=torch.float32, device=self.device)

    @property
    def offsets(self) -> Weights:
        return np.nan_to_num(self._flat.cpu().numpy() - self._first).clip(-REACH, REACH)

    @offsets.setter
    def offsets(self, offsets: Weights) -> None:
        self._flat.copy_(torch.from_numpy(self._first + offsets))

    def train(self, inputs: Array, labels: Array, order: Order, rng: np.random.Generator) -> float:
        """With no noise. Returns the share of labels that it got wrong on the way."""
        self._prepare(order, rng)
        turns = np.concatenate([rng.permutation(len(labels)) for _ in range(math.ceil(order.epochs))])
        turns = turns[: max(order.batch, round(order.epochs * len(labels)))]
        wrong, known = torch.zeros((), device=self.device), 0
        for chosen in np.array_split(turns, max(1, round(len(turns) / order.batch))):
            values, truth = self._batch(inputs[chosen], labels[chosen], rng)
            logits = self.network(values)
            self._adam.zero_grad()
            layers.loss(logits, truth, self.task.model.loss_ratio, apart=False).backward()
            self._adam.step()
            wrong += ((logits.detach().max(1).indices != truth) & (truth >= 0)).sum()
            known += int((labels[chosen] >= 0).sum())
        return float(wrong) / max(known, 1)

    def train_privately(self, inputs: Array, labels: Array, order: Order, noise: Noise, cost: int) -> None:
        """Each example falls in one step, by its own draw, so all the steps together cost as much as one."""
        rng = noise.generator()
        self._prepare(order, rng)
        steps = rng.integers(order.batch, size=len(labels))
        for step in range(order.batch):
            total = self.clipped_sum(inputs[steps == step], labels[steps == step], rng)
            # Changing one example can at worst reverse its gradient.
            noisy = noise.add(total, 2 * self.task.privacy.clip, cost).astype(np.float32)
            flat = torch.from_numpy(noisy).to(self.device)
            for parameter in self.network.parameters():
                parameter.grad = flat.as_strided(
                    parameter.shape, parameter.stride(), parameter.storage_offset()
                )
            self._adam.step()

    def clipped_sum(self, inputs: Array, labels: Array, rng: np.random.Generator) -> Weights:
        """Of the examples' gradients, each cut to the norm `privacy.clip`."""
        from byre.images.private import Clipper

        self._clipper = self._clipper or Clipper(self.network, self.task.privacy.clip)
        total = np.zeros_like(self._first)
        at_once = max(1, min(self._at_once, _PRIVATE_FLOATS // len(total)))
        for at in range(0, len(labels), at_once):
            values, truth = self._batch(inputs[at : at + at_once], labels[at : at + at_once], rng)
            loss = layers.loss(self.network(values), truth, self.task.model.loss_ratio, apart=True)
            total += self._clipper.sum(loss)
        return total

    def head_gradient(self, inputs: Array, labels: Array, noise: Noise, cost: int) -> Weights:
        """The sum over the examples of their errors times their unit inputs: the way down, for a head."""
        units = self.scaling.apply(inputs) / shapes.HEAD_GAIN
        classes = len(self.scaling.bias)
        weights = self.offsets[:-classes].reshape(classes, -1) * (shapes.HEAD_GAIN / shapes.LOGITS)
        errors = np.eye(classes)[labels] - 1 / classes - units @ weights.T - self.scaling.bias / shapes.LOGITS
        errors -= errors.mean(axis=1, keepdims=True)
        clip = _HEAD_CLIP * self.task.privacy.clip if cost else 2
        errors *= clip / np.linalg.norm(errors, axis=1, keepdims=True).clip(clip)
        return noise.add(errors.T @ units, 2 * clip, cost).ravel().astype(np.float32)

    def encoded(self, inputs: Array) -> Array:
        """What the trained network is given. With a backbone, that is an image's features."""
        return self.backbone.features(inputs) if self.backbone and inputs.ndim > 2 else inputs

    def probabilities(self, inputs: Array) -> Iterator[Array]:
        """Some examples at a time, with the classes last."""
        self.network.eval()
        for at in range(0, len(inputs), self._at_once):
            with torch.no_grad():
                logits = self.network(self._tensor(inputs[at : at + self._at_once]))
            yield logits.movedim(1, -1).softmax(-1).cpu().numpy()

    def predict(self, inputs: Array) -> Array:
        return np.concatenate(list(self.probabilities(inputs)))

    def merit(self, inputs: Array, labels: Array) -> float:
        """The sum over the examples of the probability of the truth, so each adds from 0 to 1."""
        total, at = 0.0, 0
        for part in self.probabilities(inputs):
            truth = labels[at : at + len(part)].reshape(len(part), -1, 1)
            right = np.take_along_axis(part.reshape(*truth.shape[:2], -1), truth.clip(0), 2)
            known = truth >= 0
            total += float(((np.nan_to_num(right) * known).sum(1) / known.sum(1).clip(1)).sum())
            at += len(part)
        return total

    def _prepare(self, order: Order, rng: np.random.Generator) -> None:
        self._adam = self._adam or torch.optim.Adam(self.network.parameters(), fused=True)
        self._adam.param_groups[0]["lr"] = order.learning_rate
        self.network.generator.manual_seed(int(rng.integers(1 << 62)))
        self.network.train()

    def _tensor(self, inputs: Array) -> torch.Tensor:
        return torch.from_numpy(self.scaling.apply(self.encoded(inputs))).to(self.device).movedim(-1, 1)

    def _batch(
        self, inputs: Array, labels: Array, rng: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each example is shifted and turned by its own draw, and a tile's labels with it."""
        settings, count, size = self.task.training, len(labels), inputs.shape[1]
        if inputs.ndim > 2 and (settings.shift or settings.flips):
            lines = np.arange(size) + rng.integers(-settings.shift, settings.shift + 1, (2, count, 1))
            flips = (rng.random((3, count, 1)) < 0.5) & settings.flips
            rows, columns = np.where(flips[:2], lines[..., ::-1], lines).clip(0, size - 1)
            places = rows[:, :, None] * size + columns[:, None, :]
            places = np.where(flips[2, :, :, None], places.swapaxes(1, 2), places)
            places += np.arange(count)[:, None, None] * size**2
            inputs = inputs.reshape(-1, inputs.shape[-1]).take(places, axis=0)
            labels = labels.take(places) if labels.ndim > 1 else labels
        return self._tensor(inputs), torch.from_numpy(labels.astype(np.int64)).to(self.device)
