import json

from byre_cli.main import main
from byre_emulation.studies.fedrs import designs, tables
from byre_emulation.studies.runner import Setup
from support.rig import small_table


def test_the_study_runs_on_a_users_table(tmp_path, monkeypatch):
    monkeypatch.setattr(designs, "ABLATIONS", ["No privacy"])
    monkeypatch.setattr(designs, "names", lambda quick: [*designs.FEDERATED, "No privacy", "Epsilon 2"])
    table = small_table(3, 4800).rename(columns={"temp": "body_temp_c", "ph": "milk_ph", "ill": "at_risk"})
    table.assign(activity_g=None, nh3_ppm=None).to_csv(tmp_path / "readings.csv", index=False)
    arguments = "--data", str(tmp_path), "--out", str(tmp_path / "out")
    assert main(["study", "fedrs", "--quick", *arguments]) == 0
    rows = json.loads((tmp_path / "out" / "report.json").read_text())["results"]
    assert {row["table"] for row in rows} == {
        "comparison",
        "alerts",
        "ablation",
        "convergence",
        "noise",
        "epsilon",
    }
    comparison = {row["method"]: row for row in rows if row["table"] == "comparison"}
    assert len(comparison) == 9
    assert comparison[designs.BYRE]["auc"] > 0.85 > comparison["Fixed limits"]["auc"]
    assert comparison[designs.PUBLISHED]["paper_accuracy"] == 0.947


def test_a_component_that_does_not_help_is_said_not_to():
    shifts = {"No clustering": -0.02, "No farm baseline": 0.02, "With attention fusion": -0.02}
    results = {
        f"{name}/{seed}": {"accuracy": 0.9, "auc": 0.9 + seed / 100 + shifts.get(name, 0), "uplink": 200}
        for seed in range(5)
        for name in designs.names(False)
    }
    assert tables.report(Setup(), results).findings[2:] == [
        "Helps: clustering.",
        "Makes no measurable difference: attention network on the graph, "
        "outlier filter, privacy, compression, "
        "other sensors, the graph on updates, the paper's six features.",
        "Hurts: farm baseline, attention fusion.",
    ]


def test_a_count_that_every_seed_shares_is_shown_without_decimals():
    result = {"accuracy": 1.0, "auc": 0.9, "uplink": 200, "faulty_aside": 2}
    results = {
        f"{name}/{seed}": result | {"sound_aside": seed} for seed in range(2) for name in designs.names(False)
    }
    row = next(table for table in tables.report(Setup(), results).tables if table.name == "ablation").rows[0]
    assert [repr(row[key]) for key in ("faulty_aside", "sound_aside", "accuracy")] == ["2", "0.5", "1.0"]
