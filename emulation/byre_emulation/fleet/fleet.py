"""A fleet of emulated nodes, with a real broker and the real coordinator."""

import hashlib
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any, Self

from byre.build import image
from byre.coordinator.planner import planner
from byre.coordinator.service import Coordinator
from byre.errors import ByreError
from byre.report.runs import Run
from byre.store.store import Store
from byre.system.broker import LocalBroker, PrivateBroker
from byre.system.files import write_folder
from byre.system.scratch import scratch_folder
from byre.task.base import Compiled
from byre_emulation.boards import board_class
from byre_emulation.boards.base import Board
from byre_emulation.fleet.family import Data, family_of
from byre_emulation.fleet.family import Progress as Progress
from byre_emulation.fleet.faults import LIES, OF_MESSAGES, Chaos
from byre_emulation.fleet.feed import Feed
from byre_emulation.fleet.proxy import FaultyProxy

MAX_NODES = 500
# Retries wait so long that a sound link never has one.
_RETRY_S = {"unix": 10.0, "qemu": 60.0, "renode": 240.0, "esp32c3": 120.0}
_FAULTY_RETRY_S = {"unix": 0.05, "qemu": 0.5, "renode": 2.0, "esp32c3": 2.0}
_INSPECT_S = 0.25


class NodeStopped(ByreError):
    """A node's firmware has died."""


@dataclass(frozen=True)
class Options:
    target: str = "unix"
    seed: int | None = None  # of the boards' entropy, the faults and the coordinator
    faults: dict[str, float] = field(default_factory=dict)
    board: dict[str, Any] = field(default_factory=dict)  # passed on to each board
    is_open: bool = False  # whether anyone on this machine may use the broker: for synthetic herds alone
    settings: dict[str, Any] = field(default_factory=dict)  # added to each node's

    @property
    def loses_messages(self) -> bool:
        return bool(self.faults.keys() - set(LIES))


def check_fleet(compiled: Compiled, readings: Data, options: Options) -> None:
    """Refuse what can't work, before anything is started or written."""
    planner(compiled)
    if (runs_on := family_of(compiled).runs_on) and options.target != Options.target:
        raise ByreError(f"{compiled.task.name} runs on {runs_on}, not on boards; remove --target.")
    if reason := board_class(options.target).missing_tools():
        raise ByreError(reason)
    if (count := sum(1 for _ in readings.by_node())) > MAX_NODES:
        raise ByreError(
            f"{readings.source} names {count:,} nodes, and the most is {MAX_NODES}; check table.node."
        )
    family_of(compiled).check(compiled, readings)


class Fleet:
    """Entering it starts everything. Leaving it stops everything, and keeps each node's flash in the run."""

    def __init__(self, run: Run[Any], readings: Data, options: Options, progress: Progress) -> None:
        self.run, self.readings, self.options, self._progress = run, readings, options, progress
        self.boards: dict[str, Board] = {}  # by the table's name for the node
        self.tokens: dict[str, int] = {}  # of each node's queue in `feed`
        self.proxy: FaultyProxy | None = None  # between the nodes and the broker, if there are faults
        self.chaos = Chaos(self)
        self._coordinating = ExitStack()
        self._inspected = 0.0

    def __enter__(self) -> Self:
        compiled, options = self.run.compiled, self.options
        with ExitStack() as stack:
            scratch = stack.enter_context(scratch_folder("fleet"))
            self.broker = stack.enter_context(
                (LocalBroker if options.is_open else PrivateBroker)(scratch / "broker")
            )
            if options.loses_messages:
                odds = {kind: odds for kind, odds in options.faults.items() if kind in OF_MESSAGES}
                proxy = FaultyProxy(self.broker.host, self.broker.port, seed=options.seed or 0, **odds)
                self.proxy = stack.enter_context(proxy)
            self.feed = stack.enter_context(Feed(compiled))
            stack.push(self._coordinating)
            self._make_coordinator()
            self._stack, self.scratch = stack.pop_all(), scratch
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def start(self, files: dict[str, bytes] | None = None) -> None:
        """Connect the coordinator, then flash and start each board, with any further `files`."""
        self._coordinating.enter_context(self.coordinator)
        self._stack.callback(self._stop_boards)
        for done, (name, readings) in enumerate(self.readings.by_node()):
            self._progress("Starting nodes", done, len(self.run.nodes))
            self._add_board(name, readings, files or {}).start()
            self.coordinator.poll(0)

    def read(self) -> None:
        """Wait until the nodes have taken in their readings."""
        total = len(self.readings)
        while backlog := self.feed.backlog():
            self._progress("Reading", max(0, total - backlog), total)
            self.poll()

    def train(self) -> None:
        """Run one campaign, once the nodes have their readings."""
        self.read()
        self.coordinator.train(self.options.seed or 0, insist=True)
        rounds = self.run.compiled.task.strategy.rounds
        while self.coordinator.engine.phase:
            round_ = self.coordinator.engine.round
            self._progress("Training", round_ - 1, max(rounds, round_))
            self.poll()
            self.chaos.poll(round_)
        self.chaos.mend()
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
            if (
                (not board.running and not self.chaos.is_off(name))
                or image.STOPPED in console
                or b"MemoryError" in console
            ):
                time.sleep(_INSPECT_S)  # to let its last output reach the log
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
            write_folder(folder, files | {"console.log": _console_tail(board, 1 << 20)})

    def settings(self, name: str) -> dict[str, Any]:
        """A node's name on the broker, and its way there."""
        way = self.proxy or self.broker
        return {"node": self.run.nodes[name], "host": way.host, "port": way.port} | self.broker.login

    def replace_coordinator(self) -> None:
        """As after a kill: all that was not in its store is lost."""
        self._coordinating.close()
        self._make_coordinator()
        self._coordinating.enter_context(self.coordinator)

    def _make_coordinator(self) -> None:
        self.run.database.touch()
        self.run.database.chmod(0o600)  # it will hold the alerts and scores
        store = self._coordinating.enter_context(closing(Store(self.run.database)))
        for name, node in self.run.nodes.items():
            store.add_node(node, name)
        retry_s = (_FAULTY_RETRY_S if self.options.loses_messages else _RETRY_S)[self.options.target]
        if own_retry_s := family_of(self.run.compiled).retry_s:
            retry_s = own_retry_s[self.options.loses_messages]
        broker = self.broker
        self.coordinator = Coordinator(
            self.run.compiled, store, broker.host, broker.port, retry_s, **broker.login
        )
        self.coordinator.handlers["up"] = self.chaos.wrap(self.coordinator.handlers["up"])

    def _add_board(self, name: str, readings: Data, files: dict[str, bytes]) -> Board:
        options, folder = self.options, self.scratch / self.run.nodes[name]
        seed = None if options.seed is None else hashlib.sha256(f"{options.seed} {name}".encode()).digest()
        board = self.boards[name] = family_of(self.run.compiled).board(self, name, readings, folder, seed)
        if files:
            board.write_files(files)
        return board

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
