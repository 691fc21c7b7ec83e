"""Changing one raw reading moves what a node sums by no more than the noise was made for."""

import asyncio
import struct
from array import array

import numpy as np
import pandas as pd
import pytest

from byre.windowed.learning.scaling import Scaling
from byre.windowed.learning.statistics import gradient_release
from byre_node.kernels.numbers import SHORT_ZERO, ZERO
from byre_node.kernels.readings import COUNT, SUM
from byre_node.windowed.model import DRAFT
from byre_node.windowed.sensing import baseline
from byre_node.windowed.training import releases
from support.herds import herd_days, herd_task
from support.rig import Farm, small_table, small_task

SENSORS = "channels.temp.features=['mean', 'change', 'std']", "channels.temp.stuck_after=25min"
HERD = (
    "table.subject=cow",
    "herd.max_animals=3",
    "channels.ph.scope=barn",
    "channels.cells={range=[0, 100], usual=[20, 60], valid_for='3h', features=['latest']}",
    "channels.damp={range=[0, 100], usual=[20, 60], valid_for='3h', features=['latest'], scope='barn'}",
)
TASKS = {
    "disjoint": (),
    "every window": ("window.train_on=every", "window.min_readings=1"),
    "classes": ("targets.ill.classes=['0', '1', '2']",),
    "attention": ("model.kind=attention", "model.hidden=4"),
    "horizon": ("targets.ill={source='breach', horizon='45min'}",),
    "barn and records": HERD,
}


def herd_table(name):
    rng = np.random.default_rng(3)
    table = small_table(3 if name == "barn and records" else 1, 70).drop(index=[9, 30, 31, 32, 33])
    table = table.assign(cow=table["farm"], farm="f").sort_values(["time", "cow"], ignore_index=True)
    table.loc[40:47, "temp"] = 38.5  # stuck, until a change breaks the run
    for record in ("cells", "damp"):
        table[record] = np.where(rng.random(len(table)) < 0.1, rng.uniform(10, 80, len(table)), np.nan)
    return table.astype({"ill": float})


def sums_of(compiled, folder, table):
    """Each release's sums before noise, in units of its sensitivity."""
    declared = Scaling.declared(compiled)
    farm = (
        Farm(compiled, folder)
        .feed(table)
        .give_model(
            scaling=Scaling(declared.centre, declared.scale / 4), weight=0.8 * compiled.scores_untrained
        )
    )
    node, everything = farm.node, bytes(range(compiled.node.features))
    node.task.late_minutes = 0
    node.trainer.select(1, 0)
    gradient = gradient_release(compiled, 1, 1, 1, [255] * compiled.task.classes).arguments
    found = {}
    correcting = releases.CORRECTING_RELEASES if compiled.scores_untrained else ()
    own = {releases.Gradient: gradient, releases.Comparison: struct.pack("<hHBB", 0, 200, 255, 255)}
    for kind in (*correcting, *releases.RELEASES):
        code, zero = ("H", SHORT_ZERO) if kind is releases.Gradient else ("I", ZERO)
        sums = array(code, [zero] * 2000)
        release = kind(node.task, node.learner, own.get(kind, everything))
        release.sums = sums
        asyncio.run(node.trainer.add_up(release, DRAFT))
        found[kind.__name__ if kind in correcting else kind.name] = (
            np.array(sums, dtype=float) - zero
        ) / release.sensitivity_squared**0.5
    return found | {"errors": np.array([release.errors / 255])}


@pytest.mark.parametrize("name", TASKS)
def test_one_changed_reading(tmp_path, name):
    compiled, table = small_task(*SENSORS, *TASKS[name]), herd_table(name)
    before = sums_of(compiled, tmp_path / "before", table)
    rng, moves = np.random.default_rng(0), []
    for row in rng.choice(len(table), 65, replace=False):
        changed = table.copy()
        hers = {"temp": rng.choice([34, 43, np.nan, 85]), "ill": 1 - table.at[row, "ill"]}
        hers["cells"] = rng.choice([0, 100, np.nan])
        barns = {"ph": rng.choice([5, 8]), "damp": rng.choice([0, 100, np.nan])}
        if name != "barn and records":
            changed.loc[row, [*hers, *barns]] = [*hers.values(), *barns.values()]
        elif row % 2:
            changed.loc[row, list(hers)] = list(hers.values())
        else:  # the barn's reading, on every animal's row
            changed.loc[table["time"] == table.at[row, "time"], list(barns)] = list(barns.values())
        after = sums_of(compiled, tmp_path / str(row), changed)
        moves.append({kind: np.linalg.norm(after[kind] - before[kind]) for kind in before})
    worst = pd.DataFrame(moves).max()
    assert (worst <= 1 + 1e-9).all(), worst
    assert worst["gradient"] > 0.3, "the changes were too mild to test the bound"


def test_a_baseline_carries_one_reading_no_further_than_its_own_noisy_estimate(tmp_path, monkeypatch):
    """Given the noisy baselines, one unit changes. Each baseline's own sums move by at most their bound."""
    deviation = "channels.temp.features=['deviation']", "channels.temp.tolerance=0.5"
    compiled, update = small_task(*deviation, "window.baseline_readings=24"), baseline.update
    at, table = compiled.node.animal_rules[0], small_table(1, 150)
    estimates = []

    def first_time(state, *rest):
        sums = state[at + SUM], state[at + COUNT]
        update(state, *rest)
        estimates.append((sums, state[at + 4 : at + 6]))

    monkeypatch.setattr(baseline, "update", first_time)
    before = sums_of(compiled, tmp_path / "before", table)
    for row in range(3, 150, 11):
        replayed, moved = iter(estimates), []

        def as_before(state, *rest, replayed=replayed, moved=moved):
            (total, count), released = next(replayed)
            moved.append(np.hypot(state[at + SUM] - total, 64 * (state[at + COUNT] - count)) / 128)
            update(state, *rest)
            state[at + 4 : at + 6] = released

        monkeypatch.setattr(baseline, "update", as_before)
        changed = table.assign(temp=table["temp"].mask(table.index == row, [43, 34, np.nan][row % 3]))
        after = sums_of(compiled, tmp_path / str(row), changed)
        assert np.linalg.norm(after["gradient"] - before["gradient"]) <= 1
        assert max(moved) <= 1
        assert np.count_nonzero(moved) == (row < 24 * len(estimates))


def test_baselines_have_noise_and_blocks_pay_for_it(tmp_path):
    compiled = small_task("channels.temp.features=['deviation']", "channels.temp.tolerance=0.5")
    levels = set()
    for entropy in (b"a", b"b", b"c"):
        farm = Farm(compiled, tmp_path / entropy.decode(), entropy).feed(small_table(1, 600))
        levels.add(farm.node.pipeline.herd.state(0)[compiled.node.animal_rules[0] + 4])
    farm.node.history.seal()
    assert len(levels) == 3
    assert farm.node.ledger.most_spent() == compiled.node.baseline_cost > 0


def test_the_first_week_score_carries_no_reading_into_training(tmp_path):
    """Her usual, the herd's change and the scales all move with one reading, and training must not."""
    compiled = herd_task("window.size=4", "privacy.clip=2")
    table = herd_days(cows=9, days=12)
    table = pd.concat([table, table.assign(time=table["time"] + pd.Timedelta("3h"))], ignore_index=True)
    table["diagnosis"] = np.where(table.index % 37 == 20, 1, np.nan)
    before, rng, moves = sums_of(compiled, tmp_path / "before", table), np.random.default_rng(0), []
    memory = (tmp_path / "before" / "herd" / "list").read_bytes()
    for row in rng.choice(len(table), 25, replace=False):
        changed = table.copy()
        changed.loc[row, ["milk_yield", "conductivity", "activity"]] = rng.choice([0, 120]), 20, np.nan
        after = sums_of(compiled, tmp_path / str(row), changed)
        assert (tmp_path / str(row) / "herd" / "list").read_bytes() != memory
        moves.append({kind: np.linalg.norm(after[kind] - before[kind]) for kind in before})
        units = [
            np.fromfile(next((tmp_path / name / "history").iterdir()), "<u2") for name in ("before", str(row))
        ]
        assert len(set(np.flatnonzero(units[0] != units[1]) // compiled.node.unit_words)) == 1
    worst = pd.DataFrame(moves).max()
    assert (worst <= 1 + 1e-9).all() and worst["Comparison"] > 0 and worst["gradient"] > 0, worst


def test_a_comparison_of_a_model_that_corrects_nothing_tells_nothing_of_the_last_live_score(tmp_path):
    farm = (
        Farm(herd_task("window.size=4"), tmp_path, late_minutes=0)
        .feed(herd_days(cows=9, days=12))
        .give_model()
    )
    farm.node.trainer.select(1, 0)
    found = set()
    for last_score in (0, 9000):
        farm.node.learner.uncorrected, sums = last_score, array("I", [ZERO])
        release = releases.Comparison(
            farm.node.task, farm.node.learner, struct.pack("<hHBB", 0, 200, 255, 255)
        )
        release.sums = sums
        asyncio.run(farm.node.trainer.add_up(release, DRAFT))
        found.add(sums[0])
    assert len(found) == 1 and found != {ZERO}
