"""Flattened firmware must give the same bits as the firmware itself. All the readings are synthetic."""

import json
import random
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from dp_accounting import get_sigma_gaussian

from byre.build import image
from byre.store.store import Store
from byre.task import compile_task, load_task, privacy
from byre.windowed import quick
from byre.windowed.gateway.archive import Archive
from byre.windowed.gateway.twins import expect, feed, twin
from byre.windowed.learning import optimiser
from byre.windowed.readings import load_readings
from byre_emulation.fleet import job
from byre_emulation.fleet.fleet import Options
from byre_emulation.simulator import simulate
from byre_emulation.windowed import hasty, scoring
from byre_emulation.windowed.bench import workload
from byre_node.kernels.readings import BAD, MISSING, TOP
from byre_node.kernels.trees import CERTAIN
from byre_node.windowed import model, program

TASKS = ["dairy-risk", "dairy-risk-paper", "dairy-herd", "farms20", "mastitis", "cow-behaviour"]


def messy(name, slots=360):
    """Ten animals, with gaps, late and repeated rows, failed and stuck sensors, breaches and treatments."""
    task = load_task(name)
    compiled = compile_task(
        task.model_copy(update={"herd": task.herd.model_copy(update={"max_animals": 10})})
    )
    rng, readings = np.random.default_rng(3), workload.readings(compiled, slots)
    values, count = readings.values, len(readings)
    chance = rng.random(values.shape)
    chance[:1500] = 0.5  # some tasks score only a long, clean window
    values[chance < 0.03] = rng.integers(0, TOP, (chance < 0.03).sum(), endpoint=True)
    values[chance > 0.95], values[chance > 0.995] = MISSING, BAD
    values[readings.subjects == "0003", 0] = 15000
    if (label := compiled.node.label_channel) < values.shape[1]:
        values[:, label] = np.where(values[:, label] <= TOP, values[:, label] % 2, MISSING)
    slips = rng.choice([0, -1, -3, -400], count, p=[0.94, 0.03, 0.02, 0.01]) + 40 * (
        np.arange(count) > count - 200
    )
    slips[:1500] = 0
    readings = replace(readings, times_ms=readings.times_ms + slips * compiled.node.period_ms)
    return compiled, readings[(rng.random(count) > 0.03) | (np.arange(count) < 1500)]


@pytest.mark.parametrize(("name", "has_micropython"), [*((name, True) for name in TASKS), (TASKS[0], False)])
def test_scores_are_alike(name, has_micropython, monkeypatch):
    monkeypatch.setattr(scoring, "HAS_MICROPYTHON", has_micropython)
    compiled, readings = messy(name)
    run = SimpleNamespace(compiled=compiled, nodes={})
    outcome, found = SimpleNamespace(vector=lambda _: workload._model(compiled)), {}
    for trained in (True, False)[: 1 + compiled.scores_untrained]:
        monkeypatch.setattr(scoring, "model_of", lambda _, trained=trained: outcome if trained else None)
        monkeypatch.setattr(quick, "WORTH_ROWS", 1 << 30)
        plain = found[trained] = scoring.score(run, readings, lambda *_: None, trained)
        monkeypatch.setattr(quick, "WORTH_ROWS", 0)
        flat = scoring.score(run, readings, lambda *_: None, trained)
        assert len(set(plain.probabilities)) > 10
        pd.testing.assert_frame_equal(flat.alerts, plain.alerts)
        for part in set(vars(plain)) - {"alerts"}:
            np.testing.assert_array_equal(getattr(flat, part), getattr(plain, part), part)
    if compiled.scores_untrained:  # the trained pass also gives what a pass with no model would
        beside, alone = np.zeros((2, len(readings)))
        beside[found[True].at] = found[True].first_week[:, 0] / CERTAIN
        alone[found[False].at] = found[False].probabilities
        np.testing.assert_array_equal(beside, alone)


@pytest.mark.parametrize("name", TASKS)
def test_a_gateways_pipeline_leaves_the_same_files_and_alerts(name, tmp_path):
    compiled, readings = messy(name)
    archive = Archive(compiled, ":memory:")
    rows = archive.add(readings)
    (task := tmp_path / "task.json").write_bytes(compiled.json())
    settings = json.loads(image.settings_file(compiled, {"shares_scores": True}))

    def outcome(folder: Path, is_flat):
        draws = random.Random(0)
        board = SimpleNamespace(entropy=lambda: draws.randbytes(32))
        base = program.load(board, settings, str(task), str(folder), True)
        node, told = twin(base, folder, 10, trains=True, shares=True), []
        scorer, packed = node.scorer, archive.packed(rows)
        node.summaries = SimpleNamespace(
            take=lambda *row: told.append((row, scorer.probability, [*scorer.drivers]))
        )
        if is_flat:
            flat = quick.flattened(node.reader.take_block, node.task)
            expect(node, quick.WORTH_ROWS)
        list(feed(node, packed[:1200]))
        base.storage.write(model.DRAFT, model.stamp(base.task), *workload._model(compiled))
        base.model.use(model.LIVE)
        base.model.adopt()  # a model may come at any time
        list(feed(node, packed[1200:]))
        node.pipeline.finish()
        for variable, path in flat.paths.items() if is_flat else ():
            assert eval(path, flat.objects | {"owner": node.reader}) is flat.objects[variable], path
        files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        return told, node.alerts.take(), files

    plain = outcome(tmp_path / "plain", False)
    assert len(plain[0]) > 100 and any("herd" in path.parts for path in plain[2])
    assert outcome(tmp_path / "flat", True) == plain


def test_a_hasty_node_ends_as_a_board_with_room_for_few_animals_does(tmp_path, monkeypatch):
    compiled = compile_task(load_task("dairy-risk", ["strategy.rounds=2"]))
    simulate(farms=1, cows=100, days=3, seed=0).to_csv(tmp_path / "herd.csv")
    readings = load_readings(compiled, tmp_path / "herd.csv")
    monkeypatch.setattr(hasty, "WORTH_FEEDING_ROWS", 0)

    def stored(name, **board):
        options = Options(seed=1, board=board, settings={"shares_scores": False})
        run = job.prepare(compiled, readings, tmp_path / name, options, False)
        job.train(run, readings, options, lambda *_: None)
        with closing(Store(run.database)) as store:
            assert json.loads(store.node(*run.nodes.values())["status"])["readings"] == len(readings)
        data = run.private(*run.nodes.values()) / "data"
        return [path.read_bytes() for path in (data / "herd" / "list", *sorted(data.glob("history/*")))]

    on_a_board = stored("board", heap_bytes=176 << 10)
    assert len(on_a_board) > 1 and stored("hasty") == on_a_board


def test_the_known_budgets_are_the_accountants():
    for (epsilon, delta), budget in privacy._KNOWN_BUDGETS.items():
        assert budget == int(privacy.MILLION / get_sigma_gaussian(epsilon, delta) ** 2)


def test_counting_shared_leaves_gives_the_sparse_product():
    compiled, rng = compile_task(load_task("dairy-risk")), np.random.default_rng(0)
    shape = 100, compiled.node.features
    design = optimiser.reached_leaves(compiled, rng.integers(0, 128, shape), rng.random(shape) < 0.5)
    np.testing.assert_allclose(optimiser.gram(design), (design @ design.T).toarray(), rtol=1e-14)
