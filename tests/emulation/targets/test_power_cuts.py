"""Over 200 power cuts, while a node on the emulated board reads, alerts, takes records and trains."""

import random
import time
from array import array

import numpy as np
import pytest

from byre.build import image
from byre.coordinator.events import pack_subject, unpack_alerts
from byre.report.runs import Run
from byre.windowed.readings import frame_readings
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.fleet.fleet import Fleet, Options
from byre_node import frames
from byre_node.privacy.history import subject_key
from support import require, wait_until
from support.rig import PERIOD_MS, START_MS, small_table, small_task

pytestmark = pytest.mark.board

NODE = "node-001"
# Most cuts tear an erase or a write, and some come at any instruction, in the boot too. The rest come just
# after the node has said something that it must not forget, however long the machine takes to get there.
MOMENTS = (["any", "torn", "torn", "torn"] * 4 + ["receipt", "reply"]) * 13
SETTINGS = (
    "targets.ill={source='outcomes', before='1h', recovery='0s'}",
    "channels.temp.limits.max=39.5",
    "strategy.rounds=150",
)


def test_it_always_boots_and_loses_no_alert_record_or_spent_privacy(tmp_path):
    require(QemuBoard.missing_tools())
    compiled, luck, table = small_task(*SETTINGS), random.Random(0), small_table(1, 200 + 12 * len(MOMENTS))
    table["ill"] = np.where(table.index.isin(range(40, 200, 50)), 1, np.nan)
    readings = frame_readings(compiled, table, "synthetic")
    options = Options("qemu", seed=0, faults={"duplicate": 0.1})
    run = Run.create(tmp_path, compiled, ["f00"])
    with Fleet(run, readings[:200], options, lambda *_: None) as fleet:
        coordinator, db = fleet.coordinator, fleet.coordinator.store.db
        paid, receive = {}, coordinator.handlers["up"]

        def on_reply(node, data):
            frame, phase = frames.Frame(data), coordinator.engine.phase
            if frame.kind == frames.REPLY and phase and frame.step == coordinator.engine.step and frame.body:
                assert paid.setdefault(frame.step, (phase.asks[node].release.cost, data))[1] == data
            receive(node, data)

        def said(what):
            if what == "receipt":
                return db.execute("SELECT count(*) FROM records WHERE delivered").fetchone()[0]
            return len(paid) if coordinator.engine.phase else None

        def await_another(what):
            before = said(what)
            wait_until(lambda: coordinator.poll(0.005) or before is None or said(what) != before)

        coordinator.handlers["up"] = on_reply
        fleet.start()
        wait_until(lambda: fleet.poll() or not fleet.feed.backlog())
        coordinator.train(insist=True)
        board, raised, torn = fleet.boards["f00"], set(), 0
        for cut, moment in enumerate(MOMENTS):
            board.stop()
            coordinator.poll(0)
            files = board.read_files()
            (tmp_path / "ledger").write_bytes(files["data/ledger"])
            assert sum(cost for cost, _ in paid.values()) <= compiled.most_spent(tmp_path) <= compiled.budget
            delivered = {row[0] // 60000 for row in db.execute("SELECT time_ms FROM records WHERE delivered")}
            kept = array("I", files["data/outcomes"])
            assert delivered <= set(kept[1::3])
            assert set(kept[::3]) == {subject_key(pack_subject("herd"))}
            raised |= {alert[:5] for alert in unpack_alerts(compiled, files.get("data/alerts", b""))}

            coordinator.record(NODE, "herd", START_MS + (200 + cut) * PERIOD_MS, "ill", cut % 2)
            fleet.feed.push(fleet.tokens["f00"], readings[200 + 12 * cut : 212 + 12 * cut], pause=True)
            board.cut_at_flash_operation = luck.randrange(1, 60) if moment == "torn" else None
            board.start()
            if moment in ("receipt", "reply"):
                await_another(moment)
                continue
            end = time.monotonic() + (2 if moment == "torn" else luck.uniform(0, 0.4))
            while board.running and time.monotonic() < end:
                coordinator.poll(0.005)
            torn += not board.running
        board.stop()
        assert image.STOPPED not in board.console_log.read_bytes()
        assert min(torn, len(paid), len(delivered), len(raised)) > 10, "the cuts tested too little"

        board.cut_at_flash_operation = None
        board.start()

        def settled():
            fleet.poll()
            stored = db.execute("SELECT time_ms, subject, kind, ended, about FROM verdicts")
            waiting = db.execute("SELECT 1 FROM records WHERE NOT delivered").fetchone()
            return not (coordinator.engine.phase or waiting) and raised <= set(map(tuple, stored))

        wait_until(settled, 200)
        assert coordinator.engine.outcome.models
