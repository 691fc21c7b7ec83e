"""A fleet under `--fault`, and the coordinator under a full disk or across bridged brokers."""

import json
import sqlite3
from collections import Counter

import pytest

from byre.report.runs import Run
from byre.system.broker import LocalBroker
from byre.task import compile_task, load_task
from byre.windowed.readings import load_readings
from byre_emulation.fleet.fleet import Fleet, Options
from byre_emulation.fleet.proxy import FaultyProxy
from support import byre, wait_until


@pytest.fixture(scope="module")
def fleet_of(files, tmp_path_factory):
    compiled = compile_task(load_task(files / "task.toml", ["strategy.rounds=12"]))
    readings = load_readings(compiled, files / "data.csv")

    def make(progress=lambda *_: None, **faults):
        run = Run.create(tmp_path_factory.mktemp("run"), compiled, readings.nodes.categories)
        return Fleet(run, readings, Options(seed=3, faults=faults), progress)

    return make


def result(fleet):
    """The model, and the alerts once they have all come."""
    db = fleet.coordinator.store.db
    held = [board.flash / "data" / "alerts" for board in fleet.boards.values()]
    wait_until(lambda: fleet.poll() or not any(path.exists() for path in held), 120)
    alerts = Counter(
        map(tuple, db.execute("SELECT farm, subject, kind, about, time_ms, ended FROM verdicts"))
    )
    return fleet.coordinator.engine.outcome, alerts


@pytest.fixture(scope="module")
def undisturbed(fleet_of):
    with fleet_of() as fleet:
        fleet.start()
        fleet.train()
        found = result(fleet)
    assert len(found[1]) > 10
    return found


@pytest.mark.parametrize(
    "faults",
    [
        {"power": 0.3, "coordinator": 0.5},
        {"broker": 0.2, "coordinator": 0.2},
        {"partition": 0.1, "delay": 0.1, "duplicate": 0.2},
    ],
    ids=" ".join,
)
def test_faults_lose_nothing_and_count_nothing_twice(fleet_of, undisturbed, faults):
    with fleet_of(**faults) as fleet:
        fleet.start()
        fleet.train()
        assert fleet.chaos.struck.keys() == faults.keys() - {"delay", "duplicate"}
        outcome, alerts = result(fleet)
    assert alerts == undisturbed[1]
    assert outcome == undisturbed[0]
    compiled = fleet.run.compiled
    for node in fleet.run.nodes.values():
        assert (
            0.999 * compiled.budget < compiled.most_spent(fleet.run.private(node) / "data") <= compiled.budget
        )


def test_a_full_disk_stops_the_coordinator_and_loses_nothing(fleet_of, undisturbed):
    with fleet_of() as fleet:
        db = fleet.coordinator.store.db
        db.commit()
        db.execute(f"PRAGMA max_page_count = {db.execute('PRAGMA page_count').fetchone()[0] + 4}")
        fleet.start()
        with pytest.raises(sqlite3.OperationalError, match="full"):
            fleet.train()
        fleet.replace_coordinator()
        if not fleet.coordinator.engine.phase:
            fleet.train()
        wait_until(lambda: fleet.poll() or not fleet.coordinator.engine.phase, 120)
        assert result(fleet) == undisturbed


def test_a_run_across_two_bridged_brokers_whose_bridge_is_cut(fleet_of, undisturbed, tmp_path, monkeypatch):
    cuts = []

    def cut_in_round_five(label, done, _):
        if (label, done) == ("Training", 4) and not cuts:
            bridge.stop()
            step = fleet.coordinator.engine.step
            cuts.extend(fleet.poll() or fleet.coordinator.engine.step - step for _ in range(100))
            bridge.start()

    with (
        fleet_of(cut_in_round_five, delay=1e-9) as fleet,
        FaultyProxy(fleet.broker.host, fleet.broker.port) as bridge,
    ):
        lines = [
            "connection coop",
            f"address {bridge.host}:{bridge.port}",
            "restart_timeout 1",
            "try_private false",
            f"remote_username {fleet.broker.login['user']}",
            f"remote_password {fleet.broker.login['password']}",
        ]
        lines += [
            "topic byre/+/down in 1",
            *(f"topic byre/+/{leaf} out 1" for leaf in ("up", "alerts", "status", "scores")),
        ]
        with LocalBroker(tmp_path / "farms", lines) as farms:
            monkeypatch.setattr(
                fleet, "settings", lambda name: Fleet.settings(fleet, name) | {"port": farms.port}
            )
            fleet.start()
            fleet.train()
            assert max(cuts) <= 1, "training went on without the bridge"
            assert result(fleet) == undisturbed


@pytest.mark.parametrize("lie", ["reversed", "huge", "random"])
def test_a_lying_node_does_little_harm(files, trained, tmp_path, lie):
    arguments = "--data", files / "data.csv", "--test", files / "test.csv", "--out", tmp_path, "--seed", 1
    byre("fleet", files / "task.toml", *arguments, "--fault", f"{lie}=0.3")
    found, honest = json.loads((tmp_path / "report.json").read_text())["evaluation"], trained[1]["evaluation"]
    assert found != honest
    assert found["auc"] > honest["auc"] - 0.02
