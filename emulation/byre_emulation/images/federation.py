"""One campaign of the real engine, strategy, nodes and frames, with no broker between them."""

import hashlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from byre.coordinator.engine import Engine
from byre.coordinator.phases import CONSENSUS, Outcome
from byre.coordinator.planner import planner
from byre.images import wire
from byre.images.node import Node
from byre.images.reading.examples import Examples
from byre.images.shapes import Weights
from byre.images.task import Compiled
from byre.store.store import Store
from byre.system.scratch import scratch_folder
from byre.task import privacy
from byre_node import frames

_NEVER_LOST = ("census", "histogram", "mean", "adopt")  # the papers have no such messages
_RESENDS = 20  # before a deadline


@dataclass
class Campaign:
    outcome: Outcome = field(default_factory=Outcome)
    bytes_up: int = 0  # of all nodes and rounds
    bytes_down: int = 0
    epsilon: float | None = None


@dataclass(frozen=True)
class Link:
    loss: float = 0  # the chance that what goes to a node at one time is lost, and that its reply is
    resends: bool = False  # as Byre does; in the paper, what is lost stays lost
    tamper: Callable[[str, str, bytes], bytes] = lambda node, phase, reply: reply


def federate(
    compiled: Compiled,
    examples: Examples,
    seed: int = 0,
    link: Link | None = None,
    watch: Callable[[Campaign, Weights], None] | None = None,
) -> Campaign:
    """`watch` is given the campaign so far and the model, as each round opens."""
    link, result, rng = link or Link(), Campaign(), np.random.default_rng(seed)
    deadline_s, now, watched = compiled.task.strategy.deadline / 1000, 0.0, 0
    outbox: dict[str, list[bytes]] = {}

    def send(node: str, frame: bytes) -> None:
        outbox.setdefault(node, []).append(frame)

    with scratch_folder("study") as scratch, closing(Store(":memory:")) as store:
        nodes = {}
        for number, (name, own) in enumerate(examples.by_node()):
            entropy = partial(bytes, hashlib.sha256(f"{seed} {name}".encode()).digest())
            nodes[name] = Node(compiled, compiled.permissions(), Path(scratch, str(number)), entropy)
            nodes[name].show(own)
            store.add_node(name, name)
        retry_s = deadline_s / _RESENDS if link.resends else 2 * deadline_s
        engine = Engine(compiled, store, planner(compiled), send, lambda: now, retry_s)
        engine.begin({"nodes": list(nodes), "seed": seed, "insist": True, "train": True})
        while True:
            engine.tick()
            if not (phase := engine.phase):
                break
            if watch and engine.round > watched and phase.label in ("update", "trial", "gradient"):
                watched, model = engine.round, phase.models[CONSENSUS]
                watch(result, wire.from_shipped(model))
            if not outbox:
                now += deadline_s / _RESENDS
            loss = 0 if phase.label in _NEVER_LOST else link.loss
            for name in list(outbox):
                message = outbox.pop(name)
                result.bytes_down += sum(map(len, message))
                arrived = message if rng.random() >= loss else []
                for reply in filter(None, [nodes[name].receive(frames.Frame(frame)) for frame in arrived]):
                    result.bytes_up += len(reply)
                    if rng.random() >= loss:
                        engine.receive(name, link.tamper(name, phase.label, reply))
            for name in nodes.keys() - phase.asks.keys():
                engine.retry(name)  # a lost message does not mean that its node has gone
        assert engine.outcome
        result.outcome = engine.outcome
        if compiled.budget:
            spent = max(node.ledger.most_spent() for node in nodes.values())
            result.epsilon = privacy.epsilon(spent, compiled.task.privacy.delta)
    return result
