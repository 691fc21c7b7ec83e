"""Diagnoses from a file of their own."""

import pandas as pd
import pytest

from byre.errors import ByreError
from byre.windowed.outcomes import load_with_outcomes
from byre.windowed.readings import load_readings
from byre_node.kernels.readings import TOP
from support.rig import small_task


@pytest.fixture
def join(tmp_path):
    """Gives each outcome as it was placed, and the problems. Ann is on both farms."""

    def run(text, *overrides, period="5min", starts=("2026-03-01",)):
        compiled = small_task(
            "table.subject=cow", "targets.ill.source=outcomes", f"window.period={period}", *overrides
        )
        paths = [tmp_path / f"{start}.csv" for start in starts]
        for path, start in zip(paths, starts, strict=True):
            times = pd.date_range(start, periods=60 if period == "1d" else 600, freq=period.replace("d", "D"))
            cows = [("North", "4847"), ("North", "Ann"), ("South", "Ann")]
            rows = [(*cow, time, 38 + i % 2, 6 + i % 2) for cow in cows for i, time in enumerate(times)]
            pd.DataFrame(rows, columns=["farm", "cow", "time", "temp", "ph"]).to_csv(path, index=False)
        (tmp_path / "vet.csv").write_text(text)
        parts = load_with_outcomes(compiled, paths, tmp_path / "vet.csv")
        found = [
            [
                (
                    part.nodes[at],
                    part.subjects[at],
                    f"{pd.Timestamp(part.times_ms[at], unit='ms'):%d %H:%M}",
                    label,
                )
                for at, label in enumerate(part.values[:, compiled.node.label_channel])
                if label <= TOP
            ]
            for part in parts
        ]
        return *found, [problem.message for problem in parts[0].problems]

    return run


def test_dates_times_and_names_as_a_vet_writes_them(join):
    text = "Farm;Cow;Date;Result\nnorth;4.847;01.03.2026;yes\nSOUTH;ann;02.03.2026 08:07;0\n"
    text += "North;Ann;04.03.2026 09:01;1\n"
    placed = [
        ("North", "4847", "01 12:00", 1),
        ("North", "Ann", "04 09:01", 1),
        ("South", "Ann", "02 08:05", 0),
    ]
    assert join(text) == (placed, [])


def test_a_date_joins_that_days_reading(join):
    assert join("cow,date\n4847,2026-03-05\n", period="1d")[0] == [("North", "4847", "05 00:00", 1)]


def test_a_case_outweighs_a_check_and_names_of_illnesses_are_listed(join):
    placed, (note,) = join("cow,date,diagnosis\n4847,2026-03-01,Foul foot\n4847,2026-03-01,healthy\n")
    assert placed == [("North", "4847", "01 12:00", 1)] and "'Foul foot' counts as a case" in note


def test_strangers_and_distant_dates_are_named(join):
    text = "farm,cow,date\nNorth,Ann,2026-03-01\nNorth,Bess,2026-03-01\nEast,Ann,2026-03-01\n"
    text += "South,Ann,2016-03-01\n"
    placed, (unknown, distant) = join(text)
    assert len(placed) == 1 and "line 3: 2 of 4" in unknown and "'North, Bess', 'East, Ann'" in unknown
    assert "line 5: 1 of 4 outcomes are far in time" in distant


def test_each_outcome_joins_one_file(join):
    training, test, _ = join(
        "cow,date\n4847,2026-03-01\n4847,2026-03-11\n", starts=("2026-03-01", "2026-03-10")
    )
    assert [each[2] for each in training] == ["01 12:00"] and [each[2] for each in test] == ["11 12:00"]


def test_more_than_a_board_keeps_are_all_used(join):
    times = pd.date_range("2026-03-01 00:05", periods=450, freq="5min")
    found, problems = join("cow,time\n" + "".join(f"4847,{time}\n" for time in times))
    assert len(found) == 450 and not problems


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cow,date\nAnn,2026-03-01\n", "line 2: this could be about several farms"),
        ("cow,date\nBess,2026-03-01\n", "have no readings ('Bess'); make the names and dates agree"),
        (
            "cow,date,value\n4847,2026-03-01,\n4847,2026-03-02,1\n",
            "line 2, column 'value': the cell is empty",
        ),
        ("farm,date\nNorth,2026-03-01\n", "no column 'animal'"),
    ],
)
def test_what_is_unclear_is_refused(join, text, words):
    with pytest.raises(ByreError) as refusal:
        join(text)
    assert words in str(refusal.value)


def test_the_task_and_the_option_go_together(join, save):
    with pytest.raises(ByreError, match='a target with source = "outcomes"'):
        join("cow,date\n4847,2026-03-01\n", "targets.ill.source=column")
    with pytest.raises(ByreError, match="give --outcomes FILE"):
        load_readings(
            small_task("targets.ill.source=outcomes"), save("farm,time,temp,ph\na,2026-03-01,38,6\n")
        )
