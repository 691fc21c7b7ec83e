"""Fits with real nodes and the real engine, on synthetic spectra."""

import asyncio
import struct
from dataclasses import replace

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import r2_score

from byre.coordinator.phases import NEWCOMER
from byre.spectra.rows import Network
from byre.spectra.table import prepared
from byre.task import privacy
from byre_emulation.spectra.synthetic import synthetic_spectra
from byre_node import frames
from byre_node.privacy.noise import Noise
from byre_node.spectra import learning, network, sums, trainer
from support.spectra_rig import Rig, boot, feed, small

NNPLS = ("model.kind=nnpls", "privacy.masking=false")


def start(folder, *overrides, count=90, change=lambda spectra: None, flashed=None):
    compiled = small(*overrides)
    spectra = synthetic_spectra(compiled, count, 3)
    change(spectra)
    return Rig(compiled, folder, spectra, flashed), spectra, synthetic_spectra(compiled, 60, seed=1)


def untidy(spectra):
    spectra.raw[:, 4] = spectra.raw[0, 4]
    spectra.labels[::7, 1] = np.nan


@pytest.mark.parametrize(
    ("overrides", "change"),
    [
        (("privacy.masking=false",), untidy),
        (("spectrum.scale=true", "model.components=4"), lambda _: None),
        (("spectrum.to_absorbance=true", "spectrum.drop=[[1045, 1075]]"), lambda _: None),
    ],
)
def test_exact_pls_is_scikit_learns(tmp_path, overrides, change):
    rig, spectra, test = start(tmp_path, *overrides, change=change)
    targets = rig.train().memory["targets"].values()
    inputs, unseen = (prepared(rig.compiled, each.raw) for each in (spectra, test))
    for labels, ours, target in zip(spectra.labels.T, rig.predict(test)[0].T, targets, strict=True):
        known = ~np.isnan(labels)
        theirs = PLSRegression(target["components"], scale=rig.compiled.task.spectrum.scale)
        assert np.abs(ours - theirs.fit(inputs[known], labels[known]).predict(unseen)).max() < 0.003


def test_cross_validation_is_by_cow_and_picks_the_least_error(tmp_path):
    rig, spectra, _ = start(tmp_path)
    fat = rig.train().memory["targets"]["fat"]
    folds = np.concatenate([own.subjects.factorize()[0] % 3 for _, own in spectra.by_node()])
    x, y, errors = spectra.raw.astype(float), spectra.labels[:, 0], []
    for fold in range(3):
        fit = PLSRegression(3, scale=False).fit(x[folds != fold], y[folds != fold])
        errors += list(fit.predict(x[folds == fold]) - y[folds == fold])
    assert fat["rmsecv"][2] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.01)
    assert fat["components"] == np.argmin(fat["rmsecv"]) + 1


def test_pca_keeps_the_fewest_components_within_the_error(tmp_path):
    rig, spectra, test = start(tmp_path, "spectrum.pca_error=0.0025")
    singular = np.linalg.svd(spectra.raw - spectra.raw.mean(axis=0), compute_uv=False)
    left = np.sqrt(np.cumsum(singular[::-1] ** 2)[::-1] / spectra.raw.size)
    assert 1 < rig.train().memory["pcs"] == np.sum(left > 0.0025) < 8
    assert r2_score(test.labels, rig.predict(test)[0]) > 0.7


def test_an_unusual_spectrum_is_flagged(tmp_path):
    rig, _, test = start(tmp_path, count=300)
    rig.train()
    assert rig.predict(test)[1].mean() < 0.05
    test.raw[:, 9] += 0.1
    assert rig.predict(test)[1].all()


def test_a_label_that_never_varies_is_predicted(tmp_path):
    rig, _, test = start(tmp_path, change=lambda spectra: spectra.labels[:, 0].fill(4))
    rig.train()
    assert np.abs(rig.predict(test)[0][:, 0] - 4).max() < 0.001


def test_masks_hide_each_node_and_change_no_total(tmp_path):
    masked, clear = start(tmp_path / "a")[0], start(tmp_path / "b", "privacy.masking=false")[0]
    assert masked.train().vector(NEWCOMER) == clear.train().vector(NEWCOMER)
    words = np.concatenate(
        [np.frombuffer(body, "<u4") for label, _, body in masked.replies if label not in ("join", "members")]
    )
    assert np.abs(np.mean(words[:, None] >> np.arange(30) & 1, axis=0) - 0.5).max() < 0.02
    assert len(np.unique(words.view("<u8"))) == len(words) // 2  # no mask is used twice


def test_a_member_that_drops_out_is_waited_for_through_restarts(tmp_path):
    rig, steady = start(tmp_path / "a")[0], start(tmp_path / "b")[0]
    rig.begin()
    rig.run(until=lambda phase: phase.label == "component")
    rig.away, step = {"farm-2"}, rig.engine.step
    rig.run(seconds=500)
    assert rig.engine.step == step and "farm-2" in rig.engine.waiting_for
    rig.away, rig.nodes["farm-2"] = set(), boot(rig.compiled, tmp_path / "a" / "farm-2")
    rig.restart()
    assert rig.run().vector(NEWCOMER) == steady.train().vector(NEWCOMER)


def test_no_fit_differs_from_the_last_by_fewer_than_three_nodes(tmp_path):
    rig, _, more = start(tmp_path)
    first = rig.train().vector(NEWCOMER)
    feed(rig.compiled, rig.nodes["farm-1"], more[:20])
    rig.replies.clear()
    assert "from 3 nodes" in rig.train().waiting and rig.engine.outcome.vector(NEWCOMER) == first
    assert {label for label, _, _ in rig.replies} == {"join", "members"}
    for name in ("farm-2", "farm-3"):
        feed(rig.compiled, rig.nodes[name], more[20:40])
    assert rig.train().vector(NEWCOMER) != first


def test_two_nodes_are_too_few_to_mask(tmp_path):
    rig = start(tmp_path)[0]
    rig.away = {"farm-3"}
    assert "3 or more nodes" in rig.train().waiting


@pytest.mark.parametrize("flashed", [(), ("privacy.masking=false", "privacy.epsilon=8")])
def test_no_coordinator_loosens_what_was_flashed(tmp_path, flashed):
    rig = start(tmp_path, "privacy.masking=false", flashed=small(*flashed))[0]
    assert "no usable answer" in rig.train().waiting
    assert {label for label, _, _ in rig.replies} == {"join"}


def test_a_node_takes_two_or_more_neighbours(tmp_path):
    rig = start(tmp_path)[0]

    def ask(name, step, kind, arguments=b""):
        body = struct.pack(frames.ASK_FORMAT, kind, 1, 0, 1, 0, 400) + arguments
        request = frames.Frame(frames.encode(frames.ASK, rig.compiled.id, body, step))
        return frames.Frame(asyncio.run(rig.nodes[name].trainer.answer(request)))

    own, second, third = (bytes(ask(name, 1, trainer.JOIN).body[:32]) for name in rig.nodes)
    for keys in (b"", second, second * 2, own + second, second + bytes(32)):
        assert ask("farm-1", 2, trainer.MEMBERS, keys).kind == frames.REFUSED
    assert ask("farm-1", 3, trainer.MEMBERS, second + third).kind == frames.REPLY


@pytest.mark.parametrize("kind", ["pls", "nnpls"])
def test_noise_is_paid_for_once_and_still_learns(tmp_path, kind):
    rig, _, test = start(tmp_path, "privacy.epsilon=30", "privacy.bands=5", f"model.kind={kind}", count=450)
    assert rig.train().waiting is None
    for node in rig.nodes.values():
        assert 29.9 < privacy.epsilon(node.ledger.most_spent(), 1e-5) <= 30
    assert r2_score(test.labels, rig.predict(test)[0]) > 0.4
    assert "nodes that each have" in rig.train().waiting  # their budgets are spent


@pytest.mark.parametrize("extreme", [0.0, 2.0])
def test_one_changed_sample_moves_each_noisy_sum_within_its_sensitivity(tmp_path, extreme):
    def change(spectra):
        spectra.raw[0], spectra.labels[0] = extreme, 4 * extreme

    grams, gradients, clip = [], [], 2048
    weights = np.random.default_rng(0).normal(0, 4096, 3 * 10 + 1)
    (tmp_path / "network").write_bytes(Network(8, weights, 0, 1).pack())
    rig, spectra, _ = start(tmp_path, *NNPLS, "model.components=3")
    rig.begin()
    rig.run(until=lambda phase: phase.label == "gram")
    own = next(spectra.by_node())[1]
    changed = replace(own, raw=own.raw.copy(), labels=own.labels.copy())
    change(changed)
    for name, samples in (("x", own), ("y", changed)):
        node = boot(rig.compiled, tmp_path / name)
        feed(rig.compiled, node, samples)
        node.trainer.select(1, 0)
        (tmp_path / name / "draft").write_bytes((tmp_path / "farm-1" / "draft").read_bytes())
        totals = sums.Sums(node, False)
        asyncio.run(totals.project(10, bytes(32)))
        grams.append([totals.get(i) for i in range(asyncio.run(totals.gram(8, 8, 2, 255, 3000)))])
        with (tmp_path / "network").open("rb") as file, pytest.MonkeyPatch.context() as patch:
            patch.setattr(learning, "adam", lambda _, __, gradient, *rest: gradients.append(list(gradient)))
            learner = learning.Learner(totals, network.Network(file), 8)
            asyncio.run(learner.descend(1, 0, clip, 0, Noise(b"", b""), 0))
    assert 0 < np.linalg.norm(np.subtract(*grams)) <= np.sqrt(2) * sums.CLIPPED**2
    assert 0 < np.linalg.norm(np.subtract(*gradients)) <= learning.sensitivity(clip, len(weights))


@pytest.mark.parametrize("overrides", [("strategy.name=sequential",), (), ("privacy.masking=true",)])
def test_adam_and_blending_move_the_weights_by_top_k(tmp_path, overrides):
    rig, _, test = start(tmp_path, *NNPLS, "strategy.top_k=5", "strategy.blend=0.5", *overrides)
    assert rig.train().waiting is None
    assert r2_score(test.labels, rig.predict(test)[0]) > 0.4  # blending in 30 samples costs much
    sizes = {len(body) for label, _, body in rig.replies if label == "update"}
    assert sizes and (rig.compiled.protection == "masking" or max(sizes) < 40)


def test_training_mends_a_poor_start(tmp_path):
    scores = []
    for steps in (1, 40):
        settings = ("model.components=1", f"strategy.local_steps={steps}", "strategy.learning_rate=0.01")
        rig, _, test = start(tmp_path / str(steps), *NNPLS, *settings)
        rig.train()
        scores.append(r2_score(test.labels, rig.predict(test)[0]))
    assert scores[0] < 0.4 < 0.7 < scores[1]


def test_a_blend_brings_in_the_nodes_own_pls_padded_with_zeros(tmp_path):
    compiled = small(
        *NNPLS, "model.components=6", "strategy.blend=0.99", "strategy.rounds=1", "strategy.local_steps=1"
    )
    spectra, test = synthetic_spectra(compiled, 27), synthetic_spectra(compiled, 40, seed=1)
    rig = Rig(compiled, tmp_path, spectra)
    rig.train()
    centre = spectra.raw.mean(axis=0)
    axes = np.linalg.svd(spectra.raw - centre)[2][:8].T
    own = PLSRegression(27 // learning.SAMPLES_A_COMPONENT, scale=False).fit(
        spectra.raw @ axes, spectra.labels[:, 0]
    )
    assert r2_score(own.predict(test.raw @ axes), rig.predict(test)[0][:, 0]) > 0.98


def test_a_sequential_round_survives_a_drop_out(tmp_path):
    rig, _, test = start(tmp_path, *NNPLS, "strategy.name=sequential")
    rig.begin()
    rig.run(until=lambda phase: phase.label == "update")
    rig.away = {"farm-3"}
    assert rig.run().memory["ready"] and r2_score(test.labels, rig.predict(test)[0]) > 0.7
    assert {name for label, name, _ in rig.replies if label == "update"} == {"farm-1", "farm-2"}
