"""The strategies, through the real engine and nodes."""

import struct
from types import SimpleNamespace

import numpy as np
import pytest

from byre.images import wire
from byre.images.strategies import fedlo
from byre_emulation.images import synthetic
from byre_node import frames
from support.pictures import OFF, cnn, unet

DENSE = "strategy.codec=dense"


@pytest.fixture(scope="module")
def train(extra):
    from byre.images.scoring import evaluate
    from byre_emulation.images.federation import Link, federate

    def run(compiled, count=160, clients=4, **link):
        examples, test = synthetic.examples(compiled.task, count).split()
        campaign = federate(compiled, examples.dealt([1] * clients), link=Link(**link))
        return campaign, evaluate(compiled, campaign.outcome, test)["accuracy"]

    return run


@pytest.mark.parametrize(
    "settings",
    [[], [DENSE], ["strategy.fraction=0.5"], ["strategy.top_k=200"], ["strategy.name=fedlo"]]
    + [[f"strategy.name={name}", DENSE] for name in ("fedlo", "fedpso", "fedgwo", "fedsca")],
    ids=" ".join,
)
def test_each_strategy_learns(train, settings):
    assert train(cnn(OFF, "training.epochs=6", "training.learning_rate=0.005", *settings))[1] > 0.8


def test_bytes_are_what_each_method_should_send(train):
    model_bytes, rounds = 4 * cnn().weights, 6
    sent = {name: train(cnn(OFF, DENSE, f"strategy.name={name}"))[0].bytes_up for name in ("fedavg", "fedlo")}
    assert sent["fedavg"] == pytest.approx(4 * rounds * model_bytes, rel=0.05)
    assert sent["fedlo"] == pytest.approx(rounds * model_bytes, rel=0.1)
    assert train(cnn(OFF))[0].bytes_up < 4 * (rounds * 400 + 100)


def test_with_resends_loss_costs_bytes_and_changes_nothing_else(train):
    compiled = cnn(OFF, "strategy.deadline=1d")
    (sound, _), (lossy, _) = train(compiled), train(compiled, loss=0.2, resends=True)
    assert lossy.outcome.models == sound.outcome.models and lossy.bytes_up > sound.bytes_up
    assert train(compiled, loss=0.2)[0].outcome.models != sound.outcome.models


def liar(junk):
    def tamper(node, phase, reply):
        frame = frames.Frame(reply)
        if node != "client-01" or frame.kind != frames.REPLY or phase not in ("trial", "upload", "update"):
            return reply
        body = {"trial": struct.pack("<f", 1e9), "upload": junk, "update": bytes(4) + junk}[phase]
        return bytes(frames.encode(frame.kind, frame.task, body, frame.step, frame.model))

    return tamper


def test_a_lying_node_takes_the_model_only_if_nobody_checks(train):
    junk = np.random.default_rng(0).normal(0, 1, cnn().weights).astype("<f4").tobytes()
    settings = OFF, DENSE, "strategy.name=fedlo", "strategy.rounds=12"
    assert train(cnn(*settings), tamper=liar(junk))[1] > 0.8
    assert train(cnn(*settings, "strategy.verify=false"), tamper=liar(junk))[1] < 0.6


@pytest.mark.parametrize("junk", [b"", b"\xff" * 4 * cnn().weights], ids=["short", "NaN"])
def test_a_change_that_makes_no_sense_is_left_out(train, junk):
    assert train(cnn(OFF, DENSE, "strategy.rounds=10"), tamper=liar(junk))[1] > 0.8


@pytest.mark.parametrize("settings", [[], ["strategy.name=fedlo"]], ids=" ".join)
def test_it_learns_under_noise_within_the_budget(train, settings):
    campaign, accuracy = train(cnn("privacy.steps=4", "privacy.learning_rate=0.02", *settings), 2000, 2)
    assert 7.5 < campaign.epsilon <= 8 and accuracy > 0.6


def test_the_unet_learns_with_a_coordinator_and_without(train):
    from byre_emulation.images.gossip import gossip

    compiled = unet(OFF, "scenes.crops={a=1,b=2,c=3}")
    assert train(compiled, 300)[1] > 0.8
    examples, test = synthetic.examples(compiled.task, 300).split()
    for learner in gossip(compiled, examples.dealt([1, 2, 3, 4])).learners.values():
        assert np.mean((learner.predict(test.inputs).argmax(-1) == test.labels)[test.labels >= 0]) > 0.8


def test_gossip_drifts_to_the_average_by_size(extra):
    from byre_emulation.images.gossip import ring

    sizes = np.array([1, 5, 2, 8, 4])
    assert np.linalg.matrix_power(ring(sizes), 300) == pytest.approx(np.tile(sizes / 20, (5, 1)))


def test_the_loss_is_the_papers_over_labelled_pixels_alone(extra):
    import torch

    from byre.images.layers import loss as pixel_loss

    logits = torch.tensor([[[[2.0, 0.0, 9.0]], [[0.0, 1.0, -9.0]]]], requires_grad=True)
    loss = pixel_loss(logits, torch.tensor([[[0, 1, -1]]]), 0.3)
    first, second = 1 / (1 + np.exp(-2)), 1 / (1 + np.exp(-1))
    dice = 1 - np.mean(
        [(2 * first + 1) / (first + 1 - second + 2), (2 * second + 1) / (second + 1 - first + 2)]
    )
    assert loss.item() == pytest.approx(0.3 * -np.log(first * second) / 2 + 0.7 * dice)
    loss.backward()
    assert not logits.grad[..., 2].any()


@pytest.mark.parametrize(("progress", "share"), [(0, 0.5), (1, 0.1)])
def test_a_falling_share_of_weights_leaps_by_the_nodes_own_best(progress, share):
    start = np.zeros(20000)
    node = SimpleNamespace(best=start + 0.25, leaders=[start])
    landing = fedlo.Strategy.leap(node, start, progress, np.random.default_rng(0))
    assert np.mean(landing != 0) == pytest.approx(share, abs=0.02)
    assert 0.24 < landing.max() <= 0.25 and -0.25 <= landing.min() < -0.24


def test_an_order_names_only_a_strategy_that_leaps():
    searcher = fedlo.Searcher(np.zeros(4, np.float32), cnn())
    for rule in ("fedavg", "os", "", "..node"):
        with pytest.raises(ValueError):
            searcher.leap(wire.Order(0, 0.1, 1, 1, rule), searcher.position, np.random.default_rng(0))
