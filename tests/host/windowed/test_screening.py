"""Wrong units, failing sensors, and names and rows as people have them."""

import numpy as np
import pandas as pd
import pytest

from byre.errors import ByreError
from byre.spectra.table import positions
from byre.tables import Column, read_table
from byre.windowed.readings import load_readings
from byre_node.kernels.readings import BAD
from support.rig import small_table, small_task


@pytest.fixture
def load(save):
    def read(table, *overrides):
        return load_readings(small_task("channels.temp.unit=°C", *overrides), save(table.to_csv(index=False)))

    return read


def test_a_sound_table_has_no_problems(load):
    assert load(small_table(6, 300)).problems == ()


@pytest.mark.parametrize(("first", "count"), [(600, 200), (750, 50)])
def test_one_farm_in_fahrenheit_is_refused_by_name(load, first, count):
    table = small_table(8, 200)
    table.loc[first:799, "temp"] = table["temp"] * 1.8 + 32
    with pytest.raises(
        ByreError, match=rf"line {first + 2}.*Fahrenheit, as do {count} of 200 readings at 'f03'"
    ):
        load(table)


def test_a_sensor_that_fails_is_reported_and_its_good_months_are_kept(load):
    table = small_table(2, 300)
    table.loc[100:499, "temp"] = np.random.default_rng(0).uniform(44, 200, 400)
    readings = load(table)
    (problem,) = readings.problems
    assert (problem.kind, problem.count, problem.of) == ("implausible", 400, 600)
    assert problem.nodes == {"f00": 200, "f01": 200}
    assert (readings.values[:, 0] == BAD).sum() == 400


def test_a_dead_sensor_does_not_stop_the_others(load):
    assert load(small_table(1, 50).assign(temp=85)).problems[0].count == 50


@pytest.mark.parametrize(
    ("overrides", "words"), [((), "stops using"), (["channels.ph.stuck_after=3h"], "neither")]
)
def test_a_stuck_sensor_is_reported(load, overrides, words):
    table = small_table(3, 300)
    table.loc[400:499, "ph"] = 6.123
    (problem,) = load(table, *overrides).problems
    assert (problem.kind, problem.nodes) == ("stuck", {"f01": 100})
    assert words in problem.message


def test_another_unit_within_the_range_is_reported(load):
    table = small_table(5, 100)
    table.loc[table["farm"] == "f02", "ph"] *= 2.2
    (problem,) = load(table, "channels.ph.range=[0, 100]").problems
    assert (problem.kind, problem.nodes) == ("level", {"f02": 100})


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["4,847", "4847", "12", "1.217", "1'217.00"], ["4847", "4847", "12", "1217", "1217"]),
        (["4.847E+03", "3,300000e+02", "12E3"], ["4847", "330", "12E3"]),
        (["Hill Farm", "hill  farm", "HILLFARM", "Hill Farm"], ["Hill Farm"] * 4),
        (["372 123 456", "372 123 456", "372123456"], ["372 123 456"] * 3),
        (["Pen 1 12", "Pen 11 2", "007", "7", "0.125"], ["Pen 1 12", "Pen 11 2", "007", "7", "0.125"]),
    ],
)
def test_a_name_has_one_spelling(save, written, read):
    path = save(pd.DataFrame({"cow": written, "x": 1}).to_csv(index=False))
    assert read_table(path, [Column("cow", "name")]).frame["cow"].tolist() == read


def test_a_tag_that_lost_its_digits_is_refused(save):
    with pytest.raises(ByreError, match=r"line 2.*a spreadsheet has rounded"):
        read_table(save("cow,x\n3.72123E+11,1\n"), [Column("cow", "name")])


def test_wavelengths_as_programs_write_them():
    header = ["960,5", "X960.5", "9.605000e+02", "1,002.5", "1.002,5", "1 002.5 nm", "fat", "B01"]
    assert [position for _, position in positions(header)] == [960.5] * 3 + [1002.5] * 3


def test_order_repeats_and_a_loggers_own_rows_change_nothing(load):
    table = small_table(2, 40)
    idle = pd.DataFrame({"farm": ["f00"], "session": [7]})
    messy = pd.concat([idle, table, table[:9]]).sample(frac=1, random_state=0).reset_index(drop=True)
    clean, found = load(table), load(messy)
    assert (found.values == clean.values).all() and (found.times_ms == clean.times_ms).all()
    assert messy["temp"][found.rows].tolist() == table["temp"].tolist()
    assert list(found.time_texts) == list(clean.time_texts)


def test_local_times_through_a_clock_change(load):
    table = small_table(2, 60)
    utc = pd.Series(np.tile(pd.date_range("2026-10-24 23:00", periods=60, freq="5min", tz="UTC"), 2))
    local = table.assign(time=utc.dt.tz_convert("Europe/Berlin").dt.tz_localize(None))
    clean, found = load(table.assign(time=utc)), load(local, "table.timezone=Europe/Berlin")
    assert (found.values == clean.values).all() and (found.times_ms == clean.times_ms).all()
    with pytest.raises(ByreError, match="if the clocks went back then, name the zone"):
        load(local)
