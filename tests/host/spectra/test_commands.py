"""Spectra through the commands and the Python calls, on MicroPython."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import r2_score

from byre.coordinator.phases import NEWCOMER
from byre.errors import ByreError
from byre.report.runs import Run
from byre.report.trained import trained_outcome
from byre.spectra.table import load_spectra
from byre.task import compile_task, load_task
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.convert import distil, from_pls
from byre_emulation.fleet import job
from byre_emulation.fleet.costs import default_wiring
from byre_emulation.fleet.family import family_of
from byre_emulation.fleet.fleet import Options
from byre_emulation.spectra import bench
from byre_emulation.spectra.scoring import score_with
from byre_emulation.spectra.synthetic import synthetic_spectra
from support import byre, require
from support.rig import small_table
from support.spectra_rig import as_table, small

NIR = compile_task(load_task("milk-nir"))
TARGETS = ["fat", "protein", "lactose"]


def quiet(*_):
    pass


def test_fleet_then_score(tmp_path):
    as_table(NIR, synthetic_spectra(NIR, 120, 3)).to_csv(tmp_path / "train.csv", index=False)
    test = as_table(NIR, synthetic_spectra(NIR, 30, seed=1)).assign(farm="unknown")
    test.iloc[3, 50] += 2
    test.drop(columns=TARGETS).iloc[:, ::-1].to_csv(tmp_path / "test.csv", index=False)
    options = ("--set", "model.max_components=7", "--holdout", "animal", "--at-least", "r2=0.9")
    byre("fleet", "milk-nir", "--data", tmp_path / "train.csv", "--out", tmp_path / "run", *options)
    byre("score", tmp_path / "run", "--data", tmp_path / "test.csv", "--out", tmp_path / "pred.csv")
    found, report = pd.read_csv(tmp_path / "pred.csv"), json.loads((tmp_path / "run/report.json").read_text())
    assert list(found["row"]) == list(range(30)) and set(found["node"]) == {"unknown"}
    assert found["unusual"][3] == 1 and found["unusual"].sum() < 4
    assert r2_score(test[TARGETS].drop(3), found[TARGETS].drop(3)) > 0.9
    assert (report["privacy"], report["protection"]) == (None, "masking")
    assert "follows the protocol" in " ".join((tmp_path / "run/report.html").read_text().split())


def test_real_milk(tmp_path, data_dir):
    table = pd.read_csv(data_dir / "milk" / "milk_nir.csv").copy()
    held = table["cow_id"].isin(sorted(set(table["cow_id"]))[::4])
    table["farm"] = table["cow_id"].where(~held).rank(method="dense").fillna(0).astype(int) % 5
    table[~held].to_csv(tmp_path / "train.csv")
    table[held].to_csv(tmp_path / "test.csv")
    byre(
        "fleet",
        "milk-nir",
        "--data",
        tmp_path / "train.csv",
        "--test",
        tmp_path / "test.csv",
        "--out",
        tmp_path / "r",
    )
    ours, pooled, _ = json.loads((tmp_path / "r/report.json").read_text())["evaluation"]["results"]
    for name, bar in zip(TARGETS, (0.985, 0.94, 0.79), strict=True):
        assert bar <= ours[f"r2_{name}"] == pytest.approx(pooled[f"r2_{name}"], abs=0.005)


def cell(row, column, value):
    return lambda table: table.assign(**{column: table[column].mask(table.index == row, value)})


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        (lambda table: table.rename(columns={"1050.0": "1054"}), (), "another wavelength grid.*'1054'"),
        (lambda table: table.drop(columns="1200.0"), (), "another wavelength grid.*none for 1200"),
        (lambda table: table.assign(**{"1010.0": np.nan}), (), "'1010.0' is empty.*spectrum.drop"),
        (cell(4, "1020.0", np.nan), (), "line 6, column '1020.0': the cell is empty"),
        (cell(4, "1020.0", 0), ("spectrum.to_absorbance=true",), "line 6.*transmittance of 0 is not above"),
        (cell(4, "1020.0", 50), (), "50 is outside 0 to 2"),
        (cell(4, "fat", 39), (), "39 is outside 0 to 10"),
        (lambda table: table.assign(fat=np.nan), (), "0 values of fat"),
        (lambda table: table, ("model.components=30",), "30 samples of fat, too few for 30 components"),
        (lambda table: table.replace("farm-3", "farm-2"), (), "2 nodes.*masking needs 3"),
    ],
)
def test_bad_input_is_refused_with_its_cause(tmp_path, change, overrides, message):
    compiled = small(*overrides)
    change(as_table(compiled, synthetic_spectra(compiled, 30, 3))).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ByreError, match=message):
        family_of(compiled).check(compiled, load_spectra(compiled, tmp_path / "t.csv"))


@pytest.mark.board
@pytest.mark.parametrize(
    "overrides",
    [
        ("model.components=3",),
        ("model.kind=nnpls", "strategy.blend=0.5"),
        ("model.kind=nnpls", "privacy.epsilon=50"),
    ],
)
def test_the_board_gives_the_same_bits(tmp_path, overrides):
    require(QemuBoard.missing_tools())
    compiled = small("spectrum.to_absorbance=true", "strategy.rounds=1", "privacy.bands=2", *overrides)
    spectra, found = synthetic_spectra(compiled, 75, 3), []
    for target in ("unix", "qemu"):
        run = Run.create(tmp_path / target, compiled, spectra.nodes.categories)
        job.train(run, spectra, Options(target, seed=1), quiet)
        model = trained_outcome(run).vector(NEWCOMER)[0]
        scores = score_with(compiled, model, spectra, quiet, target)
        found.append((model, scores.values.tobytes(), scores.distances.tobytes()))
    assert found[0] == found[1]


@pytest.mark.board
def test_a_spectrum_of_1060_points_keeps_its_budgets():
    require(QemuBoard.missing_tools())
    compiled = small("spectrum.points=1060", "spectrum.to_absorbance=true")
    counts = bench.count_instructions(compiled)
    assert counts["target_instructions"] <= 40_000 and counts["spectrum_instructions"] <= 2_100_000
    heap_bytes = compiled.heap_bytes(default_wiring(compiled)["station"])  # the bench wires its node
    assert heap_bytes <= 128 * 1024 and bench.fits(compiled, heap_bytes // 1024 * 1024)


def test_a_fitted_pls_becomes_a_scorer(tmp_path):
    table = as_table(NIR, synthetic_spectra(NIR, 100))
    table.to_csv(tmp_path / "milk.csv", index=False)
    inputs = table.iloc[:, 6:].astype(float)
    model = PLSRegression(6).fit(inputs, table[TARGETS])
    converted = from_pls(model, "milk-nir", tmp_path / "milk.csv")
    assert min(converted.agreement.values()) > 0.9999 and converted.size_bytes < 9000
    converted.save(tmp_path / "run")
    byre("score", tmp_path / "run", "--data", tmp_path / "milk.csv", "--out", tmp_path / "pred.csv")
    assert (
        np.abs(pd.read_csv(tmp_path / "pred.csv")[TARGETS].to_numpy() - model.predict(inputs)).max() < 0.005
    )
    with pytest.raises(ByreError, match="takes 9 points"):
        from_pls(PLSRegression(2).fit(inputs.iloc[:, :9], table[TARGETS]), "milk-nir", tmp_path / "milk.csv")


@pytest.mark.parametrize("classes", ["", 'classes = ["0", "1", "2"]'])
def test_a_classifier_is_distilled_into_trees(tmp_path, classes):
    task = "table.node = 'farm'\nchannels.temp = { range = [34, 43], features = ['latest'] }\n"
    task += f"channels.ph = {{ range = [5, 8], features = ['latest'] }}\n[targets.ill]\n{classes}"
    (tmp_path / "task.toml").write_text(task)
    table = small_table(1, 800)
    table.to_csv(tmp_path / "data.csv", index=False)
    inputs = table[["temp", "ph"]]
    labels = (inputs > inputs.median()).sum(axis=1).clip(0, 2 if classes else 1)
    teacher = RandomForestClassifier(20, random_state=0).fit(inputs, labels)
    converted = distil(teacher, inputs, tmp_path / "task.toml", tmp_path / "data.csv")
    assert converted.agreement["ill"] > 0.93 and converted.size_bytes < 2000
