"""Numbers, times and clock changes."""

import numpy as np
import pandas as pd
import pytest

from byre.errors import ByreError
from byre.tables import Column, Format, read_table


@pytest.fixture
def read(save):
    def column(kind, cells, delimiter=";", **format):
        text = f"cow{delimiter}x\n" + "".join(f'a{delimiter}"{cell}"\n' for cell in cells)
        return read_table(save(text), [Column("x", kind)], Format(**format)).frame["x"].to_numpy()

    return column


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234", "38,5"], {}, [1.234, 38.5]),
        (["1,234", "0,125"], {}, [1.234, 0.125]),
        (["1,234", "1,234,567"], {}, [1234, 1234567]),
        (["1.234", "1.234,5"], {}, [1234, 1234.5]),
        (["1.234"], {"delimiter": ","}, [1.234]),
        (["1,234"], {"decimal": ","}, [1.234]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1\u00a0234,5", "\u22122", "1,5E-3", "n/a"], {}, [1234.5, -2, 0.0015, np.nan]),
        (["TRUE", "false", ""], {"delimiter": ","}, [1, 0, np.nan]),
        (["Yes", "no"], {}, [1, 0]),
    ],
)
def test_numbers(read, cells, options, expected):
    np.testing.assert_array_equal(read("number", cells, **options), expected)


def test_another_column_shows_the_decimal_mark(save):
    path = save("a;b\n38,512;6,5\n")
    assert read_table(path, [Column("a", "number")]).frame["a"][0] == 38.512


@pytest.mark.parametrize(
    ("kind", "cells", "options", "message"),
    [
        ("number", ["950", "1,234"], {}, r"line 3, column 'x': '1,234' could .*table\.decimal=,"),
        ("number", ["950", "1,234"], {"delimiter": ","}, r"table\.decimal=,"),
        ("number", ["950", "1.234"], {}, r"table\.decimal=,"),
        ("number", ["38.5"], {"decimal": ","}, "does not fit"),
        ("number", ["1,2,3"], {}, "not a number"),
        ("number", ["1e999"], {}, "too large"),
        ("time", ["01/01/2024", "01/02/2024"], {}, r"line 3, .*'01/02/2024' could .*table\.day_first=true"),
        ("time", ["13/02/2024", "02/14/2024"], {}, "line 3, .*opposite orders"),
        ("time", ["02/14/2024"], {"day_first": True}, "not a real date or time with the day first"),
        ("time", ["24-05-13"], {}, "year first or last"),
        ("time", ["2023-02-29"], {}, "not a real date"),
        ("time", ["2024-02-01 25:00"], {}, "not a real date"),
        ("time", ["yesterday"], {}, "not a date"),
        ("time", ["12"], {}, "not a date"),
        ("time", ["10:34"], {}, "has no date"),
        ("time", ["2024-03-31 01:30"], {"timezone": "Europe/Dublin"}, "never happened"),
        ("time", ["2024-10-27"], {"timezone": "Dublin"}, r"table\.timezone=Europe/Dublin"),
    ],
)
def test_doubt_and_nonsense_are_refused(read, kind, cells, options, message):
    with pytest.raises(ByreError, match=message):
        read(kind, cells, **options)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-05-13T14:30:00Z",
        "2024-05-13 16:30+02:00",
        "2024-05-13T09:00:00-0530",
        "2024-05-13 16:30 CEST",
        "2024/5/13 14:29:59.9999",
        "13.05.24 14:30",
        "5/13/2024 2:30 PM",
        "Mon, 13 May 2024 14:30:00 GMT",
        "May 13, 2024 2:30 pm",
        "20240513T143000",
        "202405131430",
        "1715610600",
        "1715610600000",
        "45425.6041666667",
    ],
)
def test_ways_to_write_a_time(read, cell):
    expected = np.array(["2024-05-13T14:30", "NaT"], "datetime64[ms]")
    np.testing.assert_array_equal(read("time", [cell, "--"]), expected, strict=True)


def test_day_first_settles_the_order(read):
    assert read("time", ["01/02/2024"], day_first=True)[0] == np.datetime64("2024-02-01")
    assert read("time", ["01/02/2024"], day_first=False)[0] == np.datetime64("2024-01-02")


def test_the_zone_applies_only_to_times_without_one(read):
    times = read("time", ["2024-07-01 13:00", "2024-07-01 12:00Z", "1719835200"], timezone="Europe/Dublin")
    assert (times == np.datetime64("2024-07-01T12:00")).all()


def test_half_a_time_is_missing(save):
    path = save("date,time\n2024-05-13,10:00\n2024-05-13,\nNA,NA\n")
    assert read_table(path, [Column("time", "time")]).frame["time"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize("zone", ["Europe/Dublin", "America/New_York"])
@pytest.mark.parametrize("step", ["20min", "1h"])
@pytest.mark.parametrize("order", [["cow", "utc"], ["utc", "cow"]])
@pytest.mark.parametrize("ascending", [True, False])
def test_file_order_settles_the_repeated_hour(save, zone, step, order, ascending):
    utc = pd.date_range("2024-10-26", "2024-11-04", freq=step, unit="ms")
    rows = pd.DataFrame({"cow": np.repeat(["a", "b", "c"], len(utc)), "utc": np.tile(utc, 3)})
    rows["time"] = rows["utc"].dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None)
    rows["doing"] = np.random.default_rng(0).choice(["lying", "grazing", "walking"], len(rows))
    rows = rows.sort_values(order, ascending=ascending)
    columns = [Column("doing", "text"), Column("cow", "text"), Column("time", "time")]
    table = read_table(save(rows.to_csv(index=False)), columns, Format(timezone=zone))
    np.testing.assert_array_equal(table.frame["time"], rows["utc"])
