"""A gateway's noise fits what one example can do, and its ledger refunds nothing."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from byre.images import wire
from byre.images.noise import Noise
from byre.images.scaling import Scaling
from byre.images.wire import Kind, Order
from byre_emulation.images import synthetic
from byre_node import frames
from support.pictures import cnn, unet

ORDER = Order(0, 0.01, 1, 1).pack()


@pytest.mark.parametrize("make", [cnn, unet])
def test_one_changed_example_moves_the_sum_by_at_most_twice_the_clip(extra, make):
    from byre.images.learner import Learner

    compiled = make("privacy.clip=0.01", "model.dropout=0")
    examples, learner = synthetic.examples(compiled.task, 18), Learner(compiled)
    if compiled.task.scenes:
        learner.scaling = Scaling(np.full(9, 10.5), np.full(9, 0.4))
    before = learner.clipped_sum(examples.inputs, examples.labels, np.random.default_rng(0))
    moves = []
    for at in range(len(examples)):
        inputs, labels = examples.inputs.copy(), examples.labels.copy()
        labels[at] = (labels[at] + 1) % 3
        inputs[at, 0] = 255
        moves.append(np.linalg.norm(learner.clipped_sum(inputs, labels, np.random.default_rng(0)) - before))
    assert 0.01 < max(moves) <= 0.02 * 1.001


def test_each_private_step_is_noised_for_that_change(extra, monkeypatch):
    from byre.images.learner import Learner

    compiled, seen = cnn("privacy.clip=0.5"), []
    examples, learner = synthetic.examples(compiled.task, 30), Learner(compiled)
    monkeypatch.setattr(
        learner, "clipped_sum", lambda inputs, *_: seen.append(len(inputs)) or np.zeros(compiled.weights)
    )
    learner.train_privately(
        examples.inputs, examples.labels, Order(0, 0.01, 9, 3), Noise(bytes(32), b""), 40_000
    )
    noise = np.concatenate([each.grad.numpy().ravel() for each in learner.network.parameters()])
    assert len(seen) == 3 and sum(seen) == 30
    assert stats.kstest(noise, "norm", (0, 2 * 0.5 / 0.2)).pvalue > 0.01


class Gateway:
    """Making another on the same folder is a restart."""

    def __init__(self, folder, examples, *settings):
        from byre.images.node import Node

        self.compiled = compiled = cnn(*settings)
        self.node = Node(compiled, compiled.permissions(), folder, lambda: np.random.bytes(32))
        self.node.show(examples)

    def ask(self, round_, share, kind=Kind.UPDATE, seen=0):
        cost = int(share * self.compiled.budget)
        body = struct.pack(frames.ASK_FORMAT, kind, round_, cost, cost, seen, 400) + ORDER
        request = frames.encode(
            frames.ASK, self.compiled.id, body, round_ << 8, self.node.model.draft_version
        )
        reply = frames.Frame(self.node.receive(frames.Frame(request)))
        return bytes(reply.body) if reply.kind == frames.REPLY else reply.body[0]


@pytest.fixture
def examples(extra):
    return synthetic.examples(cnn().task, 60)


def test_a_retry_gets_the_same_bytes_and_nothing_passes_the_budget(examples, tmp_path):
    first = Gateway(tmp_path, examples).ask(1, 0.6)
    again = Gateway(tmp_path, examples)
    assert again.ask(1, 0.6) == first and wire.unpack_number(first) is None  # no count of errors
    assert again.ask(2, 0.6) == frames.NO_DATA
    assert again.ask(3, 0) == frames.OVER_BUDGET
    assert Gateway(tmp_path, examples, "privacy.releases=['census']").ask(4, 0.1) == frames.NOT_PERMITTED


def test_only_new_pictures_have_a_new_budget(examples, tmp_path):
    Gateway(tmp_path, examples[:30]).ask(1, 0.6)
    relabelled_and_copied = replace(examples, labels=examples.labels * 0)[np.tile(np.arange(60), 2)]
    census = Gateway(tmp_path, relabelled_and_copied).ask(2, 1, Kind.CENSUS)
    assert wire.unpack_floats(census, 3)[0] == pytest.approx(30, abs=6)


@pytest.mark.parametrize("lost", ["ledger", "examples-1", "both"])
def test_losing_the_record_refunds_nothing(examples, tmp_path, lost):
    Gateway(tmp_path, examples[:30]).ask(1, 0.6)
    for name in ("ledger", "examples-1") if lost == "both" else (lost,):
        (tmp_path / name).unlink()
    gateway = Gateway(tmp_path, examples[:30])
    assert gateway.ask(2, 0.6, seen=256 * (lost == "both")) == frames.NO_DATA
    gateway.node.show(examples)
    assert isinstance(gateway.ask(3, 0.6), bytes)
