"""Each example's gradient, clipped and summed by Opacus.

The noise is Byre's own, since PyTorch's generators are not cryptographic, and so is the accounting, which is
the boards' ledger.
"""

import warnings
from typing import Any

import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer

from byre.images.shapes import Weights

# Opacus hooks the first layer too, whose input rightly has no gradient.
warnings.filterwarnings("ignore", "Full backward hook is firing")


class Clipper:
    """Make it before the forward pass."""

    def __init__(self, network: torch.nn.Module, clip: float) -> None:
        self._hooks = GradSampleModule(network, loss_reduction="sum")
        self._parameters: list[Any] = list(network.parameters())
        self._opacus = DPOptimizer(
            torch.optim.SGD(self._parameters),
            noise_multiplier=0,
            max_grad_norm=clip,
            expected_batch_size=None,
            loss_reduction="sum",
        )

    def sum(self, loss: Any) -> Weights:
        """`loss` is the sum of the examples' own. The result is in the order of the flat weights."""
        self._opacus.zero_grad(set_to_none=True)
        loss.backward()
        self._opacus.clip_and_accumulate()
        parts = [parameter.summed_grad for parameter in self._parameters]
        return (
            torch.cat([(part.movedim(1, -1) if part.dim() > 1 else part).flatten() for part in parts])
            .cpu()
            .numpy()
        )
