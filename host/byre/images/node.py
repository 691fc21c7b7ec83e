"""A gateway's side of a round: compute, add noise and sparsify. The gate does the rest. No network here."""

import asyncio
import logging
import struct
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from byre.errors import ByreError
from byre.images import own, scaling, wire
from byre.images.history import History
from byre.images.learner import Learner
from byre.images.noise import Noise
from byre.images.reading.examples import Examples
from byre.images.shapes import Weights
from byre.images.strategies import fedlo
from byre.images.task import Compiled
from byre.images.wire import Kind, Order
from byre_node import frames, sparse
from byre_node.compat import zeros
from byre_node.privacy.gate import Gate, Refusal
from byre_node.privacy.ledger import MAX_BLOCKS, Ledger
from byre_node.storage import Storage
from byre_node.windowed.model import DRAFT, LIVE, READY, Model

_log = logging.getLogger(__name__)

_GRADIENT_STEPS = 100  # what rounding leaves out goes with the next round's
_MOST_SCORED = 500  # examples behind a score with no noise


class HeldModel(Model):
    def _note_live(self) -> None:
        super()._note_live()
        self.ready = bool(self.scaling[READY])  # the whole word, where a board's has only a bit


class Node:
    """`settings` are set at enrolment, and no message changes them."""

    def __init__(
        self, compiled: Compiled, settings: dict[str, Any], folder: Path, entropy: Callable[[], bytes]
    ) -> None:
        self.compiled, self.entropy = compiled, entropy
        self.permitted: str = settings["releases"]
        storage = Storage(str(folder))
        task: Any = SimpleNamespace(**compiled.form, max_blocks=MAX_BLOCKS, baseline_cost=0)
        self.task = task
        self.model = HeldModel(storage, task, bytearray(compiled.parameters))
        self.ledger = Ledger(storage, task, settings["budget"])
        self.history = History(storage, self.ledger)
        self.learner = Learner(compiled)
        self.trainer = Trainer(self)
        self._scratch = zeros("H", 0 if compiled.dense else compiled.parameters)
        self.examples: Examples | None = None
        self._scorer: tuple[int, own.Corrected] | None = None  # with the version that it was made from

    def show(self, examples: Examples | None, old: NDArray[np.bool_] | None = None) -> None:
        """The labelled examples that the farm now has. An earlier gateway may have spent the `old` ones."""
        self.history.show(examples.inputs if examples else np.zeros(0), old)
        self.examples = replace(examples, inputs=self.learner.encoded(examples.inputs)) if examples else None
        self.trainer.selected = self._scorer = None

    def receive(self, frame: frames.Frame) -> bytes | None:
        """The reply, if the frame has one."""
        if frame.kind in (frames.ASK, frames.ADOPT):
            return bytes(asyncio.run(self.trainer.answer(frame)))
        is_model = frame.kind in (frames.CHUNK, frames.SCALING) or (
            frame.kind == frames.DELTA and self._scratch
        )
        if is_model and frame.task == self.compiled.id:
            self.model.receive(frame, self._scratch)
        return None

    def whereabouts(self, request: frames.Frame) -> bytes:
        return bytes(self.trainer.frame(frames.BEHIND, request, self.model.whereabouts()))

    def scorer(self) -> own.Corrected:
        """The live model, corrected by the farm's examples. It is made anew when either changes."""
        if not self._scorer or self._scorer[0] != self.model.live_version:
            self.model.use(LIVE)
            learner = Learner(self.compiled)
            learner.hold(self.model.parameters, bytes(self.model.scaling))
            self._scorer = self.model.live_version, own.correct(learner, self.examples)
        return self._scorer[1]


class Trainer(Gate):
    node: Node

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.compiled, self._learner = node.compiled, node.learner
        self.forget_selection()

    def forget_selection(self) -> None:
        self.selected: Examples | None = None
        # These are functions of what was paid for, and a restart may lose them.
        self._unsent: Weights | float = 0
        self._searcher: fedlo.Searcher | None = None

    def has_data(self) -> bool:
        examples = self.node.examples
        if examples and self.selected is None:
            chosen = self.node.history.selected()
            self.selected = examples if len(chosen) == len(examples) else examples[chosen]
        return bool(self.selected)

    def prepare(self, kind: int, arguments: bytes, cost: int, limit_bytes: int) -> int:
        self._kind, self._room, self._arguments = Kind(kind), limit_bytes - frames.OVERHEAD, arguments
        self._cost = 0 if self.ledger.budget is None else cost
        if self._room < 2 * sparse.MIN_BYTES:
            raise ValueError("bad size")
        self.permit(*wire.NEEDS[self._kind])
        if kind in (Kind.UPDATE, Kind.TRIAL):
            try:
                Order.unpack(arguments)
            except struct.error as error:
                raise ValueError("bad order") from error
        if kind == Kind.HISTOGRAM and not self.compiled.task.scenes:
            raise ValueError("only scenes have bands")
        if kind in (Kind.MEAN, Kind.GRADIENT) and not self._learner.backbone:
            raise ValueError("only a head has features")
        if kind not in (Kind.CENSUS, Kind.HISTOGRAM, Kind.MEAN):
            self.node.model.use(DRAFT)
            try:
                self._learner.rescale(bytes(self.node.model.scaling))
            except ByreError as error:
                _log.warning("%s", error)
                raise Refusal(frames.OTHER_TASK) from error
        if kind == Kind.UPLOAD and not self._searcher:
            raise Refusal(frames.NO_DATA)
        if kind == Kind.TRIAL and self._cost == 1:  # its score would take all of it
            raise Refusal(frames.OVER_BUDGET)
        return 1

    async def compute(self, request: frames.Frame, occasion: bytes) -> bytearray:
        assert self.selected
        noise = Noise(self.node.entropy(), occasion)
        try:
            body = self._compute(self._kind, self._arguments, self.selected, noise, self._cost, self._room)
        except Exception as error:
            _log.warning("Training failed: %s", error)  # the gate tells the coordinator nothing of why
            raise
        return self.frame(frames.REPLY, request, body)

    def _compute(
        self, kind: Kind, arguments: bytes, examples: Examples, noise: Noise, cost: int, room: int
    ) -> bytes:
        if kind == Kind.CENSUS:
            return noise.add(examples.census(), np.sqrt(2), cost).astype("<f4").tobytes()
        if kind == Kind.HISTOGRAM:
            sensitivity = np.sqrt(2 * examples.inputs.shape[-1])
            counts = noise.add(scaling.histogram(examples.inputs), sensitivity, cost)
            return wire.compress(counts.astype(np.float32), room)[0]

        model, learner = self.node.model, self._learner
        if kind == Kind.MEAN:
            assert learner.backbone
            # Changing one example can at worst reverse its unit vector, and never changes the count.
            sums = noise.add(np.r_[examples.inputs.sum(axis=0, dtype=np.float64), len(examples)], 2, cost)
            return struct.pack("<I", learner.backbone.fingerprint) + sums.astype("<f4").tobytes()
        model.use(DRAFT)
        shared = learner.hold(model.parameters, bytes(model.scaling))
        if kind == Kind.GRADIENT:
            total = learner.head_gradient(examples.inputs, examples.labels, noise, cost) + self._unsent
            code, self._unsent = wire.compress(total, room, steps=_GRADIENT_STEPS)
            return code
        if kind == Kind.SCORE:
            return wire.pack_number(self._score(examples, noise, cost))
        if kind == Kind.UPLOAD:
            assert self._searcher
            return wire.pack_change(self.compiled, self._searcher.position - shared, room)[0]
        order = Order.unpack(arguments)
        if kind == Kind.UPDATE:
            error = wire.pack_number(self._train(examples, order, noise, cost))
            change = learner.offsets - shared + self._unsent
            code, self._unsent = wire.pack_change(self.compiled, change, room - len(error))
            return error + code

        searcher = self._searcher = self._searcher or fedlo.Searcher(shared, self.compiled)
        learner.offsets = searcher.leap(order, shared, noise.generator())
        score_cost = cost and max(1, cost // wire.SCORE_SHARE)
        self._train(examples, order, noise, cost - score_cost)
        score = np.float32(self._score(examples, noise, score_cost))
        searcher.arrive(learner.offsets, float(score))
        return wire.pack_number(float(score))

    def _train(self, examples: Examples, order: Order, noise: Noise, cost: int) -> float:
        """Returns the share of errors, which is not released under noise."""
        if self.ledger.budget is None:
            return self._learner.train(examples.inputs, examples.labels, order, noise.generator())
        self._learner.train_privately(examples.inputs, examples.labels, order, noise, cost)
        return np.nan

    def _score(self, examples: Examples, noise: Noise, cost: int) -> float:
        """The mean probability of the truth, times the number of examples."""
        some = examples if cost else examples[:: -(-len(examples) // _MOST_SCORED)]
        merit = self._learner.merit(some.inputs, some.labels) * len(examples) / len(some)
        return float(noise.add(merit, 1, cost))
