"""Training recurs."""

import json
import time
from contextlib import closing

import pytest

from byre.coordinator.service import Coordinator
from byre.service.schedule import Schedule
from byre_node import frames

WEEK_S = 7 * 86400


class Years:
    """A site whose online nodes have nothing to train on, and say so."""

    def __init__(self, site, store):
        self.now = time.time()
        self.store, self.task_id = store, site.compiled.id
        self.coordinator = Coordinator(site.compiled, store, "unused", 0)
        self.schedule = Schedule(self.coordinator, WEEK_S, clock=lambda: self.now)

    def connect(self, node):
        self.store.set_status(node, {"online": True, "task": self.task_id})

    def run(self, seconds, step_s=3600, answering=True):
        engine = self.coordinator.engine
        for _ in range(seconds // step_s):
            self.now += step_s
            before = len(self.plans())
            self.schedule.poll()
            if len(self.plans()) > before:
                self.store.db.execute("UPDATE campaigns SET started_s = ? WHERE NOT ended", (self.now,))
            while answering and engine.phase:
                refusal = frames.encode(
                    frames.REFUSED, self.task_id, bytes([frames.NO_DATA, 0, 0, 0, 0]), engine.step
                )
                for node in engine.phase.asks:
                    engine.receive(node, bytes(refusal))
                engine.tick()

    def plans(self):
        return [json.loads(row[0]) for row in self.store.db.execute("SELECT plan FROM campaigns")]


@pytest.fixture
def years(site):
    with closing(site.store()) as store:
        yield Years(site, store)


def test_it_trains_each_week_with_whoever_is_online(years):
    years.run(WEEK_S)
    assert not years.plans()
    years.connect("hill")
    years.run(4 * WEEK_S)
    years.connect("vale")
    years.schedule = Schedule(years.coordinator, WEEK_S, clock=lambda: years.now)  # a restart
    years.run(152 * WEEK_S, step_s=86400)
    assert [plan["nodes"] for plan in years.plans()] == [["hill"]] * 4 + [["hill", "vale"]] * 152


def test_a_campaign_whose_nodes_have_gone_does_not_block_the_next(years):
    years.connect("hill")
    years.run(7200, answering=False)
    years.store.set_active("hill", False)
    years.connect("vale")
    years.run(2 * WEEK_S)
    assert [plan["nodes"] for plan in years.plans() if plan["train"]] == [["hill"], ["vale"], ["vale"]]


def test_it_trains_again_once_a_gateway_has_loaded_its_exports(years):
    years.connect("hill")
    years.store.set_status("hill", {"day": 0})
    years.run(600, step_s=10)
    for day in range(20000, 20200, 20):
        years.store.set_status("hill", {"day": day})
        years.run(30, step_s=10)
    assert len(years.plans()) == 1, "it was still loading"
    years.run(WEEK_S // 2, step_s=600)
    assert len(years.plans()) == 2
