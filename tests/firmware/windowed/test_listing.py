"""The first-week score and the day's list, on a node with no model, no labels and no link."""

import numpy as np
import pandas as pd
import pytest

from byre.coordinator.events import unpack_alerts
from byre.task.words import describe_alert
from byre_node.kernels.numbers import ZERO
from byre_node.kernels.signs import weigh_signs
from support.herds import DAY, START, change, herd_days, herd_task
from support.rig import Farm, small_task


def told(compiled, folder, *tables):
    """The listings and the herd's alerts. The node is restarted between tables."""
    for table in tables:
        Farm(compiled, folder).feed(table)
    rows = [
        (
            subject,
            (pd.Timestamp(time_ms, unit="ms") - START) // DAY,
            describe_alert(compiled, kind, about, value),
        )
        for time_ms, subject, kind, ended, about, value in unpack_alerts(
            compiled, (folder / "alerts").read_bytes()
        )
        if kind in ("risk", "herd change") and not ended
    ]
    return pd.DataFrame(rows, columns=["cow", "day", "text"])


def text_of(found, cow, day):
    return "".join(found.loc[(found["cow"] == str(cow)) & (found["day"] == day), "text"])


def test_each_condition_is_named_with_its_reason_in_the_first_week(tmp_path):
    table = herd_days(days=7).assign(days_in_milk=100)
    table.loc[table["cow"].isin(["1", "2", "3", "4"]), ["milk_yield", "conductivity", "activity"]] = (
        30,
        6,
        400,
    )
    table.loc[table["cow"] == "4", "days_in_milk"] = 5
    change(table, [1], [5], milk_yield=0.75, conductivity=1.15)
    change(table, [2, 4], [5], activity=2)
    change(table, [3], [5], milk_yield=0.8, activity=0.6)
    found = told(herd_task(), tmp_path, table)
    assert text_of(found, 1, 5) == "Possible mastitis: yield down 25%, conductivity up"
    assert text_of(found, 2, 5) == "Possible heat: activity up 100%"
    assert text_of(found, 3, 5) == "Generally unwell: yield down 20%, activity down"
    assert not text_of(found, 4, 5), "five days after calving is too soon for a heat"


@pytest.mark.parametrize("per_hundred", [2, 10])
def test_the_list_has_the_chosen_size_and_an_outbreak_lists_more(tmp_path, per_hundred):
    table = herd_days(cows=80, days=50)
    change(table, range(25), [49], milk_yield=0.75)
    found = told(herd_task(f"alerts.per_hundred={per_hundred}"), tmp_path, table)
    assert found["day"].between(7, 48).sum() / (80 * 42) == pytest.approx(per_hundred / 100, rel=0.2)
    assert set(found.loc[found["day"] == 49, "cow"]) >= set(map(str, range(25)))


def test_what_the_whole_herd_does_is_one_alert_and_lists_no_more_cows(tmp_path):
    table = herd_days(cows=80, days=21)
    change(table, range(80), [20], milk_yield=0.85)
    change(table, [7], [20], milk_yield=0.8)
    found = told(herd_task(), tmp_path, table)
    assert found.loc[found["cow"] == "", ["day", "text"]].to_numpy().tolist() == [
        [20, "The whole herd: yield down 15%"]
    ]
    assert text_of(found, 7, 20) and (found["day"] == 20).sum() <= 12


def test_the_order_of_a_days_cows_and_a_restart_change_nothing(tmp_path):
    table, compiled = herd_days(), herd_task()
    plain = told(compiled, tmp_path / "plain", table)
    farm = Farm(compiled, tmp_path / "mixed")
    for row in (
        table[: 40 * 20].sample(frac=1, random_state=0).sort_values("time", kind="stable").itertuples()
    ):
        slot = (row.time.timestamp() * 1000 - 1_800_000_000_000) / compiled.node.period_ms
        farm.take(
            slot, row.cow, milk_yield=row.milk_yield, conductivity=row.conductivity, activity=row.activity
        )
    farm.node.pipeline.save()
    assert len(plain) > 30
    pd.testing.assert_frame_equal(told(compiled, tmp_path / "mixed", table[40 * 20 :]), plain)


def test_two_hourly_readings_show_a_nights_heat_by_morning(tmp_path):
    rng, times = np.random.default_rng(0), pd.date_range(START, periods=12 * 6 + 3, freq="2h")
    table = pd.DataFrame(
        [("f", str(cow), time) for time in times for cow in range(30)], columns=["farm", "cow", "time"]
    )
    table["activity"] = rng.normal(40, 5, len(table)) + 12 * np.sin(table["time"].dt.hour / 24 * 2 * np.pi)
    table.loc[(table["cow"] == "3") & (table["time"] >= times[-4]), "activity"] += 50
    found = told(herd_task(), tmp_path, table)
    assert found.loc[found["cow"] == "3", "text"].iloc[-1].startswith("Possible heat: activity up")
    assert found.loc[found["cow"] == "3", "day"].iloc[-1] >= 5 and len(found) < 20


def test_a_board_lists_a_fever_below_the_limit_by_her_baseline(tmp_path):
    compiled = small_task(
        *("table.subject=cow", "herd.max_animals=10", "window.baseline_readings=24", "privacy.epsilon=off"),
        *("channels.temp.features=['deviation']", "channels.temp.tolerance=0.5", "channels.temp.unit=C"),
    )
    rng, times = np.random.default_rng(0), pd.date_range(START, periods=150, freq="5min")
    table = pd.DataFrame(
        [("f", str(cow), time) for time in times for cow in range(10)], columns=["farm", "cow", "time"]
    )
    table["temp"] = 38 + table["cow"].astype(int) / 10 + rng.normal(0, 0.1, len(table))
    table.loc[(table["cow"] == "0") & (table["time"] >= times[140]), "temp"] += 1.2
    assert "Generally unwell: temperature up 0." in text_of(told(compiled, tmp_path, table), 0, 0)


def test_the_kernel_agrees_with_numpy():
    rng = np.random.default_rng(0)
    for _ in range(200):
        signs, weights = (
            rng.integers(-900, 900, 5),
            rng.integers(-16, 17, (4, 5)) * (rng.random((4, 5)) < 0.6),
        )
        weights[:, 0] |= 1
        mask, least = int(rng.integers(1, 16)), int(rng.integers(0, 200))
        terms = [x for (c, i), w in np.ndenumerate(weights) if w for x in (c, 2 * i + (w < 0), abs(int(w)))]
        towards = signs * np.sign(weights)
        totals = (np.minimum(towards, 768) ** 2 * abs(weights) * (towards > least) >> 4).sum(axis=1)
        best = max(8 * totals[c] + c for c in range(4) if mask >> c & 1)
        assert weigh_signs((signs + ZERO).tolist(), terms, len(terms), mask, least) == best
