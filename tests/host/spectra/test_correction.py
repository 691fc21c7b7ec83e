"""A node corrects the shared calibration for its own instrument."""

import asyncio
from array import array
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import r2_score

from byre.report.runs import Run
from byre.spectra import tuning
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.fleet import job
from byre_emulation.fleet.fleet import Options
from byre_emulation.spectra import scoring
from byre_emulation.spectra.evaluation import evaluate, pooled_pls
from byre_emulation.spectra.synthetic import synthetic_spectra
from byre_node.spectra import kernels
from byre_node.spectra.ridge import BITS, Ridge
from support import require
from support.spectra_rig import Rig, boot, feed, raw, small

ONE, ZERO = kernels.WIDE_ONE, kernels.WIDE_ZERO
WIDE = st.integers(-ONE // 2, ONE // 2)


def quiet(*_):
    pass


def on_instrument(spectra, gain, offset, tilt):
    slope = np.linspace(-1, 1, spectra.raw.shape[1])
    return replace(spectra, raw=(spectra.raw * gain + offset + tilt * slope).astype(np.float32))


def predict(compiled, node, spectra):
    values, unusual = [], 0
    for points in spectra.raw:
        assert node.prepare(raw(compiled, points))
        node.scorer.score(node.sample)
        values.append(list(compiled.values(bytes(node.scorer.values)).values()))
        unusual += node.scorer.unusual
    return r2_score(spectra.labels, values), unusual / len(spectra)


@settings(max_examples=50, derandomize=True)
@given(st.lists(st.tuples(WIDE, WIDE), min_size=1, max_size=4), WIDE)
def test_wide_numbers_multiply_to_within_their_rounding(pairs, factor):
    left, right = (array("I", [each + ZERO for each in side]) for side in zip(*pairs, strict=True))
    exact = sum(one * other for one, other in pairs) / ONE
    assert abs(kernels.wide_dot(0, 0, left, right, 0, len(pairs)) - exact) <= 0.51 * len(pairs)
    kernels.wide_add(0, factor, left, right, len(pairs))
    assert all(
        abs(at - ZERO - one - other * factor / ONE) <= 0.51
        for at, (one, other) in zip(left, pairs, strict=True)
    )


@pytest.mark.parametrize("count", [4, 200])
def test_the_ridge_regression_is_numpys(count):
    rng = np.random.default_rng(count)
    rows = np.rint(rng.normal(size=(count, 8)) @ rng.normal(0, 1500, (8, 8)) + 3000).astype(int)
    ridge, penalties = Ridge(8), [10**power for power in range(3, 9)]
    for row in rows.tolist():
        ridge.add(row)
    covariance = np.cov(rows.T, bias=True)
    assert ridge.close() / 2**BITS == pytest.approx(covariance[6, 7] / covariance[7, 7], abs=1e-4)
    expected = np.linalg.solve(covariance[:6, :6] + np.diag(penalties), covariance[:6, 6:]).T
    assert np.array(asyncio.run(ridge.solve(penalties))) / 2**BITS == pytest.approx(expected, abs=0.003)


@pytest.fixture(scope="module", params=["pls", "nnpls"])
def shared(request, tmp_path_factory):
    """A task, and the file of a model that other farms trained."""
    compiled, folder = small(f"model.kind={request.param}"), tmp_path_factory.mktemp("rig")
    Rig(compiled, folder, synthetic_spectra(compiled, 120, 3)).train()
    return compiled, (folder / "farm-1/live").read_bytes()


def newcomer(compiled, model, folder, spectra):
    (folder / "live").write_bytes(model)
    node = boot(compiled, folder)
    feed(compiled, node, spectra)
    return node


def test_ten_samples_mend_another_instrument_and_the_mending_lasts(shared, tmp_path):
    compiled, model = shared
    spectra = on_instrument(synthetic_spectra(compiled, 70, seed=5), 1.15, 0.05, 0.03)
    node, test = newcomer(compiled, model, tmp_path, spectra[:10]), spectra[10:]
    before = predict(compiled, node, test)
    asyncio.run(node.correct())
    after = predict(compiled, node, test)
    alone = r2_score(test.labels, pooled_pls(compiled, spectra[:10], test))
    gain = 0.2 if compiled.task.model.kind == "pls" else 0  # so far off, a network's inputs are at their ends
    assert before[0] < 0 and after[0] > alone + gain and before[1] > 0.9 and after[1] < 0.1
    assert predict(compiled, boot(compiled, tmp_path), test) == after
    assert not {"directions", "records", "correcting"} & {path.name for path in tmp_path.iterdir()}

    node = boot(small(f"model.kind={compiled.task.model.kind}", "model.correct=false"), tmp_path)
    asyncio.run(node.correct())
    assert predict(compiled, node, test) == before


def test_an_instrument_like_the_others_keeps_the_shared_values(shared, tmp_path):
    compiled, model = shared
    spectra = synthetic_spectra(compiled, 80, seed=8)
    node = newcomer(compiled, model, tmp_path, spectra[:60])
    before = predict(compiled, node, spectra[60:])[0]
    asyncio.run(node.correct())
    assert predict(compiled, node, spectra[60:])[0] == before


def test_many_samples_replace_a_model_that_is_no_use_here(shared, tmp_path):
    compiled, model = shared
    spectra = synthetic_spectra(compiled, 100, seed=6)
    spectra = replace(spectra, raw=np.roll(spectra.raw, 7, axis=1))
    gaps = replace(
        spectra[:60], labels=np.where(np.arange(60)[:, None] % [3, 61] == 1, np.nan, spectra.labels[:60])
    )
    node = newcomer(compiled, model, tmp_path, spectra[:0])
    for at, own in enumerate(gaps.labels):  # some lack a value
        node.prepare(raw(compiled, gaps.raw[at]))
        for target, (channel, value) in enumerate(zip(compiled.channels.values(), own, strict=True)):
            node.sample[4 + target] = int(channel.quantise(value))
        node.history.append(node.sample, b"%d" % (at % 8), at + 1)
    asyncio.run(node.correct())
    alone = r2_score(spectra.labels[60:], pooled_pls(compiled, gaps, spectra[60:]))
    assert predict(compiled, node, spectra[60:])[0] > alone - 0.02 > 0.7


@pytest.mark.parametrize("case", ["two samples", "one label", "nearly one spectrum"])
def test_too_little_to_learn_from_does_no_harm(shared, tmp_path, case):
    compiled, model = shared
    spectra = synthetic_spectra(compiled, 52, seed=7)
    own, test = spectra[: 2 if case == "two samples" else 12], spectra[12:]
    if case != "two samples":
        own = replace(own, labels=own.labels[:1].repeat(12, axis=0))
        step = 1e-3 if case == "one label" else 2e-7
        own = replace(own, raw=(own.raw[0] + step * np.eye(12, own.raw.shape[1])).astype(np.float32))
    node = newcomer(compiled, model, tmp_path, own)
    before = predict(compiled, node, test)[0]
    asyncio.run(node.correct())
    assert predict(compiled, node, test)[0] == before


@pytest.fixture(scope="module")
def instruments(tmp_path_factory):
    """Three whose wavelengths are out of step, so that no one model suits them all."""
    compiled = small("model.max_components=4")
    spectra = synthetic_spectra(compiled, 480, 3)
    shifted = [
        np.roll(points, 3 * farm) for points, farm in zip(spectra.raw, spectra.nodes.codes, strict=True)
    ]
    spectra, held = replace(spectra, raw=np.array(shifted)), np.arange(480) // 24 % 2 == 0
    run = Run.create(tmp_path_factory.mktemp("run"), compiled, spectra.nodes.categories)
    job.train(run, spectra[~held], Options(seed=1), quiet)
    return run, spectra[~held], spectra[held]


def test_each_node_is_scored_and_compared_on_its_own_instrument(instruments):
    run, training, test = instruments
    found = evaluate(run, test, training, quiet)
    rows = {row["method"]: row["r2"] for row in found["results"]}
    assert found["uncorrected"]["r2"] < 0.4 and rows["Each node alone"] > 0.7 and len(found["nodes"]) == 3
    for node in found["nodes"]:
        assert node["byre"]["r2"] > node["alone"]["r2"] - 0.02


@pytest.mark.board
def test_the_board_makes_the_same_correction(instruments):
    require(QemuBoard.missing_tools())
    run = instruments[0]
    folder = run.private("node-001")
    made = (folder / "data/own").read_bytes()
    (folder / "data/own").unlink()
    assert scoring.correct_node(run.compiled, folder, "qemu") == made


def test_a_draft_scales_the_points_only_where_that_helps():
    rng = np.random.default_rng(0)
    amounts, cows = rng.normal(size=(60, 1)), np.arange(60)
    noise = rng.normal(size=(60, 200))
    quiet_band = np.c_[0.01 * (amounts + 0.3 * noise[:, :40]), noise[:, 40:]]
    loud_band = np.c_[amounts + 0.1 * noise[:, :5], 0.01 * noise[:, 5:]]
    assert tuning.tune(quiet_band, amounts, cows).scale and not tuning.tune(loud_band, amounts, cows).scale
    assert tuning.tune(loud_band[:6], amounts[:6], cows[:6]) is None
