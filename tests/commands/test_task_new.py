"""`byre task new`, and the way from an export to scores."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

from byre.drafting import draft_task
from byre.errors import ByreError
from byre.task import compile_task, load_task
from byre.windowed.readings import load_readings
from byre_cli.main import main
from support import byre
from support.herds import herd_days
from support.rig import small_table


@pytest.fixture
def draft(tmp_path):
    def run(table, *overrides, **options):
        table.to_csv(tmp_path / "export.csv", index=False)
        return tomllib.loads(str(draft_task(tmp_path / "export.csv", overrides, **options)))

    return run


def test_a_labelled_table(draft):
    task = draft(small_table(2, 200).rename(columns={"farm": "Betrieb", "temp": "Temperatur [°C]"}))
    assert task["table"] == {"node": "Betrieb", "time": "time"} and task["window"]["period"] == "5min"
    assert task["targets"] == {"ill": {}}
    assert (task["channels"]["temperatur"]["unit"], task["channels"]["temperatur"]["range"]) == (
        "C",
        [34, 43],
    )


@pytest.mark.parametrize(("other", "column"), [("Ceftiofur", "Mittel"), ("hoof trim", "treatment")])
def test_a_column_of_known_drugs_starts_withdrawals(draft, other, column):
    table = herd_days(cows=10, days=10).assign(Mittel="")
    table.loc[[3, 40], "Mittel"] = "penicillin", other
    assert draft(table)["channels"]["withdrawal_h"]["column"] == column


def test_fahrenheit_keeps_its_scale(draft):
    table = small_table(1, 200).assign(temp=lambda table: table["temp"] * 1.8 + 32).drop(columns="ph")
    channel = draft(table)["channels"]["temp"]
    assert (channel["unit"], channel["range"], channel["limits"]["max"]) == ("F", [93.2, 109.4], 103.1)


def test_an_unknown_range_is_round_and_ignores_junk(draft):
    steps = np.random.default_rng(0).uniform(113.7, 187.3, 400)
    steps[::5], steps[1] = -999, 3e7
    task = draft(small_table(1, 400).assign(steps=steps, line=range(400), session_id=steps))
    assert task["channels"]["steps"]["range"] == [50, 250] and len(task["channels"]) == 3


def test_guesses_can_be_overruled(draft):
    table = (
        small_table(2, 100)
        .rename(columns={"farm": "where"})
        .assign(stage=["early", "Late", "late", "dry"] * 50)
    )
    task = draft(table, "table.subject=WHERE", label="Stage")
    assert task["table"]["subject"] == "where" and len(task["targets"]["stage"]["classes"]) == 3
    with pytest.raises(ByreError, match="no such column; choose from 'temp'"):
        draft(table, "table.node=where", label="fever")
    with pytest.raises(ByreError, match="did you mean 'subject'"):
        draft(table, "table.subjekt=where")


def test_a_header_stays_text(draft):
    header = 'x"\n[privacy]\nepsilon = "off" \\ \x7f'
    task = draft(small_table(1, 100).rename(columns={"ph": header}).assign(**{f"note {header}": "a"}))
    assert "privacy" not in task and len(task["channels"]) == 2


def days(cows, count, **columns):
    dates = pd.date_range("2026-03-13", periods=count).strftime("%Y-%m-%d")
    table = pd.DataFrame({"Kuhnummer": np.repeat(cows, count), "Termin": np.tile(dates, len(cows))})
    noise = np.random.default_rng(0).normal(1, 0.03, (len(columns), len(table)))
    return table.assign(
        **{name: (usual * row).round(1) for (name, usual), row in zip(columns.items(), noise, strict=True)}
    )


def test_a_herds_export_is_drafted_like_the_example_and_lists_cows(draft, tmp_path):
    table = days(range(101, 131), 25, MY1=15, MY2=14, Leitfähigkeit=5.5).assign(
        Status=["OK", "!", "OK"] * 250
    )
    table.loc[24, ["MY1", "MY2", "Leitfähigkeit"]] = 8, 7, 7.5
    task = draft(table)
    assert list(task["channels"]) == ["milk_yield_1", "milk_yield_2", "conductivity", "withdrawal_h"]
    assert task["profile"] == "conditions" and task["targets"]["diagnosis"]["source"] == "outcomes"
    export, out = str(tmp_path / "export.csv"), tmp_path / "list.csv"
    assert main(["task", "new", export, "--out", str(tmp_path / "task.toml")]) == 0
    assert main(["score", str(tmp_path / "task.toml"), "--data", export, "--out", str(out)]) == 0
    row = pd.read_csv(out, index_col="row").loc[24]
    assert (row["listed"], row["condition"]) == (1, "mastitis")


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("Zeit", ["06:00", "18:00"], {"time": "Termin"}),
        ("Melkbeginn", ["06:00:10", "18:00:20"], {"time": "Melkbeginn"}),
        ("Gemelk", [1, 2], {"time": "Termin", "milking": "Gemelk"}),
        ("Wann", ["AM", "PM"], {"time": "Termin", "milking": "Wann"}),
    ],
)
def test_the_time_of_day_is_neither_a_label_nor_dropped(draft, column, cells, expected):
    table = pd.concat(
        days([1, 2], 4, **{"Raw Activity Data": 30 + 9 * at}).assign(**{column: cell})
        for at, cell in enumerate(cells)
    )
    task = draft(table)
    assert task["table"] == {"subject": "Kuhnummer", **expected}
    assert (list(task["channels"]), list(task["targets"])) == (["activity", "withdrawal_h"], ["diagnosis"])


def test_the_cow_is_no_sensor(draft):
    table = days([11, 25, 37], 9, milk=30)
    assert draft(table.rename(columns={"Kuhnummer": "Numéro"}))["table"]["subject"] == "Numéro"
    visits = table.assign(Termin=pd.to_datetime(table["Termin"]) + table["Kuhnummer"] * pd.Timedelta("1min"))
    assert draft(visits.rename(columns={"Kuhnummer": "Beest"}))["table"]["subject"] == "Beest"
    merged = table.assign(Kuhnummer=table["Kuhnummer"].mask(table["Kuhnummer"].duplicated()))
    with pytest.raises(
        ByreError, match=r"line 3, column 'Kuhnummer': the cell is empty.*table\.fill_down=true"
    ):
        draft(merged)
    assert list(draft(merged, "table.fill_down=true")["channels"]) == ["milk_yield", "withdrawal_h"]


@pytest.mark.parametrize("usual", [39, 41])
def test_a_real_limit_is_never_replaced(draft, usual):
    times = pd.date_range("2026-03-13", periods=12, freq="1h")
    table = pd.DataFrame({"time": times, "temperature": usual + np.arange(12) / 20, "pH": [6.3, 6.4] * 6})
    assert draft(table)["channels"]["temperature"]["limits"] == {"max": 40.5}


def test_spectra_that_are_uneven_or_in_columns(draft, tmp_path):
    random = np.random.default_rng(0)
    positions = (900 + np.cumsum(random.choice([3.8, 5.1], 40))).round(2)
    table = pd.DataFrame(random.uniform(0, 1, (30, 40)).round(4), columns=positions)
    table = table.assign(fat=random.uniform(3, 5, 30).round(2))
    assert draft(table)["spectrum"]["positions"] == positions.tolist()
    turned = table.T.add_prefix("milk_").rename_axis("Wavelength").reset_index()
    task = draft(turned)
    assert task["table"] == {"transposed": True} and list(task["targets"]) == ["fat"]
    assert task["spectrum"]["positions"] == positions.tolist()
    with pytest.raises(ByreError, match="one in each column, but no laboratory values"):
        draft(turned[:-1])


def test_nothing_is_overwritten_unasked(files, tmp_path, capsys):
    (out := tmp_path / "task.toml").write_text("mine")
    command = ["task", "new", str(files / "data.csv"), "--out", str(out)]
    assert main(command) == 1 and "--overwrite" in capsys.readouterr().err and out.read_text() == "mine"
    assert main([*command[:-1], command[2], "--overwrite"]) == 1
    assert main([*command, "--overwrite"]) == 0 and load_task(out).target_name == "ill"


def test_from_one_animals_export_and_a_diary_to_scores(tmp_path):
    """Synthetic: she is warm for two days before each diagnosis, and at last her sensor fails."""
    times = pd.date_range("2026-01-01", periods=9600, freq="15min")
    cases = pd.date_range("2026-01-05 12:00", periods=6, freq="14D")
    ill = np.any([(times > case - pd.Timedelta("2D")) & (times <= case) for case in cases], axis=0)
    temperature = 38.5 + ill + np.random.default_rng(0).normal(0, 0.2, len(ill))
    temperature[-500:] = -89.5
    export = pd.DataFrame(
        {"Datum": times.strftime("%d.%m.%Y"), "Zeit": times.time, "Temperatur [°C]": temperature}
    )
    export.to_csv(tmp_path / "bolus.csv", sep=";", decimal=",", encoding="latin-1", index=False)
    (tmp_path / "vet.csv").write_text("date\n" + "\n".join(cases.strftime("%Y-%m-%d")))

    byre("task", "new", "bolus.csv", "--outcomes", "vet.csv", "--out", "task.toml", cwd=tmp_path)
    options = ["--outcomes", "vet.csv", "--rounds", 12, "--seed", 1, "--out", "run"]
    byre("fleet", "task.toml", "--data", "bolus.csv", *options, cwd=tmp_path)
    (problem,) = json.loads((tmp_path / "run" / "report.json").read_text())["data_problems"]
    assert (problem["count"], problem["of"]) == (500, 9600)
    assert "500 of 9,600 readings" in (tmp_path / "run" / "report.html").read_text()
    assert (
        "500 of 9,600"
        in byre("score", "run", "--data", "bolus.csv", "--out", "pred.csv", cwd=tmp_path).stderr
    )
    scores = pd.read_csv(tmp_path / "pred.csv", index_col="row")["diagnosis"]
    assert scores[ill[scores.index]].mean() > 0.5 > 5 * scores[~ill[scores.index]].median()
    assert scores.index.max() < 9100 + 6


@pytest.mark.parametrize(
    ("name", "count", "first", "plausible"),
    [
        ("CS1.csv", 9767, "2019-11-11 10:34", 9530),
        ("WC1.csv", 22410, "2015-06-04 10:25:50", 7546),
        ("ST1.xlsx", 1111, "2018-07-30 00:02", 1111),
    ],
)
def test_real_bolus_exports(data_dir, tmp_path, name, count, first, plausible):
    (tmp_path / "task.toml").write_text(str(draft_task(data_dir / "messy" / name)), encoding="utf-8")
    compiled = compile_task(load_task(tmp_path / "task.toml"))
    readings = load_readings(compiled, data_dir / "messy" / name)
    assert set(compiled.channels) >= {"breach"} and len(compiled.channels.keys() - {"withdrawal_h"}) in (3, 4)
    at = next(at for at, channel in enumerate(compiled.channels.values()) if channel.unit == "C")
    assert (len(readings), (readings.values[:, at] <= 32767).sum()) == (count, plausible)
    assert compiled.scores_untrained
    assert pd.Timestamp(readings.times_ms[0], unit="ms") == pd.Timestamp(first)


def test_a_date_in_three_columns_is_named_as_the_cause(draft):
    table = pd.DataFrame({"Cow": [1, 2] * 9, "Year": 2026, "Month": 3, "Day": np.repeat(range(1, 10), 2)})
    with pytest.raises(ByreError, match="split over the columns 'Year', 'Month', 'Day'"):
        draft(table.assign(Yield=np.linspace(20, 30, 18)))
