"""A herd's exports through `byre score`, `byre fleet` and `byre init --from`."""

import json

import pandas as pd
import pytest

from byre.report.runs import Run
from byre.site.folder import Site
from byre.site.roster import Roster
from byre_cli.main import main
from byre_emulation.windowed.evaluation.baselines import training_windows
from support.herds import DAY, START, change, herd_days

DAYS = 60


def byre(*arguments):
    return main([str(each) for each in arguments])


@pytest.fixture(scope="module")
def herd(tmp_path_factory):
    """Sixty days with 40 cases, a run trained on them, and then a day on which cow 7 is ill."""
    folder, table = tmp_path_factory.mktemp("herd"), herd_days(days=DAYS + 1)
    cases = [(cow, 10 + cow * 7 % 48) for cow in range(40)]
    for cow, day in [*cases, (7, DAYS)]:
        change(table, [cow], [day - 1, day] if day < DAYS else [day], milk_yield=0.75)
    table[:-40].to_csv(folder / "past.csv", index=False)
    table[-40:].to_csv(folder / "today.csv", index=False)
    events = [
        (cow, START + day * DAY, event) for cow, day in cases for event in ("MAST", "BRED", "PREG", "XYZ")
    ]
    pd.DataFrame(events, columns=["cow", "Date", "Event"]).to_csv(folder / "events.csv", index=False)
    training = "--data", folder / "past.csv", "--outcomes", folder / "events.csv", "--seed", 1, "--rounds", 14
    assert byre("fleet", "dairy-herd", *training, "--holdout", "animal", "--out", folder / "run") == 0
    return folder


def test_the_report_opens_with_whether_to_join_and_counts_only_illness(herd):
    facts = json.loads((herd / "run" / "report.json").read_text())
    lists = {row["method"]: row for row in facts["evaluation"]["lists"]}
    assert facts["verdict"].startswith("Joining is not yet shown to be worth it: Byre caught 10 of 10")
    assert "fixed limits could not be measured" in facts["evaluation"]["farms"]["f0"]["verdict"]
    assert lists["First-week score"]["caught"] == 10 and 0.6 < lists["Byre"]["caught_interval"][0] < 0.8
    assert lists["Each node alone"]["listed_per_hundred"] == lists["Byre"]["listed_per_hundred"]
    assert [each["count"] for each in facts["data_problems"] if each["kind"] == "other events"] == [120]


def test_a_large_herds_earliest_cases_are_not_taught_as_healthy(tmp_path, monkeypatch, capsys):
    table = herd_days(cows=100, days=150).assign(diagnosis="")
    table.loc[change(table, range(100), range(10, 150, 30)), "diagnosis"] = "mastitis"
    table.to_csv(tmp_path / "all.csv", index=False)
    training = "fleet", "dairy-herd", "--data", tmp_path / "all.csv", "--rounds", 12, "--out"
    assert byre(*training, tmp_path / "run") == 0
    run = Run.open(tmp_path / "run")
    labels = training_windows(run, run.nodes["f0"])[1]
    assert labels[: len(labels) // 5].sum() >= 100
    monkeypatch.setattr("byre_emulation.windowed.family.MOST_CASES", 499)
    assert byre(*training, tmp_path / "refused") == 1 and "has 500 cases" in capsys.readouterr().err


def test_a_run_carries_on_from_its_state_and_leaves_out_cows_it_does_not_know(herd, tmp_path, capsys):
    assert byre("score", herd / "run", "--data", herd / "today.csv", "--out", tmp_path / "out.csv") == 0
    found = pd.read_csv(tmp_path / "out.csv").set_index("subject")
    assert found["diagnosis"].idxmax() == 7 and found.at[7, "listed"] == 1
    assert found.at[7, "reason"].startswith("yield down 2") and found["listed"].sum() <= 5
    assert len(found) == 30 and "Left out 10 animals" in capsys.readouterr().out


def test_a_task_scores_several_files_and_refuses_one_day_alone(herd, tmp_path, capsys):
    out = tmp_path / "out.csv"
    assert byre("score", "dairy-herd", "--data", herd / "today.csv", "--out", out) == 1
    assert "too little history" in capsys.readouterr().err and not out.exists()
    assert (
        byre("score", "dairy-herd", "--data", herd / "today.csv", "--data", herd / "past.csv", "--out", out)
        == 0
    )
    found = pd.read_csv(out, parse_dates=["time"]).set_index(["time", "subject"])
    assert len(found) == 40 * DAYS and found.at[(START + DAYS * DAY, 7), "listed"] == 1


def test_a_holdout_with_no_healthy_window_measures_no_precision(tmp_path, capsys):
    table = herd_days(days=20).assign(mastitis=lambda table: (table.index // 7) % 2)
    table = table.rename(columns={"cow": "episode", "time": "date"})
    table[:600].to_csv(tmp_path / "train.csv", index=False)
    table[600:].assign(mastitis=1).to_csv(tmp_path / "test.csv", index=False)
    files = "--data", tmp_path / "train.csv", "--test", tmp_path / "test.csv", "--out", tmp_path / "run"
    assert byre("fleet", "mastitis", *files, "--rounds", 10, "--at-least", "precision=0.99") == 3
    said = capsys.readouterr()
    assert "precision could not be measured" in said.err and "false ones not measured" in said.out


def test_a_site_starts_from_a_run_and_never_trains_on_its_readings_again(herd, tmp_path, capsys):
    assert byre("init", tmp_path / "other", "--from", herd / "run", "--task", "mastitis") == 1
    assert "does not fit" in capsys.readouterr().err and not (tmp_path / "other").exists()
    assert byre("init", tmp_path / "site", "--from", herd / "run") == 0
    assert byre("enroll", tmp_path / "site", "f0", "--gateway", tmp_path / "pc") == 0
    site = Site(tmp_path / "site")
    outcome = site.store().last_outcome(site.compiled.id)
    assert outcome.memory["ready"] and set(outcome.holdings) == {"", "f0"}
    floor_s = Roster(site).connection(Roster(site).find("f0"))["floor_s"]
    assert (START + (DAYS - 1) * DAY).timestamp() < floor_s < (START + DAYS * DAY).timestamp()
