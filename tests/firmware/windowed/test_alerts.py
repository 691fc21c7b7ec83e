"""Limits, sensor checks, audit triggers, baselines and labels."""

import numpy as np
import pytest

from byre.coordinator.events import pack_subject
from byre.task import compile_task, load_task
from byre_node.kernels.readings import MISSING
from byre_node.privacy.history import minute_of
from support.rig import PERIOD_MS, START_MS, Farm, small_table, small_task

DAIRY = compile_task(load_task("dairy-risk"))
DAY = 288
BREACHES = {
    "body_temp_c": (39.5, 39.6),
    "activity_g": (2.5, 2.6),
    "milk_ph": (6.4, 6.39),
    "nh3_ppm": (25, 25.1),
    "rumination_min": (360, 350),
    "conductivity_ms": (8, 8.1),
    "somatic_cells": (400, 401),
    "water_l": (50, 49),
    "body_condition": (3.5, 3.75),
    "milk_yield_l": (30, 23.5),
    "feed_kg": (20, 17.8),
    "humidity_pct": (80, 81),
    "hygiene_score": (2, 1.9),
    "milking_interval_h": (16, 16.5),
    "vaccination_days": (300, 366),
    "withdrawal_h": (0, 48),
}


def test_the_profile_has_all_of_table_one():
    assert BREACHES.keys() == DAIRY.task.channels.keys()


@pytest.mark.parametrize("name", sorted(BREACHES.keys() - {"withdrawal_h"}))
def test_a_breach_alerts_once_with_no_model(tmp_path, name):
    farm, (within, beyond) = Farm(DAIRY, tmp_path), BREACHES[name]
    for slot, value in enumerate([within] * 4 + [beyond] * 3):
        farm.take(slot, "daisy", **{name: value})
        farm.take(slot, "bella", **({name: value} if DAIRY.channels[name].scope == "barn" else {}))
    subject = "" if DAIRY.channels[name].scope == "barn" else "daisy"
    assert farm.alerts() == [(4, subject, "limit", False, name)]


def test_a_breach_alerts_whatever_the_model_says_and_does_not_flap(tmp_path):
    farm = Farm(small_task(), tmp_path).give_model(np.full(64, -100), threshold=0.5)
    for slot, temp in enumerate([39, 42, 39, 42, 39, 39, 39, 39, 42]):
        farm.take(slot, temp=temp)
    assert farm.node.scorer.probability < 100
    assert [(slot, ended) for slot, _, _, ended, _ in farm.alerts()] == [(1, False), (7, True), (8, False)]


def test_each_treatment_is_reported_however_short_or_late(tmp_path):
    farm = Farm(DAIRY, tmp_path)
    for hour, hours in ((0, 96), (24, 36), (25, 0), (10, 72)):
        farm.take(12 * hour, "daisy", withdrawal_h=hours)
    for hour in range(26, 110):
        farm.take(12 * hour, "daisy")
    assert farm.alerts() == [(12 * hour, "daisy", "limit", False, "withdrawal_h") for hour in (0, 24, 10)]


def test_a_vaccination_falls_due_by_itself(tmp_path):
    farm = Farm(DAIRY, tmp_path)
    for day in range(100):
        farm.take(DAY * day, "daisy", **({} if day else {"vaccination_days": 300}))
    assert [(slot / DAY, about) for slot, *_, about in farm.alerts()] == [(66, "vaccination_days")]


@pytest.mark.parametrize(
    ("values", "kind"),
    [([85], "sensor fault"), ([38.5] * 40, "sensor stuck"), ([None] * 30, "sensor silent")],
)
def test_a_failed_sensor_is_masked_and_reported_and_the_rest_carry_on(tmp_path, values, kind):
    farm = Farm(DAIRY, tmp_path).give_model()
    for slot, temp in enumerate([38.4, *values]):
        scored = farm.take(
            slot, "daisy", milk_ph=6.6 + slot % 2 / 100, **({"body_temp_c": temp} if temp else {})
        )
    assert [alert[2:] for alert in farm.alerts()] == [(kind, False, "body_temp_c")]
    assert scored == (len(values) > 5)
    assert not scored or farm.node.pipeline.window[0] == MISSING


def test_sustained_risk_raises_one_trigger(tmp_path):
    compiled = small_task("model.depth=1", "window.size=1", "alerts.calm=10")
    farm = Farm(compiled, tmp_path).give_model(np.tile([-20, 20], 16), threshold=0.7)
    course = [0] * 3 + [1, 1, 0] + [1] * 50 + [0] * 5 + [1] * 20 + [0] * 12 + [1] * 3
    for slot, ill in enumerate(course):
        farm.take(slot, temp=40.9 if ill else 36, ph=8 if ill else 5)
    assert [(slot, kind, ended) for slot, _, kind, ended, _ in farm.alerts()] == [
        (8, "risk", False),
        (90, "risk", True),
        (95, "risk", False),
    ]
    assert farm.alerts()[0][4] in ("temp.mean", "ph.mean")


def test_a_model_with_too_little_evidence_shows_no_score(tmp_path):
    farm = Farm(small_task("window.size=1"), tmp_path).give_model(ready=False)
    assert not farm.take(0, temp=39)
    assert not farm.node.scores.batch


def test_a_farm_can_keep_its_scores_to_itself(tmp_path):
    farm = Farm(small_task("window.size=1", "privacy.share=alerts"), tmp_path).give_model(threshold=0.0001)
    assert all(farm.take(slot, temp=39) for slot in range(5))
    assert not farm.node.scores.batch
    assert [alert[2] for alert in farm.alerts()] == ["risk"]


def test_slow_illness_is_not_absorbed_into_her_baseline(tmp_path):
    compiled = small_task(
        "channels.temp.features=['deviation']", "channels.temp.tolerance=0.5", "window.size=12"
    )
    farm, rng = Farm(compiled, tmp_path), np.random.default_rng(0)

    def deviation_after(first_day, days, rise):
        for slot in range(days * DAY):
            farm.take(first_day * DAY + slot, temp=37.9 + rise * slot / (days * DAY) + rng.normal(0, 0.1))
        farm.give_model().take((first_day + days) * DAY - 1)
        farm.node.model.ready = False
        return (farm.node.pipeline.window[0] - 16384) * 2 * 9 / 32767

    assert deviation_after(0, 6, 0) == pytest.approx(0, abs=0.08)
    assert deviation_after(6, 14, 0.8) > 0.65


def labels_of(farm):
    node = farm.node
    node.history.seal()
    outcomes, found = node.labels.outcomes(), ""
    for unit in node.history.units(node.ledger.blocks()):
        node.labels.apply(unit, minute_of(unit), outcomes, len(outcomes), node.pipeline.now_minute)
        found += {0: "0", 1: "1"}.get(unit[4], "?")
    return found


def test_outcomes_that_come_late_label_the_windows_that_they_cover(tmp_path):
    target = "targets.ill={source='outcomes', before='1h', after='20min', recovery='40min'}"
    farm = Farm(small_task(target), tmp_path).feed(small_table(1, 96).drop(columns="ill"))
    assert labels_of(farm) == "0" * 21 + "???"

    def record(slot, value, subject="herd"):
        farm.node.labels.record(pack_subject(subject), START_MS + slot * PERIOD_MS, value)

    record(31, 1)
    assert labels_of(Farm(farm.compiled, tmp_path)) == "0000" + "11111" + "??" + "0" * 10 + "???"
    record(80, 1, "another cow")
    assert labels_of(farm) == "0000" + "11111" + "??" + "0" * 10 + "???"
    record(31, MISSING)
    assert labels_of(farm) == "0" * 21 + "???"


def test_history_waits_until_its_labels_can_have_come(tmp_path):
    compiled = small_task("targets.ill={source='outcomes', before='1h', late='5h'}")
    table = small_table(1, 200).drop(columns="ill")
    node = Farm(compiled, tmp_path, block_units=10).feed(table).node
    node.trainer.select(1, 0)
    assert (node.ledger.blocks(), node.ledger.blocks(selected=1)) == ([0, 1, 2, 3, 4], [0, 1, 2])


def test_a_breach_labels_the_window_that_it_follows(tmp_path):
    table = small_table(1, 36).assign(temp=38.0)
    table.loc[[10, 13], "temp"] = 42.0  # in the first unit's horizon; within the second unit itself
    farm = Farm(small_task("targets.ill={source='breach', horizon='40min'}"), tmp_path).feed(table[:-2])
    assert labels_of(farm) == "10?"


def test_a_large_herds_history_is_thinned_evenly(tmp_path):
    farm = Farm(small_task("table.subject=cow", "herd.max_animals=10"), tmp_path, thinning=410)
    for slot in range(80):
        for cow in range(10):
            farm.take(slot, str(cow), temp=38, ill=0)
    farm.node.pipeline.finish()
    farm.node.history.seal()
    kept = np.array([unit[:3] for unit in farm.node.history.units(farm.node.ledger.blocks())])
    assert set(np.unique(kept[:, 0], return_counts=True)[1]) == {4}
    assert set(np.unique(kept[:, 2], return_counts=True)[1]) == {2}
