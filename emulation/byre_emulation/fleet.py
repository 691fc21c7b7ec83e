"""A fleet of emulated nodes, with a real broker and the real coordinator."""

import hashlib
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from byre import image
from byre.broker import LocalBroker
from byre.coordinator.service import Coordinator
from byre.coordinator.store import Store
from byre.errors import ByreError
from byre.readings import Readings
from byre.runs import Run
from byre.strategies import planner
from byre.task import Compiled
from byre_emulation.boards import TARGETS, board_class
from byre_emulation.boards.base import Board
from byre_emulation.faults import FaultyProxy
from byre_emulation.feed import Feed

MAX_NODES = 500
_RETRY_S = {"unix": 10.0, "qemu": 60.0, "renode": 240.0}  # so long that a sound link never needs it
_FAULTY_RETRY_S = {"unix": 0.05, "qemu": 0.5, "renode": 2.0}
_INSPECT_S = 0.25

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, and of how much


class NodeStopped(ByreError):
    """A node's firmware has died."""


@dataclass(frozen=True)
class Options:
    target: str = "unix"
    seed: int | None = None  # of the boards' entropy, the faults and the coordinator
    faults: dict[str, float] = field(default_factory=dict)
    board: dict[str, Any] = field(default_factory=dict)  # passed on to each board


def check_fleet(compiled: Compiled, readings: Readings, options: Options) -> None:
    """Refuse what can't work, before anything is started or written."""
    task = compiled.task
    planner(compiled)
    if reason := getattr(board_class(options.target), "missing_tools", lambda: None)():
        raise ByreError(reason)
    if (count := len(set(readings.nodes.codes))) > MAX_NODES:
        raise ByreError(
            f"{readings.source}: the column {task.table.node!r} names {count:,} nodes, and the most is "
            f"{MAX_NODES}; check table.node."
        )
    for name, own in readings.by_node():
        if (animals := _most_at_once(compiled, own)) > task.herd.max_animals:
            raise ByreError(
                f"{readings.source}: {name!r} has {animals} animals at once, and the task allows "
                f"{task.herd.max_animals}; use --set herd.max_animals={animals}."
            )


class Fleet:
    """Entering it starts everything. Leaving it stops everything, and keeps each node's flash in the run."""

    def __init__(self, run: Run, readings: Readings, options: Options, progress: Progress) -> None:
        self.run, self._readings, self._options, self._progress = run, readings, options, progress
        self.boards: dict[str, Board] = {}  # by the table's name for the node
        self.tokens: dict[str, int] = {}  # of each node's queue in `feed`
        self._inspected = 0.0

    def __enter__(self) -> Self:
        compiled, options = self.run.compiled, self._options
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="byre-fleet-")))
            self.broker = stack.enter_context(LocalBroker(scratch / "broker"))
            way: LocalBroker | FaultyProxy = self.broker
            if options.faults:
                proxy = FaultyProxy(way.host, way.port, seed=options.seed or 0, **options.faults)
                way = stack.enter_context(proxy)
            self.feed = stack.enter_context(Feed(compiled))
            store = stack.enter_context(closing(Store(self.run.database)))
            for name, node in self.run.nodes.items():
                store.add_node(node, name)
            retry_s = (_FAULTY_RETRY_S if options.faults else _RETRY_S)[options.target]
            self.coordinator = Coordinator(compiled, store, self.broker.host, self.broker.port, retry_s)
            self._stack, self._scratch, self._way = stack.pop_all(), scratch, way
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def start(self, files: dict[str, bytes] | None = None) -> None:
        """Connect the coordinator, then flash and start each board, with any further `files`."""
        self._stack.enter_context(self.coordinator)
        self._stack.callback(self._stop_boards)
        for done, (name, readings) in enumerate(self._readings.by_node()):
            self._progress("Starting nodes", done, len(self.run.nodes))
            self._add_board(name, readings, files or {})
        for board in self.boards.values():
            board.start()

    def train(self) -> None:
        """Wait until the nodes have taken in their readings, and then run one campaign."""
        total = len(self._readings)
        while backlog := self.feed.backlog():
            self._progress("Reading", max(0, total - backlog), total)
            self.poll()
        self.coordinator.train(self._options.seed or 0, insist=True)
        engine, rounds = self.coordinator.engine, self.run.compiled.task.strategy.rounds
        while engine.phase:
            self._progress("Training", engine.round - 1, rounds)
            self.poll()
        self._progress("Training", rounds, rounds)

    def poll(self) -> None:
        """Let the coordinator work for a moment. Raises if a node has died."""
        self.coordinator.poll(0.01)
        if time.monotonic() - self._inspected > _INSPECT_S:
            self.inspect()

    def inspect(self) -> None:
        """Running out of memory counts as death, even where the node carries on."""
        self._inspected = time.monotonic()
        for name, board in self.boards.items():
            console = _console_tail(board)
            if not board.running or image.STOPPED in console or b"MemoryError" in console:
                time.sleep(_INSPECT_S)  # for its last words
                lines = _console_tail(board).decode(errors="replace").splitlines()
                errors = [line for line in lines if "Error" in line] or ["it lost power"]
                words = next((line for line in errors if "MemoryError" in line), errors[-1]).strip()
                log = self.run.private(self.run.nodes[name]) / "console.log"
                raise NodeStopped(f"The node {name!r} stopped ({words}); see {log}.")

    def keep_flash(self) -> None:
        """Copy what each node has stored into the run's folder."""
        for name, board in self.boards.items():
            folder = self.run.private(self.run.nodes[name])
            files = {path: data for path, data in board.read_files().items() if path.startswith("data/")}
            for path, data in (files | {"console.log": _console_tail(board, 1 << 20)}).items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(data)

    def _add_board(self, name: str, readings: Readings, files: dict[str, bytes]) -> None:
        compiled, options, node = self.run.compiled, self._options, self.run.nodes[name]
        seed = None if options.seed is None else hashlib.sha256(f"{options.seed} {name}".encode()).digest()
        board = self.boards[name] = board_class(options.target)(
            self._scratch / node, seed=seed, **options.board
        )
        source = self.feed.open()
        settings = {"board": TARGETS[options.target][1], "node": node, "sources": [source]}
        settings |= {"host": self._way.host, "port": self._way.port}  # type: ignore[dict-item]
        # A file's labels have all come, and it is thinned only if the whole of it won't fit.
        gaps = int(np.sum(_gaps(compiled, readings)))
        slots = np.rint(readings.steps_ms() / compiled.node.period_ms)[~_gaps(compiled, readings)].sum()
        units = gaps + slots / compiled.node.size
        keep_every = max(compiled.node.keep_every, math.ceil(units / compiled.history_units))
        changes = {"late_minutes": 0, "thinning": 0, "keep_every": keep_every}
        board.write_files(image.node_files(compiled, board.arch, settings, **changes) | files)
        self.tokens[name] = source["feed"]
        self.feed.push(source["feed"], readings, pause=True)

    def _stop_boards(self) -> None:
        for board in self.boards.values():
            board.stop()
        self.keep_flash()


def _console_tail(board: Board, size: int = 4096) -> bytes:
    if not board.console_log.exists():
        return b""
    with board.console_log.open("rb") as log:
        log.seek(max(0, board.console_log.stat().st_size - size))
        return log.read()


def _gaps(compiled: Compiled, readings: Readings) -> np.ndarray:
    return readings.steps_ms() > (compiled.node.max_step + 0.5) * compiled.node.period_ms


def _most_at_once(compiled: Compiled, readings: Readings) -> int:
    """An animal needs her place from a reading until a gap has passed."""
    if len(set(readings.subjects.codes)) == 1:
        return 1
    codes = readings.subjects.codes
    stays = pd.Series(_gaps(compiled, readings)).groupby(codes).cumsum().to_numpy()
    times = pd.Series(readings.times_ms).groupby([codes, stays])
    starts = np.sort(times.min().to_numpy())
    ends = np.sort(times.max().to_numpy()) + (compiled.node.max_step + 1) * compiled.node.period_ms
    present = np.arange(1, len(starts) + 1) - np.searchsorted(ends, starts)
    return min(int(present.max()), len(set(codes)))
