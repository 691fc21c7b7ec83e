"""Peer-to-peer training with no coordinator: nodes on a ring, each averaging with its two neighbours.

A node sends the change in its model since its last message, through the task's codec, so that its neighbours
hold a copy that lags by what did not fit (CHOCO-SGD). With the dense codec that is plain gossip averaging.
"""

from dataclasses import dataclass

import numpy as np

from byre.images import scaling, wire
from byre.images.learner import Learner
from byre.images.reading.examples import Examples
from byre.images.scaling import Scaling
from byre.images.strategies.fedavg import order_at
from byre.images.task import Compiled
from byre_node import frames


@dataclass(frozen=True)
class Gossiped:
    learners: dict[str, Learner]  # each node's own model; there is no shared one
    bytes_sent: int


def gossip(compiled: Compiled, examples: Examples, seed: int = 0) -> Gossiped:
    """With no noise. The peers are taken to agree beforehand on the first weights and the bands' scale."""
    task, rng, own = compiled.task, np.random.default_rng(seed), dict(examples.by_node())
    learners = {name: Learner(compiled) for name in own}
    if task.scenes:
        agreed = Scaling.locate(scaling.histogram(examples.inputs), 0)
        for learner in learners.values():
            learner.scaling = agreed
    mixing = ring(np.array([len(part) for part in own.values()]))
    neighbours = min(2, len(own) - 1)
    copies, bytes_sent = np.zeros((len(own), compiled.weights), np.float32), 0
    for round_ in range(task.strategy.rounds):
        order = order_at(compiled, round_ / task.strategy.rounds)
        for at, (name, learner) in enumerate(learners.items()):
            learner.train(own[name].inputs, own[name].labels, order, rng)
            room = task.strategy.uplink_bytes - frames.OVERHEAD
            body = wire.pack_change(compiled, learner.offsets - copies[at], room)[0]
            frame = frames.encode(frames.DELTA, compiled.id, body, round_ << 8)
            bytes_sent += neighbours * len(frame)
            copies[at] += wire.unpack_change(compiled, bytes(frames.Frame(frame).body))
        for learner, pull in zip(learners.values(), mixing @ copies - copies, strict=True):
            learner.offsets = learner.offsets + pull.astype(np.float32)
    return Gossiped(learners, bytes_sent)


def ring(sizes: np.ndarray) -> np.ndarray:
    """Metropolis weights, under which the nodes drift to their average by size."""
    count = len(sizes)
    mixing = np.zeros((count, count))
    for at in range(count):
        others = {(at - 1) % count, (at + 1) % count} - {at}
        for other in others:
            mixing[at, other] = min(1, sizes[other] / sizes[at]) / (len(others) + 1)
    return mixing + np.diag(1 - mixing.sum(axis=1))
