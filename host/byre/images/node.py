"""A gateway's side of a round: compute, add noise, sparsify, pay, and only then reply. No network here."""

import struct
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from byre.images import scaling, wire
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
from byre_node.privacy.ledger import MAX_BLOCKS, Ledger
from byre_node.storage import Storage
from byre_node.windowed.model import DRAFT, LIVE, Model

_MOST_SCORED = 500  # examples behind a score with no noise
_END_OF_TIME = 1 << 30  # minutes


class Node:
    """`settings` are set at enrolment, and no message changes them."""

    def __init__(
        self, compiled: Compiled, settings: dict[str, Any], folder: Path, entropy: Callable[[], bytes]
    ) -> None:
        self.compiled, self._entropy = compiled, entropy
        self._permitted = set(settings["releases"].split())
        storage = Storage(str(folder))
        form: Any = SimpleNamespace(**compiled.form, max_blocks=MAX_BLOCKS, baseline_cost=0)
        self.model = Model(storage, form, bytearray(compiled.parameters))
        self.ledger = Ledger(storage, form, settings["budget"])
        self._history = History(storage, self.ledger)
        self._learner = Learner(compiled)
        self._scratch = zeros("H", 0 if compiled.dense else compiled.parameters)
        self.examples: Examples | None = None
        self._selected: Examples | None = None
        # These are functions of what was paid for, and a restart may lose them.
        self._unsent: Weights | float = 0
        self._searcher: fedlo.Searcher | None = None

    def show(self, examples: Examples | None) -> None:
        """The labelled examples that the farm now has."""
        self.examples, self._selected = examples, None
        self._history.show(examples.inputs if examples else np.zeros(0))

    def receive(self, frame: frames.Frame) -> bytes | None:
        """The reply, if the frame has one."""
        ledger, model = self.ledger, self.model
        if frame.kind not in (frames.ASK, frames.ADOPT):
            is_model = frame.kind in (frames.CHUNK, frames.SCALING) or (
                frame.kind == frames.DELTA and self._scratch
            )
            if is_model and frame.task == self.compiled.id:
                model.receive(frame, self._scratch)
            return None
        if frame.task != self.compiled.id:
            return self._refuse(frame, frames.OTHER_TASK)
        if frame.kind == frames.ASK and frame.step <= ledger.step:
            return ledger.reply_to(frame.checksum) or self._refuse(frame, frames.OLD_ROUND)
        if frame.model != model.draft_version:
            return self.whereabouts(frame)
        if frame.kind == frames.ADOPT:
            model.adopt()
            return self._frame(frames.REPLY, frame, b"")
        try:
            return self._release(frame)
        except (ValueError, struct.error):
            return self._refuse(frame, frames.MALFORMED)

    def whereabouts(self, request: frames.Frame) -> bytes:
        return self._frame(frames.BEHIND, request, self.model.whereabouts())

    def live_learner(self) -> Learner:
        """Holding the model that scores, until the node next trains."""
        self.model.use(LIVE)
        self._learner.hold(self.model.parameters, bytes(self.model.scaling))
        return self._learner

    def _release(self, request: frames.Frame) -> bytes:
        ledger = self.ledger
        number, selection, need, cost, seen, limit_bytes = struct.unpack_from(frames.ASK_FORMAT, request.body)
        kind, room = Kind(number), limit_bytes - frames.OVERHEAD
        if room < 2 * sparse.MIN_BYTES:
            raise ValueError("bad size")
        if not self._permitted >= wire.NEEDS[kind]:
            return self._refuse(request, frames.NOT_PERMITTED)
        if seen > ledger.step:
            self._history.seal()
            ledger.write_off(seen)
        if selection != ledger.selection:
            self._history.seal()
            ledger.select(selection, need, _END_OF_TIME)
            self._selected, self._unsent, self._searcher = None, 0, None
        if self.examples and self._selected is None:
            chosen = self._history.selected()
            self._selected = self.examples if len(chosen) == len(self.examples) else self.examples[chosen]
        if not self._selected or (kind == Kind.UPLOAD and not self._searcher):
            return self._refuse(request, frames.NO_DATA)
        if ledger.budget is None:
            cost = 0
        elif cost < 1 + (kind == Kind.TRIAL) or not ledger.affords(cost):
            return self._refuse(request, frames.OVER_BUDGET)

        noise = Noise(self._entropy(), struct.pack("<II", request.step, request.checksum))
        arguments = bytes(request.body[frames.ASK_BYTES :])
        body = self._compute(kind, arguments, self._selected, noise, cost, room)
        reply = self._frame(frames.REPLY, request, body)
        ledger.charge(cost, request.step, request.checksum, reply)
        return reply

    def _compute(
        self, kind: Kind, arguments: bytes, examples: Examples, noise: Noise, cost: int, room: int
    ) -> bytes:
        if kind == Kind.CENSUS:
            return noise.add(examples.census(), np.sqrt(2), cost).astype("<f4").tobytes()
        if kind == Kind.HISTOGRAM:
            sensitivity = np.sqrt(2 * examples.inputs.shape[-1])
            counts = noise.add(scaling.histogram(examples.inputs), sensitivity, cost)
            return wire.compress(counts.astype(np.float32), room)[0]

        self.model.use(DRAFT)
        learner = self._learner
        shared = learner.hold(self.model.parameters, bytes(self.model.scaling))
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

    def _refuse(self, request: frames.Frame, reason: int) -> bytes:
        return self._frame(frames.REFUSED, request, struct.pack("<BI", reason, self.ledger.step))

    def _frame(self, kind: int, request: frames.Frame, body: bytes) -> bytes:
        return bytes(frames.encode(kind, self.compiled.id, body, request.step, self.model.draft_version))
