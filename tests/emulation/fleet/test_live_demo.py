"""The demo prints its link only when its lists are whole, however slow the machine and at any hour."""

import threading
import time
from contextlib import contextmanager

import psutil
import pytest

from byre.coordinator.hub import View
from byre.status import morning
from byre.task import compile_task, load_task
from byre.task.fields import DAY_MS
from byre_emulation.demo import herds, live
from byre_emulation.fleet import job
from byre_emulation.fleet.fleet import Fleet, Options


def quiet(*_):
    pass


@contextmanager
def stalling(board):
    """The node stops for a fifth of a second at a time, as on a busy machine."""
    node, done = psutil.Process(board._process.pid), threading.Event()

    def stall():
        while not done.wait(0.2):
            node.suspend()
            time.sleep(0.2)
            node.resume()

    (thread := threading.Thread(target=stall)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("hour", [0.1, 4.5])
def test_each_list_is_whole_before_it_is_answered_or_shown(tmp_path, monkeypatch, hour):
    time_ns = time.time_ns
    ahead_ns = round(hour * 3600e9) - time_ns() % (DAY_MS * 10**6)
    monkeypatch.setattr(time, "time_ns", lambda: time_ns() + ahead_ns)
    compiled = compile_task(load_task(herds.TASK, [*herds.LIVE_SETTINGS, "strategy.rounds=8"]))
    past, later = live.up_to_now(compiled, *herds.live_readings(compiled, 2, "unix", 0)[:2])
    run, lags_ms = job.prepare(compiled, past, tmp_path / "run", Options(seed=0), False), []
    with Fleet(run, past, Options(seed=0), quiet) as fleet:
        live.train(fleet, past)
        store = fleet.coordinator.store

        def listed():
            return morning.of_farm(View(store.db, compiled, store.clock(), ""), "farm-01")

        with stalling(fleet.boards["farm-01"]):
            live.catch_up(fleet, later, quiet, lambda: lags_ms.append(store.clock() - listed().read_ms))
            shown = listed()
    assert len(lags_ms) >= 6 and max(lags_ms) <= compiled.node.period_ms
    assert "Body temperature" in {cow.animal: cow.reason for cow in shown.cows}["1050"]
    assert not shown.faults
