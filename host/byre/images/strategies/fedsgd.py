"""FedSGD (McMahan et al. 2017) for a pretrained backbone's head: nodes send gradients, and the server steps.

The head is fitted by least squares to the classes. Each round's noise is added once to a node's whole sum,
where FedAvg's local steps would each blow it up. The noisier the sums, the shorter the descent.
"""

import math

import numpy as np

from byre.coordinator.phases import Steps
from byre.errors import ByreError
from byre.images import shapes, wire
from byre.images.shapes import Weights
from byre.images.strategies import fedavg
from byre.images.task import Compiled
from byre.images.wire import Kind
from byre.task import privacy

# The length of a descent is the sum of its step sizes, each including what momentum later adds to it.
_LENGTH_TIMES_NOISE = 0.125  # the noise is that of the mean of unit vectors, at the whole budget
_LONGEST_STEP = 23
_MOST_MOMENTUM = 0.85
_STEP_FOR_THE_CONSTANT = 5  # noise on its weights tilts every answer alike, so a short descent spares them


class Strategy(fedavg.Strategy):
    releases = (Kind.GRADIENT,)

    @classmethod
    def check(cls, compiled: Compiled) -> None:
        if not compiled.task.backbone:
            raise ByreError(
                f"{compiled.task.name}: strategy 'fedsgd' needs model.kind 'pretrained'; use fedavg."
            )
        super().check(compiled)

    def descend(self, model: Weights, budget: int) -> Steps[Weights]:
        rounds, start, examples = self.settings.rounds, model, sum(self.sizes.values())
        noise = privacy.deviation(math.sqrt(len(self.sizes)), self.compiled.budget or 0) / examples
        step = min(_LONGEST_STEP, _LENGTH_TIMES_NOISE / max(noise, 1e-9) / rounds)
        momentum = _MOST_MOMENTUM * math.sqrt(step / _LONGEST_STEP)
        # The second is the largest rate that is stable for inputs of length one.
        rate = min(step * (1 - momentum), 1.9 * (1 + momentum))
        velocity, classes = np.zeros_like(model), len(self.compiled.task.inputs.classes)
        for _ in range(rounds):
            replies = yield self.phase(Kind.GRADIENT, self.everyone(budget // rounds), model)
            sums = {node: wire.expand(reply.body, len(model) - classes) for node, reply in replies.items()}
            if means := {node: each / self.sizes[node] for node, each in sums.items() if each is not None}:
                slope = self.average(means).reshape(classes, -1)
                slope[:, -1] *= min(1, step / _STEP_FOR_THE_CONSTANT)
                # What all the classes share is only noise. The layer's own biases stay 0.
                slope = np.pad((slope - slope.mean(axis=0)).ravel(), (0, classes))
                velocity = momentum * velocity + rate * shapes.LOGITS / shapes.HEAD_GAIN * slope
                model = (model + velocity).clip(-wire.REACH, wire.REACH).astype(np.float32)
        # Under noise only fresh examples were seen, and they must not undo what the earlier ones taught.
        return (start + self.fresh_share * (model - start)).astype(np.float32)
