"""A day's list goes by the farm's own calendar. The readings are synthetic."""

import pandas as pd

from byre_cli.main import main
from support.herds import change, herd_days


def test_a_farms_source_file_says_when_its_day_begins(tmp_path):
    daily = herd_days(cows=12, days=12)
    change(daily, [3], [10], milk_yield=0.5, conductivity=1.4)
    halves = [daily.assign(time=daily["time"] + pd.Timedelta(hours=hour)) for hour in (5, 17)]
    pd.concat(halves).to_csv(tmp_path / "herd.csv", index=False)
    (tmp_path / "source.toml").write_text('timezone = "Pacific/Auckland"')  # where 05:00 is yesterday in UTC
    arguments = [
        "--data",
        tmp_path / "herd.csv",
        "--source",
        tmp_path / "source.toml",
        "--out",
        tmp_path / "out.csv",
    ]
    assert not main(["score", "dairy-herd", *map(str, arguments)])
    found = pd.read_csv(tmp_path / "out.csv")
    by_day = found.groupby(["subject", found["time"].str[:10]])["listed"]
    assert by_day.max()[3, "2026-01-11"] == 1 and by_day.max()[3, "2026-01-10"] == 0
    assert (by_day.nunique() == 1).all()
