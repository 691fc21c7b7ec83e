"""The simulator's tables, rates, faults and scripts."""

import numpy as np
import pandas as pd
import pytest

from byre.errors import ByreError
from byre.tables import Column, read_table
from byre_emulation.simulator import Fever, Outbreak, SlowIllness, simulate
from byre_emulation.simulator.illness import KINDS, draw_cases
from byre_emulation.simulator.timeline import DAY

HOUR = pd.Timedelta(hours=1)


@pytest.fixture(scope="module")
def fleet():
    return simulate(farms=20, cows=4, days=10, seed=1, case_rate=20)


def test_a_seed_gives_one_fleet_with_or_without_bursts():
    plain = simulate(2, 3, 2, seed=5, case_rate=50).readings
    with_bursts = simulate(2, 3, 2, seed=5, case_rate=50, bursts=True).readings
    pd.testing.assert_frame_equal(plain, with_bursts.drop(columns="accel"))
    assert not plain.equals(simulate(2, 3, 2, seed=6, case_rate=50).readings)


def test_every_cow_has_every_tick_and_shares_the_barn(fleet):
    readings = fleet.readings
    assert readings["time"].dtype == "datetime64[ms]"
    assert len(readings) == 20 * 4 * 10 * DAY
    assert (readings.groupby(["farm", "cow"])["time"].diff().dropna() == HOUR / 12).all()
    shared = readings.groupby(["farm", "time"])[["nh3_ppm", "humidity_pct", "hygiene_score"]]
    assert (shared.nunique(dropna=False) == 1).all(axis=None)


def test_healthy_values_lie_inside_dairy_limits():
    readings = simulate(9, 6, 14, case_rate=0, faults=False).readings
    limits = {
        "body_temp_c": (37.9, 39.5),
        "activity_g": (0, 2.5),
        "milk_ph": (6.4, 6.8),
        "nh3_ppm": (0, 25),
        "rumination_min": (420, 600),
        "conductivity_ms": (4, 8),
        "somatic_cells": (0, 400),
        "water_l": (50, 150),
        "body_condition": (2.5, 3.5),
        "milk_yield_l": (8, 55),
        "feed_kg": (10, 30),
        "milking_interval_h": (6, 16),
        "vaccination_days": (0, 365),
        "humidity_pct": (50, 80),
        "hygiene_score": (2, 5),
    }
    inside = {name: readings[name].dropna().between(*bounds).mean() for name, bounds in limits.items()}
    assert all(share > 0.95 for share in inside.values()), inside
    assert readings[["diagnosis", "treatment"]].isna().all(axis=None)
    assert readings["body_temp_c"].max() > 39.5, "heat and oestrus should trip a fixed limit now and then"


def test_cases_come_at_the_documented_rates():
    rng = np.random.default_rng(0)
    farms = [draw_cases(rng, cows=4, ticks=365 * DAY, case_rate=1, alpha=0.5) for _ in range(2000)]
    per_100_cow_years = pd.Series([case.kind for cases in farms for case in cases]).value_counts() / 80
    expected = {name: kind.cases_per_100_cow_years for name, kind in KINDS.items()}
    assert per_100_cow_years.to_dict() == pytest.approx(expected, rel=0.12)


def test_only_the_garbled_farm_misreports_its_diagnoses(fleet):
    cases, readings = fleet.cases, fleet.readings
    assert (cases["diagnosed"] - cases["onset"]).between(12 * HOUR, 48 * HOUR).all()
    true = cases.loc[cases["diagnosed"] <= readings["time"].max(), ["farm", "cow", "diagnosed"]]
    recorded = readings.loc[readings["diagnosis"] == 1, ["farm", "cow", "time"]]
    wrong = set(true.itertuples(index=False, name=None)) ^ set(recorded.itertuples(index=False, name=None))
    assert {farm for farm, *_ in wrong} == set(fleet.farms.query("quirk == 'garbled_records'")["farm"])
    assert set(readings["treatment"].dropna()) == {"penicillin", "ceftiofur", "oxytetracycline", "cephapirin"}


def test_faults_are_where_the_truth_says(fleet):
    farms = fleet.farms.set_index("farm")
    assert sorted(farms["quirk"][farms["quirk"] != "none"]) == ["faulty_probes", "garbled_records"]
    by_farm = fleet.readings.groupby("farm")
    assert farms["quirk"][by_farm["body_temp_c"].median().idxmin()] == "faulty_probes"
    counts = by_farm[["activity_g", "milk_ph", "nh3_ppm"]].count().stack()
    assert set(counts[counts == 0].index) == set(farms["missing_sensor"].dropna().items())
    assert (fleet.readings["body_temp_c"] == 85).any()
    assert (simulate(7, 1, 1).farms["quirk"] == "none").all()


def effect(script, column, days):
    """What a script adds to each cow's column, by day."""
    before, after = (
        simulate(2, 5, days, case_rate=0, faults=False, scripts=given) for given in ([], [script])
    )
    rows = after.readings
    day = (rows["time"] - rows["time"].min()).dt.days
    return (rows[column] - before.readings[column]).groupby([day, rows["cow"]]).mean().unstack()


def test_a_scripted_fever_strikes_one_cow_on_time():
    added = effect(Fever("farm-01", "1002", at="2026-03-03 00:00"), "body_temp_c", days=2)
    assert added["1002"].tolist() == pytest.approx([0, 2], abs=0.06)
    assert (added.drop(columns="1002") == 0).all(axis=None)


def test_an_outbreak_takes_most_of_one_herd():
    added = effect(Outbreak("farm-02", at=1), "body_temp_c", days=3)
    assert (added.loc[0] == 0).all()
    assert [cow[0] for cow in added.columns[added.loc[2] > 0]] == ["2"] * 4


def test_a_slow_illness_grows_a_little_each_day():
    added = effect(SlowIllness("farm-01", "1001", at=0, days=10), "body_temp_c", days=10)["1001"]
    assert added.diff().dropna().between(0.05, 0.09).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"farms": 0}, "0 farms"),
        ({"case_rate": -1}, "case_rate"),
        ({"start": "soon"}, "not a time"),
        ({"farms": 5000}, "over the limit"),
        ({"scripts": [Outbreak("farm-99", 1)]}, "no farm 'farm-99'"),
        ({"scripts": [Fever("farm-01", "7", 1)]}, "no cow '7'"),
        ({"scripts": [Fever("farm-01", "1001", 21)]}, "outside the run"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(ByreError, match=message):
        simulate(**arguments)


def test_bursts_hold_gravity_and_a_fever_shows_as_tremor():
    run = simulate(1, 2, 1, bursts=True, case_rate=0, faults=False, scripts=[Fever("farm-01", "1001", 0)])
    bursts = np.stack(run.readings["accel"].tolist())
    assert (bursts.shape[1:], bursts.dtype) == ((3, 64), np.int16)
    assert np.linalg.norm(bursts.mean(axis=2), axis=1) == pytest.approx(1000, abs=60)
    centred = bursts - bursts.mean(axis=2, keepdims=True)
    power = (abs(np.fft.rfft(centred * np.hanning(64))) ** 2).sum(axis=1)
    peak_hz = np.fft.rfftfreq(64, 1 / 25)[power.argmax(axis=1)]
    clear = power.max(axis=1) > 10 * np.median(power, axis=1)
    ill = (run.readings["cow"] == "1001").to_numpy()

    def share(rows, low_hz, high_hz):
        return (clear & (low_hz < peak_hz) & (peak_hz < high_hz))[rows].mean()

    assert share(~ill, 0.7, 1.3) > 0.15
    assert share(~ill, 1.4, 2.8) > 0.1
    assert share(ill, 2.9, 6.3) > 5 * share(~ill, 2.9, 6.3)


def test_the_csv_reads_back(tmp_path):
    run = simulate(2, 2, 1, start="2026-05-01 13:07+02:00", bursts=True)
    run.to_csv(tmp_path / "readings.csv")
    kinds = {"cow": "text", "time": "time", "body_temp_c": "number", "water_l": "number", "accel": "text"}
    frame = read_table(tmp_path / "readings.csv", [Column(*pair) for pair in kinds.items()]).frame
    pd.testing.assert_frame_equal(frame.drop(columns="accel"), run.readings[list(kinds)[:-1]])
    assert frame["time"][0] == pd.Timestamp("2026-05-01 11:05")
    assert frame["accel"][0].split() == [str(value) for value in run.readings["accel"][0].ravel()]
