"""The default site's node, with 200 cows on its UART, must do all its jobs within an ESP32-C3's RAM.

The same story runs on the official MicroPython and on the QEMU board's model of that chip's RAM.
"""

import itertools
import json
import random
import re
import sys
import time
from array import array
from contextlib import closing

import pytest

from byre.coordinator import records
from byre.flashing.chips import CHIPS
from byre.flashing.plan import NodeImage
from byre.system.files import read_folder
from byre.updates.orders import statuses
from byre_emulation.boards.esp32c3 import Esp32c3Board
from byre_emulation.boards.qemu import QemuBoard
from byre_node import tags
from byre_node.kernels.readings import TOP
from byre_node.privacy.history import WINDOWS_AT, History
from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage
from byre_node.windowed.task import MAX_OUTCOMES
from byre_node.windowed.training.labels import Labels
from support import require, wait_until
from support.c3 import flashed_c3, one_farm_site, require_c3

pytestmark = [pytest.mark.lifecycle, pytest.mark.board]

MARGIN_BYTES = 20 * 1024
AGREEMENT_BYTES = 2560  # the allocator rounds a large block by up to 2,048
ROUNDING_BYTES = 256  # in the node's figure for its heap
TROUBLE = re.compile(
    r"MemoryError|ENOMEM|OSError\(12,|crashed|fatal error|safe mode|Traceback|wrong password|refused a line"
)
COWS = 200
PERIOD_S, DAY_S = 300, 86400


@pytest.fixture
def site(target, tmp_path):
    if target == "qemu":
        return one_farm_site(tmp_path, address=None)
    require_c3()
    return one_farm_site(tmp_path)


@pytest.fixture
def flash(cli, site, tmp_path):
    """Gives the node on a running board of either kind."""
    boards = []

    def run(target):
        if target == "esp32c3":
            board = Esp32c3Board(tmp_path / target, idle_speed=20)
            board.write_image(flashed_c3(cli, site, tmp_path).read_bytes())
        else:
            require(QemuBoard.missing_tools())
            board, image = (
                QemuBoard(tmp_path / target, growing_heap=True, seed=bytes(32)),
                NodeImage(site, "hill"),
            )
            image.settings["host"] = "127.0.0.1"  # whatever name TLS checks
            board.write_files(image.files(CHIPS["esp32c3"]))
        board.write_files(past(site, tmp_path / f"{target}-past"))
        boards.append(board)
        board.start()
        return Node(board)

    yield run
    for board in boards:
        board.stop()
        print(board.console_log.read_text(errors="replace")[-6000:])


class Node:
    def __init__(self, board):
        self.board, self._draws = board, random.Random(0)

    def console(self):
        text = self.board.console_log.read_text(errors="replace")
        assert not TROUBLE.search(text)
        return text

    def until(self, condition):
        return wait_until(lambda: self.console() is not None and condition(), 240)

    def state(self):
        """Ask the console. A node that is starting does not hear, so ask until it answers."""
        seen, asked = len(self.console()), 0

        def answer():
            nonlocal asked
            if time.monotonic() > asked + 2:
                asked = time.monotonic()
                self.board.type(b"\nstate\n")
            return re.search(r"byre: state (.*)\n", self.console()[seen:])

        return json.loads(self.until(answer)[1])

    def linked(self):
        """Its state, once the link is up and the time is known."""
        self.until(lambda: "link up" in self.console())
        return self.until(lambda: (state := self.state())["linked"] and state["time_ms"] and state)

    def at_rest(self):
        """The margin is there for packets in flight, so it is read at a moment with none."""
        return max((self.linked() for _ in range(3)), key=lambda state: state["system_free"])

    def send(self, cows, times_s):
        """A line for each cow at each time, in a new order as from a parlour. The readings are synthetic."""
        lines, taken, draw = [], self.state()["lines"][0], self._draws.uniform
        for time_s in times_s:
            lines.append(f"time={time_s},nh3_ppm={draw(5, 9):.1f}\n")
            for cow in self._draws.sample(range(cows), cows):
                celsius = draw(38.3, 38.9)
                values = f"body_temp_c={celsius:.2f},activity_g={draw(1, 2):.1f},milk_ph={draw(6.6, 6.7):.2f}"
                lines.append(f"cow={cow},time={time_s},{values}\n")
        self.board.send_uart("".join(lines).encode())
        self.until(lambda: self.state()["lines"][0] >= taken + len(lines))


def past(site, folder):
    """What a node holds after some weeks: synthetic windows, and as many outcomes as it keeps.

    They can't come over the UART, as a node drops readings that are days old.
    """
    task, draws, storage = site.compiled.node, random.Random(1), Storage(str(folder))
    ledger = Ledger(storage, task, site.compiled.budget)
    ledger.restart()
    history, labels = History(storage.folder("history"), task, ledger), Labels(storage, task)
    today = int(time.time()) // DAY_S
    for day in range(today - 50, today - 10):
        cows = [tags.pack(str(cow)) for cow in draws.sample(range(COWS), 20)]
        for place, cow in enumerate(cows[: MAX_OUTCOMES // 40]):
            labels.record(cow, day * DAY_S * 1000, int(place < 4))
        for place, cow in enumerate(cows):
            features = [TOP // 2 + draws.randrange(200) + 9000 * (place < 4) for _ in range(task.features)]
            history.append(array("H", [0] * (WINDOWS_AT + 1) + features), cow, day * 1440)
    history.seal()
    return read_folder(folder, "data/")


@pytest.mark.parametrize("target", ["qemu", "esp32c3"])
def test_the_node_does_every_job_and_keeps_its_margin(
    target, flash, cli, site, daemon, query, firmware, monkeypatch
):
    if target == "qemu":  # a larger buffer leaves it only the heap that `byre flash` asks of any chip
        monkeypatch.setattr(type(site.compiled), "line_buffer_bytes", 5120)
        monkeypatch.setattr("byre.build.footprint._NETWORK_HEAP_BYTES", 0)  # its host does TLS
    node, states = flash(target), {}
    now_s = int(time.time()) // PERIOD_S * PERIOD_S

    def note(step):
        state = states[step] = node.at_rest()
        figures = {name: value for name, value in state.items() if name.startswith(("heap", "system"))}
        print(f"{target}, {step}: {figures}", file=sys.__stderr__)  # `cli` swallows the standard streams
        assert state["system_free"] >= MARGIN_BYTES
        assert state["heap_bytes"] <= states["connected"]["heap_bytes"] + ROUNDING_BYTES

    with daemon("serve", site.folder, "--train-now", ready="broker: ") as said:
        note("connected")  # the herd arrives while it trains
        asked = site.compiled.heap_bytes(NodeImage(site, "hill").settings["station"])
        assert target != "qemu" or states["connected"]["heap_bytes"] <= asked
        node.send(COWS, [now_s - 8 * PERIOD_S])
        node.board.send_uart(f"cow=7,time={now_s - 7 * PERIOD_S},body_temp_c=40.6\n".encode())
        node.until(lambda: query("SELECT 1 FROM alerts WHERE subject = '7' AND about = 'body_temp_c'"))
        note("raised a fever")
        node.until(lambda: "training: finished" in said())
        assert said().count("(gradient)") > 20
        note("trained")
    node.until(lambda: not node.state()["linked"])

    with daemon("serve", site.folder, ready="broker: "):
        note("reconnected")
        with closing(site.store()) as store, store.db:
            records.enter(site.compiled, store, records.Record("hill", "7", now_s * 1000, "diagnosis", 1))
        node.until(lambda: not query("SELECT 1 FROM records WHERE NOT delivered"))
        node.until(lambda: statuses(site)["hill"]["model"])
        node.send(COWS, range(now_s - 6 * PERIOD_S, now_s, PERIOD_S))
        node.until(lambda: query("SELECT count(score) FROM animals") == [(COWS,)])
        note("scored")

        firmware("start.py", "_BEATS_A_SAVE = const(300)", "_BEATS_A_SAVE = const(299)")
        before, cows = statuses(site)["hill"]["firmware"], itertools.cycle(range(COWS))
        cli("update", site.folder, "--wait", 0)

        def is_updated():  # the trial of an update wants to see readings come in
            node.board.send_uart(f"cow={next(cows)},time={now_s},body_temp_c=38.6\n".encode())
            time.sleep(0.5)
            return "kept update" in node.console() and statuses(site)["hill"]["firmware"] != before

        node.until(is_updated)
        note("updated")
        assert not statuses(site)["hill"].get("crash")
    if target == "qemu":  # which also tells of an area that is given back between two samples
        for life in node.console().split("the heap starts afresh")[1:]:
            boot, _, rest = life.partition("link up")
            assert "the heap grows" not in rest and ("the heap grows" in boot or not rest)


@pytest.mark.parametrize("target", ["esp32c3"])
def test_the_two_boards_agree_on_the_margin(flash, served):
    free = []
    for target in ("esp32c3", "qemu"):
        node = flash(target)
        node.linked()
        node.send(COWS, [int(time.time())])
        free.append(node.at_rest()["system_free"])
        node.board.stop()
    assert free[1] == pytest.approx(free[0], abs=AGREEMENT_BYTES)


@pytest.mark.parametrize("target", ["qemu"])
def test_a_node_that_is_starved_of_system_ram_restarts_and_says_why(flash, served, firmware):
    firmware("memory.py", "JOINING_BYTES + TLS_BYTES + MARGIN_BYTES", "JOINING_BYTES + TLS_BYTES // 2")
    board = flash("qemu").board
    said = wait_until(lambda: re.search(r"(?s)crashed: (.*)started", board.console_log.read_text()))
    assert "MemoryError: out of RAM" in said[1] and "link up" not in said.string
