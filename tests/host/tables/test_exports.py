"""Rumen bolus exports as their makers write them (Denwood et al. 2018)."""

import pandas as pd
import pytest

from byre.tables import Column, read_header, read_table


def test_a_german_export(data_dir):
    path = data_dir / "messy/CS1.csv"
    assert read_header(path) == ["Datum", "Zeit", "Temperatur [°C]", "pH Wert"]
    columns = [Column("Datum", "time"), Column("temperatur", "number"), Column("ph_wert", "number")]
    frame = read_table(path, columns).frame
    assert len(frame) == 9767
    assert frame["Datum"].iloc[[0, -1]].tolist() == list(
        pd.to_datetime(["2019-11-11 10:34", "2020-01-18 06:05"])
    )
    assert frame[["temperatur", "ph_wert"]].mean().tolist() == pytest.approx([38.949, 6.357], abs=5e-4)


def test_an_export_with_a_wide_title(data_dir):
    path = data_dir / "messy/WC1.csv"
    assert read_header(path)[:2] == ["Sample Number", "Logged At"]
    frame = read_table(path, [Column("Logged At", "time"), Column("Temperature", "number")]).frame
    assert len(frame) == 22412
    assert frame["Temperature"].between(35, 43).sum() == 7540
    assert frame["Logged At"][0] == pd.Timestamp("2015-06-04 10:25:50")


def test_a_workbook_export(data_dir):
    frame = read_table(
        data_dir / "messy/ST1.xlsx", [Column("timestamp", "time"), Column("ph", "number")]
    ).frame
    assert len(frame) == 1111
    assert frame.iloc[0].tolist() == [pd.Timestamp("2018-07-30 00:02"), 6.17]
