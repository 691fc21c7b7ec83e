import csv
import os

import pandas as pd
import pytest

from byre.errors import ByreError
from byre.tables import Column, read_table, write_csv

FORMULAS = ["=1+1", "+cow", "-2+3", "@SUM(A1)", "'=quoted"]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path, dtype):
    path = tmp_path / "out.csv"
    write_csv(pd.DataFrame({"=name": pd.Series([*FORMULAS, "-3"], dtype=dtype), "x": -1.5}), path)
    rows = list(csv.reader(path.read_text().splitlines()))
    assert rows == [["'=name", "x"], *([f"'{text}", "-1.5"] for text in FORMULAS), ["-3", "-1.5"]]


@pytest.mark.parametrize("name", ["out.csv", "new/out.csv.gz"])
def test_text_comes_back_as_it_was(tmp_path, name):
    farms = [*FORMULAS, "Søren, Jr", "007"]
    write_csv(pd.DataFrame({"farm": farms, "x": 1}), tmp_path / name)
    assert read_table(tmp_path / name, [Column("farm", "text")]).frame["farm"].tolist() == farms


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ByreError, match="No space left"):
        write_csv(pd.DataFrame({"x": [1]}), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(ByreError, match="cannot be written"):
        write_csv(pd.DataFrame({"x": [1]}), tmp_path)
