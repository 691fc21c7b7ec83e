"""The networks in PyTorch, and their loss. `shapes` says how large each layer is.

No layer mixes the examples of a batch, as batch normalisation would, so each example's gradient is its own.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from byre.images.shapes import Shape
from byre.images.task import Model

_GROUPS = 4


class Network(nn.Module):
    """Takes and gives channels first. Its parameters are views of the one vector `flat`."""

    def __init__(self, layers: Sequence[Shape], model: Model, flat: Tensor) -> None:
        super().__init__()
        self.model = model
        self.generator = torch.Generator(flat.device)  # its own, as nodes may share a process
        self.priors = torch.zeros(layers[-1][0], device=flat.device)
        self.steps: list[nn.Module] = []
        for number, shape in enumerate(layers):
            outputs, inputs = shape[0], shape[-1]
            layer: nn.Linear | nn.Conv2d
            if len(shape) == 2:
                layer = nn.Linear(inputs, outputs, device="meta")
            else:
                layer = nn.Conv2d(inputs, outputs, shape[1], padding=shape[1] // 2, device="meta")
            size = layer.weight.numel()
            # Channels last in memory, which is about twice as fast on a CPU.
            layer.weight = nn.Parameter(flat[:size].view(shape).movedim(-1, 1))
            layer.bias = nn.Parameter(flat[size : size + outputs])
            flat = flat[size + outputs :]
            self.add_module(f"layer{number}", layer)
            self.steps.append(layer)

    def _activate(self, values: Tensor) -> Tensor:
        return functional.relu(functional.group_norm(values, _GROUPS) if self.model.normalise else values)

    def _drop(self, values: Tensor) -> Tensor:
        """Whole channels at a time."""
        if not (self.training and self.model.dropout):
            return values
        shape = values.shape[:2] + (1,) * (values.dim() - 2)
        kept = torch.rand(shape, generator=self.generator, device=values.device) >= self.model.dropout
        return values * (kept / (1 - self.model.dropout))


class Head(Network):
    def forward(self, values: Tensor) -> Tensor:
        return self.steps[0](values) + self.priors


class Cnn(Network):
    def forward(self, values: Tensor) -> Tensor:
        *blocks, hidden, last = self.steps
        for block in blocks:
            values = self._activate(functional.max_pool2d(block(values), 2, ceil_mode=True))
        if self.model.pooling == "global":
            values = torch.cat([values.mean((2, 3)), values.amax((2, 3))], 1)
        values = values.flatten(1)
        return last(self._drop(functional.relu(hidden(self._drop(values))))) + self.priors


class Unet(Network):
    def forward(self, values: Tensor) -> Tensor:
        first, *middle, last = self.steps
        levels = len(self.model.widths)
        values, skipped = functional.relu(first(values)), []
        for level, layer in enumerate(middle[:levels]):
            values = self._activate(layer(functional.max_pool2d(values, 2) if level else values))
            skipped.append(values)
        for layer, skip in zip(middle[levels:], skipped[-2::-1], strict=True):
            values = functional.interpolate(values, scale_factor=2.0)
            values = self._activate(layer(torch.cat([values, skip], 1)))
        return last(self._drop(values)) + self.priors[:, None, None]


def loss(logits: Tensor, labels: Tensor, ratio: float, apart: bool = False) -> Tensor:
    """Of a batch. With `apart` it is a sum of each example's own loss, as clipping needs.

    For tiles it is ratio * cross-entropy + (1 - ratio) * Dice loss, over the pixels whose label is not -1.
    """
    if labels.dim() == 1:
        return functional.cross_entropy(logits, labels, reduction="sum" if apart else "mean")
    known = (labels >= 0).nonzero(as_tuple=True)
    logs = functional.log_softmax(logits.movedim(1, -1)[known], 1)
    truth, probabilities = functional.one_hot(labels[known], logs.shape[1]).to(logs.dtype), logs.exp()
    owners, blank = known[0] * apart, logs.new_zeros(len(labels) if apart else 1, logs.shape[1])
    counts, entropy, right, claimed = (
        blank.index_add(0, owners, part)
        for part in (truth, -logs * truth, probabilities * truth, probabilities)
    )
    present = counts > 0
    dice = ((1 - (2 * right + 1) / (claimed + counts + 1)) * present).sum(1) / present.sum(1).clamp(min=1)
    return (ratio * entropy.sum(1) / counts.sum(1).clamp(min=1) + (1 - ratio) * dice).sum()
