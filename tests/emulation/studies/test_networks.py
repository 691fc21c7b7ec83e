"""The fedlo and levels studies, made smaller than even their quick runs."""

import json

import numpy as np
import pytest

from byre.errors import ByreError
from byre_emulation.studies import fedlo, levels
from byre_emulation.studies.levels import balance, paper
from byre_emulation.studies.levels.tables import recommend
from byre_emulation.studies.runner import Setup, run_study
from support.pictures import needs_extra, write_leaves
from support.rig import small_table

TASK = """
table = { node = "farm", time = "time" }
window = { period = "5min", size = 4 }
channels.temp = { range = [34, 43], features = ["mean"] }
channels.ph = { range = [5, 8], features = ["mean"], scope = "barn" }
model = { trees = 16, depth = 2 }
targets.ill = {}
"""


def report_of(study, setup, out):
    run_study(study, setup, out, workers=1)
    report = json.loads((out / "report.json").read_text())
    return report, lambda table: [row for row in report["results"] if row["table"] == table]


def test_fedlo_gives_both_tables_beside_the_papers(tmp_path):
    needs_extra()
    write_leaves(tmp_path / "data/rice-leaf", 40)
    small = "strategy.rounds=1", "training.epochs=1", "model.widths=[8]"
    _, rows = report_of(fedlo, Setup(tmp_path / "data", True, overrides=small), tmp_path / "out")
    even = {row["method"]: row for row in rows("table1")}
    assert len(even) == len(rows("skewed")) == 10
    assert (even["FedLO"]["paper_accuracy"], even["FedAvg C=0.2"]["paper_accuracy"]) == (0.9027, 0.8112)
    assert even["Byre top-k"]["bytes_up"] < even["FedLO"]["bytes_up"] < even["FedAvg C=0.5"]["bytes_up"]
    lossy = [(row["loss"], row["paper_accuracy"]) for row in rows("table2") if row["method"] == "FedLO"]
    assert lossy == [(0, 0.9027), (0.1, 0.8932), (0.2, 0.8825), (0.5, 0.8617)]
    assert {row["data"] for row in rows("unmeasured")} == {"mnist", "cifar10", "warp"}


def test_levels_on_synthetic_scenes(tmp_path, monkeypatch):
    needs_extra()
    monkeypatch.setattr(paper, "CLIENTS", (2, 4))
    monkeypatch.setattr(levels.networks, "_QUICK_EXAMPLES", 100)
    report, rows = report_of(levels, Setup(quick=True, overrides=("strategy.rounds=2",)), tmp_path)
    assert report["synthetic"] and report["recommendation"]["without_noise"]
    found = [(row["level"], row["clients"]) for row in rows("levels")]
    assert found == [("farm", 8), ("province", 4), ("country", 2), ("everyone", 1)]
    assert all(7.9 < row["epsilon"] <= 8 for row in rows("levels"))
    assert [len(rows(table)) for table in ("table2", "table5", "table6", "gossip")] == [15, 3, 8, 6]
    assert rows("table5")[0]["paper_f1_weighted"] == 0.916


def test_levels_on_any_table_with_a_hierarchy(tmp_path):
    table = small_table(4, 400)
    table["co-op"] = np.where(table["farm"] == "f00", "east", "west")
    table.to_csv(tmp_path / "herds.csv", index=False)
    (tmp_path / "task.toml").write_text(TASK)
    with pytest.raises(ByreError, match="add --task"):
        levels.jobs(Setup(tmp_path / "herds.csv"))
    setup = Setup(tmp_path / "herds.csv", True, 0, str(tmp_path / "task.toml"), levels=("co-op", "farm"))
    _, rows = report_of(levels, setup, tmp_path / "out")
    assert [(row["clients"], round(row["gini"], 2)) for row in rows("levels")] == [(4, 0), (2, 0.25), (1, 0)]
    assert all(row["score"] > 0.9 and row["epsilon"] <= 8 for row in rows("levels"))


def test_the_finest_level_that_gives_up_little_is_recommended():
    rows = [
        {"level": level, "score": score} for level, score in zip("abcd", (None, 0.7, 0.89, 0.9), strict=True)
    ]
    assert recommend(rows, "score") == "c"


def test_the_balance_of_sizes_counts_a_renamed_region_once(tmp_path):
    lines = [
        "a,x,oats,2020,1",
        "a,x (NUTS 2013),oats,2020,1",
        "a,y,oats,2020,1",
        "b,x,oats,2020,6",
        "b,y,oats,2020,",
    ]
    (tmp_path / "crops.csv").write_text("\n".join(["country,region,crop,year,area_1000ha", *lines]))
    _, rows = report_of(levels, Setup(tmp_path / "crops.csv"), tmp_path / "out")
    regions, countries = rows("balance")
    assert (regions["clients"], countries["clients"]) == (3, 2)
    assert (countries["share_deviation"], countries["gini"]) == pytest.approx((0.25, 0.25))
    assert balance.measure([5, 5, 5])["gini"] == pytest.approx(0)
