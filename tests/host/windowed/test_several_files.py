"""Readings from several files, and from an export with bad cells."""

import numpy as np
import pytest

from byre.errors import ByreError
from byre.task import compile_task, load_task
from byre.windowed.export_rows import OneAnimal, read_export
from byre.windowed.readings import load_readings

TASK = """
[table]
time = "time"
[window]
period = "1h"
size = 2
[channels.water]
column = "Water"
unit = "L a day"
range = [0, 200]
features = ["mean"]
[targets.diagnosis]
source = "outcomes"
"""


@pytest.fixture
def task(tmp_path):
    (tmp_path / "task.toml").write_text(TASK)
    return lambda *overrides: compile_task(load_task(tmp_path / "task.toml", overrides))


@pytest.fixture
def export(tmp_path):
    def write(name, hours, value, minute=0, title="", header="time,water"):
        (path := tmp_path / "exports" / name).parent.mkdir(exist_ok=True)
        path.write_text(
            f"{title}{header}\n" + "".join(f"2026-03-13 {hour:02}:{minute:02},{value}\n" for hour in hours)
        )
        return path

    return write


def litres(compiled, readings):
    return np.round(compiled.channels["water"].value(readings.values[:, 0].astype(float)), 1).tolist()


def test_where_weekly_files_overlap_the_later_stands(task, export):
    export("b_first.csv", range(3), 50)
    folder = export("a_second.csv", range(2, 5), 10, header="time,water (gal)").parent
    assert litres(task(), load_readings(task(), folder, labelled=False)) == [50, 50, 37.9, 37.9, 37.9]


@pytest.mark.parametrize("minute", [0, 5])
def test_two_animals_files_are_not_one_animal(task, export, minute):
    paths = [export("a.csv", range(6), 50), export("b.csv", range(6), 60, minute)]
    with pytest.raises(ByreError, match=r"same hours.*file_name"):
        load_readings(task(), paths, labelled=False)
    guard = OneAnimal(task(), {})
    guard.check("a.csv", next(read_export(task(), paths[0], "north")), np.ones(6, bool))
    with pytest.raises(ByreError, match="same hours"):
        guard.check("b.csv", next(read_export(task(), paths[1], "north")), np.ones(6, bool))
    apart = task("table.subject=cow", "table.file_name={animal}")
    assert list(load_readings(apart, paths, labelled=False).subjects.categories) == ["a", "b"]


def test_titles_tell_two_animals_apart(task, export):
    paths = [
        export(f"{name}.csv", hours, 50, title=f"Animal name,{name}\n\n")
        for name, hours in (("a", [1, 2]), ("b", [8]))
    ]
    with pytest.raises(ByreError, match=r"is about 'a' and .* is about 'b'.*subject = \"Animal name\""):
        load_readings(task(), paths, labelled=False)
    (piece,) = read_export(task("table.subject=Animal name"), paths[1], "north")
    assert list(piece.readings.subjects) == ["b"]


def test_an_export_with_bad_cells_gives_the_rest(task, tmp_path):
    rows = ["01:00,Err,", "02:00,50,mastitis", "03:00,60,who knows", "03:00,70,", "99:00,80,"]
    (path := tmp_path / "log.csv").write_text(
        "time,water,diagnosis\n" + "".join(f"2026-03-13 {row}\n" for row in rows)
    )
    (piece,) = read_export(task(), path, "north")
    assert litres(task(), piece.readings) == [50, 70] and len(piece.readings.problems) == 4
    assert piece.readings.values[0, task().node.label_channel] == 1
