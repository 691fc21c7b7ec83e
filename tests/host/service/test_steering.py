"""Pinning, pausing and restoring, with the firmware's own nodes on a real broker."""

import json
from contextlib import closing

import pytest

from byre.coordinator.phases import NEWCOMER, Outcome
from byre.site.folder import Site
from byre.windowed.learning.scaling import Head, Scaling
from byre_node import frames
from support import wait_until
from support.dashboards import quick_passwords
from support.rig import Farm, small_table, small_task
from support.served import FARMS, serving

__all__ = ["quick_passwords"]

TASK = small_task()


class Nodes:
    """They answer when `answer` is called, unless they are `dead`."""

    def __init__(self, folder):
        tables = zip(FARMS, small_table(3, 800).groupby("farm"), strict=True)
        self.farms = {
            name: Farm(TASK, folder / name, name.encode().ljust(32)).feed(rows) for name, (_, rows) in tables
        }
        self.dead = set()

    def report(self, site, name):
        status = {"online": True, "task": TASK.id, "readings": 1, "model": self.version(name)}
        site.link.publish(f"byre/{name}/status", json.dumps(status))

    def connect(self, site):
        for name in FARMS:
            self.report(site, name)
        wait_until(lambda: len(site.act(lambda c: c.ready_nodes())) == len(FARMS))

    def version(self, name):
        return self.farms[name].node.model.live_version

    def answer(self, site):
        while site.down:
            name, frame = site.down.pop(0)
            data = frames.encode(frame.kind, frame.task, frame.body, frame.step, frame.model)
            if name not in self.dead and (answer := self.farms[name].receive(bytes(data))):
                site.link.publish(f"byre/{name}/up", bytes(answer))
                if frame.kind == frames.ADOPT:
                    self.report(site, name)

    def until(self, site, condition):
        wait_until(lambda: self.answer(site) or condition(), 15)


def add_model(coordinator, level):
    """Returns its version."""
    scaling = Scaling.declared(TASK).pack(Head.blank(TASK)).hex()
    outcome = Outcome(models={-1: [level] * TASK.parameters}, holdings={NEWCOMER: (-1, scaling)})
    store = coordinator.store
    store.end_campaign(store.begin_campaign(TASK.id, {"nodes": [], "train": True}), outcome)
    coordinator.engine.outcome = outcome
    return outcome.version(NEWCOMER)


def steer(site, action, **more):
    return site.visitor("op").api("/learning", {"action": action, **more})["done"]


def test_a_pin_reaches_every_live_node_and_the_page_names_the_rest(broker, tmp_path):
    nodes = Nodes(tmp_path)
    nodes.dead = {"n1", "n2"}
    with serving(TASK, broker, tmp_path) as site:
        first, second = (site.act(lambda c, level=level: add_model(c, level)) for level in (120, 130))
        nodes.connect(site)
        steer(site, "pin", model=1)
        operator = site.visitor("op")
        nodes.until(site, lambda: operator.api("/learning")["lacking_pinned"] == ["n1", "n2"])
        assert (
            nodes.version("n3") == first
            and "Still without it: n1, n2" in site.visitor("op").get("/learning").text
        )
    nodes.dead = {"n1"}
    with serving(TASK, broker, tmp_path) as site:
        nodes.connect(site)
        nodes.until(site, lambda: nodes.version("n2") == first)
        said = [steer(site, "resume"), steer(site, "roll-back", model=2)]
        assert "nothing trains while model 1 is pinned" in said[0] and "pinned in place of model 1" in said[1]
        nodes.until(site, lambda: nodes.version("n2") == nodes.version("n3") == second)
        logged = site.rows("SELECT facts ->> 'text' FROM audit WHERE kind = 'training' AND farm = 'hill'")
        assert [text for (text,) in logged[1:]] == said


@pytest.mark.parametrize("then", ["unpin", "roll-back"])
def test_a_paused_training_outlasts_a_pin_and_a_restart(broker, tmp_path, then):
    nodes = Nodes(tmp_path)
    with serving(TASK, broker, tmp_path) as site:
        nodes.connect(site)
        pinned = site.act(lambda c: add_model(c, 120))
        site.act(lambda c: add_model(c, 128))
        steer(site, "train")
        nodes.until(site, lambda: site.coordinator.engine.round >= 5)
        steer(site, "pause")
        assert "waits until it is unpinned" in steer(site, "pin", model=1)
        nodes.until(site, lambda: {nodes.version(name) for name in FARMS} == {pinned})
        assert "training will be lost" in site.visitor("op").get("/learning").text
    with serving(TASK, broker, tmp_path) as site:
        if then == "roll-back":
            assert "training is given up" in steer(site, then, model=2)
            assert not site.act(lambda c: c.is_training)
            return
        assert "still paused" in steer(site, then)
        steer(site, "resume")
        nodes.until(site, lambda: not site.act(lambda c: c.is_training))
        assert site.rows("SELECT count(*), max(model) FROM campaigns") == [(3, 3)]
        assert site.rows("SELECT DISTINCT result FROM exchanges WHERE result NOT NULL") == [("ok",)]


def test_a_site_restored_without_its_original_counts_on_past_the_rounds_that_it_lost(cli, site, tmp_path):
    cli("backup", site.folder, backup := tmp_path / "before.zip")
    site.folder.rename(tmp_path / "lost")
    cli("restore", moved := tmp_path / "new", backup)
    with closing(Site(moved).store()) as store:
        assert store.begin_campaign(1, {}).first_round > 4000
