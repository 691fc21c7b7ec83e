"""The demo's farmers, who have answered the lists of the days before this one."""

import pandas as pd

from byre.coordinator.hub import View
from byre.coordinator.service import Coordinator
from byre.dashboard.actions import enter_finding
from byre.status import fleet, morning
from byre.task.base import IN_HEAT, NOTHING_FOUND


def answer_lists(coordinator: Coordinator, cases: pd.DataFrame, moved_ms: int) -> None:
    """Each farmer finds the true cases. `moved_ms` is how far the readings were moved from `cases`."""
    view = View(coordinator.store.db, coordinator.compiled, coordinator.store.clock(), "")
    at_ms = view.now_ms - moved_ms
    ill = cases[(cases["onset"] <= at_ms) & (at_ms < cases["recovered"])]
    truth = {
        (farm, str(cow)): kind for farm, cow, kind in zip(ill["farm"], ill["cow"], ill["kind"], strict=True)
    }
    for farm in fleet.ranked(view):
        for cow in morning.of_farm(view, farm.name).cows:
            if not all(alert.acknowledged_by for alert in cow.alerts):
                well = IN_HEAT if cow.condition == IN_HEAT else NOTHING_FOUND  # the simulator lists no heats
                word = truth.get((farm.name, cow.animal), well)
                enter_finding(coordinator, farm.name, cow.animal, word, "", "simulator")
