"""Training corrects the first-week score, starts in good time, and never adopts what is worse."""

import re

import numpy as np
import pytest

from byre.store.outcome import Gain
from byre.windowed.learning import comparison, waiting
from byre.windowed.learning.memory import Memory
from byre.windowed.learning.statistics import Evidence
from support.herds import DAY, START, change, herd_days, herd_task
from support.rig import Farm, Site

FAST = "strategy.rounds=14", "window.size=8"


def with_cases(table, count, seed=0, **factors):
    """Each case shows on its day and the one before."""
    rng, table = np.random.default_rng(seed), table.assign(diagnosis=np.nan)
    cows, days = table["cow"].nunique(), table["time"].nunique()
    for cow, day in zip(np.arange(count) % cows, rng.integers(10, days, count), strict=True):
        change(table, [cow], [day - 1, day], **factors)
        table.loc[change(table, [cow], [day]), "diagnosis"] = 1
    return table


@pytest.mark.parametrize("draw", ["", "b", "c"])
def test_three_small_farms_have_a_model_within_sixteen_weeks_and_are_told_what_it_waits_for(tmp_path, draw):
    assert trains_in_sixteen_weeks(tmp_path, draw)


def trains_in_sixteen_weeks(tmp_path, draw):
    table = with_cases(herd_days(days=120, farms=3), 40, milk_yield=0.87)
    site, waits = Site(herd_task(*FAST), tmp_path), []
    for name in table["farm"].unique():
        site.farms[name] = Farm(site.compiled, tmp_path / name, (name + draw).encode().ljust(32))
        site.store.add_node(name, name)
    for _, rows in table[table["time"] < START + 112 * DAY].groupby((table["time"] - START) // (14 * DAY)):
        for name, own in rows.groupby("farm"):
            node = site.farms[name].feed(own, finish=False).node
            site.store.set_status(name, node.status() | {"task": site.compiled.id})
        if (outcome := site.train()).models:
            break
        waits.append(outcome.waiting)
    assert all(farm.node.ledger.most_spent() <= site.compiled.budget for farm in site.farms.values())
    assert re.fullmatch(
        r"about \d+ more recorded cases \(it has about \d+\), which may take \d+ weeks", waits[1]
    )
    return all(farm.node.model.ready for farm in site.farms.values())


def test_the_bar_does_not_rise_with_each_census():
    compiled, memory = herd_task(), Memory()
    for _ in range(50):
        evidence = waiting.count_in(memory, Evidence(np.array([0.3]), 3), {})
    assert evidence.error == 3 and waiting.shortfall(compiled, evidence, memory, {}) is None


def test_what_the_first_week_score_lacks_is_learnt_and_shown_on_held_out_units(tmp_path):
    """Here illness raises yield, which the built-in conditions take for good news."""
    site = Site(herd_task(*FAST), tmp_path, with_cases(herd_days(60, 60), 200, milk_yield=1.3))
    gain = site.train().gain
    assert gain.share >= 1 and gain.slope > 2 * gain.error


@pytest.mark.parametrize(
    ("slope", "error", "least", "most"),
    [(0.1, 0.02, 1, 1), (0, 0.05, 0.1, 0.2), (-0.01, 0.05, 0, 0), (0.3, 0.02, 3, 3), (0.3, 0.28, 0.6, 0.7)],
)
def test_a_correction_is_adopted_only_as_far_as_it_is_surely_no_worse(slope, error, least, most):
    assert least <= comparison.safe_share(Gain(units=100, slope=slope, error=error, bend=0.1)) <= most


def test_a_harmful_correction_is_not_adopted(tmp_path, monkeypatch):
    from byre.strategies.fedavg import Strategy

    remember = Strategy._remember
    monkeypatch.setattr(
        Strategy, "_remember", lambda *given: {key: -model for key, model in remember(*given).items()}
    )
    site = Site(herd_task(*FAST), tmp_path, with_cases(herd_days(60, 60), 200, milk_yield=1.3))
    assert site.train().gain.share == 0


def test_the_first_releases_firmware_gets_no_correction(tmp_path):
    site = Site(herd_task(*FAST), tmp_path, with_cases(herd_days(days=40), 30, milk_yield=0.8))
    site.store.set_status("f0", {"task": site.compiled.id, "animals": 40})
    assert "byre update" in site.train().waiting and not site.log
