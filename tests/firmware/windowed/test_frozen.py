"""A sensor that freezes is a fault by default, and a channel that rightly sits still is not."""

import numpy as np
import pandas as pd
import pytest

from byre.task import compile_task
from byre.task.loading import restore_task
from byre_node.kernels.readings import RING, STUCK, TOP
from support.rig import Farm

HOURS = {"30s": 1 / 120, "5min": 1 / 12, "1h": 1, "2h": 2, "1d": 24}


@pytest.fixture
def feed(tmp_path):
    """Gives the places of the values at which a fault began and ended, and of those that were not kept."""

    def run(period, values, a_slot=1, **channel):
        sensor = {"range": [0, 1500], "features": ["mean"]} | channel
        settings = {"table": {"node": "farm", "time": "time"}, "window": {"period": period, "size": 12}}
        settings |= {"name": "t", "channels": {"x": sensor}, "targets": {"ill": {}}}
        farm = Farm(
            compile_task(restore_task(settings, "test")), tmp_path / str(len(list(tmp_path.iterdir())))
        )
        node, found, at = farm.node, {STUCK: [], 3: [], "dropped": []}, 0
        node.alerts.add = lambda _time, _subject, code, *_: found.get(code, []).append(at)
        for at, value in enumerate(values):
            farm.take(at // a_slot, x=value)
            ring = node.pipeline.herd.state(0)[node.task.animal_rules[0] + RING :][:12]
            if min(ring) > TOP:
                found["dropped"].append(at)
        return found.values()

    return run


def lively(count):
    return np.random.default_rng(0).uniform(20, 60, count).tolist()


@pytest.mark.parametrize("period", ["30s", "5min", "1h", "2h"])
def test_a_sensor_that_freezes_for_two_days_is_a_fault_and_is_not_learned_from(feed, period):
    frozen = round(48 / HOURS[period])
    (began,), (ended,), dropped = feed(period, lively(30) + [40] * frozen + lively(30))
    assert 24 <= (began - 30) * HOURS[period] <= 48
    assert began < 30 + frozen < ended and 29 + frozen in dropped


def test_daily_tasks_wait_for_eight_days_unless_their_readings_are_finer(feed):
    assert next(iter(feed("1d", lively(30) + [40] * 8))) == [37]
    assert next(iter(feed("1d", lively(30) + [40] * 24, a_slot=12)))


def test_a_sensor_with_limits_need_not_have_been_seen_to_change(feed):
    assert next(iter(feed("5min", [7] * 576, limits={"max": 25}))) == [312]
    assert not any(feed("5min", [7] * 576, limits={"max": 25}, stuck_after="0s"))


@pytest.mark.parametrize(
    "values",
    [
        lively(48) + [0] * 200,  # ammonia in a barn that is aired
        lively(48) + [1500] * 200,  # a sensor at the top of its scale
        np.repeat(np.arange(100, 110), 24),  # days in milk
        np.repeat([31, 33, 30, 30, 30, 32, 29, 35, 31, 31], 24),  # a day's yield on each of its rows
        [2] * 100 + [3] * 100,  # her lactation's number
        (lively(12) + [0] * 12) * 9,  # a count that rests at night
    ],
)
def test_a_channel_that_rightly_sits_still_is_left_alone(feed, values):
    assert not any(feed("1h", values))


def test_sound_sensors_in_real_exports_raise_no_fault(feed, data_dir):
    daily = pd.read_csv(data_dir / "mastitis" / "cow_days.csv")
    for name in ("conductivity", "activity", "milk_yield"):
        assert not any(feed("1d", daily[name].dropna()[:700]))
    collars = pd.read_excel(data_dir / "herd-exports" / "collars" / "February 4 2019.xlsx", engine="calamine")
    cow = collars[collars["Cow Number"] == 2131]
    for name in ("Raw Activity Data", "Lactation Number", "Days in Lactation", "Daily Activity"):
        assert not any(feed("2h", cow[name].dropna()))
