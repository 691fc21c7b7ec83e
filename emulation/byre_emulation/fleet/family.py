"""What `byre fleet`, `score` and `bench` ask of a family of models. `byre.task.kinds` has the host's half."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from byre.build import image
from byre.errors import ByreError
from byre.report.runs import Run
from byre.task.base import Compiled
from byre_emulation.boards import TARGETS, board_class
from byre_emulation.boards.base import Board

if TYPE_CHECKING:
    from byre_emulation.fleet.fleet import Fleet

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, and of how much


class Data(Protocol):
    """A family's examples: readings, spectra or images."""

    @property
    def source(self) -> str: ...

    def __len__(self) -> int: ...

    def by_node(self) -> Iterator[tuple[str, Any]]: ...


class Family(ABC):
    """`compiled` and `data` are the family's own kinds."""

    runs_on: str | None = None  # if not on the target's boards
    retry_s: tuple[float, float] | None = None  # then on a sound link, and on a faulty one

    @abstractmethod
    def load(self, compiled: Any, path: Path) -> Data:
        """Labelled examples, for training or for a test."""

    @abstractmethod
    def split(self, compiled: Any, data: Any, holdout: str) -> tuple[Data, Data]:
        """For `--holdout`: the training and the test examples."""

    @abstractmethod
    def check(self, compiled: Any, data: Any, /) -> None:
        """Refuse what can't be trained on, before anything is started or written."""

    @abstractmethod
    def score_file(self, run: Run[Any], path: Path, out: Path, progress: Progress) -> str:
        """The whole of `byre score`. Returns the line to print."""

    @abstractmethod
    def measures(self, compiled: Any) -> dict[str, str]:
        """The keys of an evaluation's figures, with their titles. The first is the headline."""

    @abstractmethod
    def evaluate(self, run: Run[Any], test: Any, earlier: Any, progress: Progress) -> dict[str, Any]:
        """Byre's own figures, and `results`: a row of figures for each `method`, with "Byre" first.

        `about` is a sentence on what was measured. `earlier` is the training data.
        """

    def finish(self, run: Run[Any], data: Any, progress: Progress) -> None:  # noqa: B027
        """After training, do in each node's private folder what a real node would go on to do."""

    def facts(self, run: Run[Any]) -> dict[str, Any]:
        """What it adds to a run's report."""
        return {}

    def fit(self, compiled: Any, data: Any, test: Any, /) -> tuple[Any, Any, Any]:
        """All three again, with whatever only the training data can settle."""
        return compiled, data, test

    def load_all(self, compiled: Any, paths: list[Path]) -> Data:
        """As `load`, for a `--data` that may name several files."""
        return self.load(compiled, _only(compiled, paths))

    def score_files(self, run: Run[Any], paths: list[Path], out: Path, progress: Progress) -> str:
        return self.score_file(run, _only(run.compiled, paths), out, progress)

    def load_with_outcomes(self, compiled: Any, parts: list[list[Path]], outcomes: Path) -> Sequence[Data]:
        """For `--outcomes`: as `load_all` for each of `parts`, with labels from another file."""
        raise ByreError(f"{compiled.task.name} has its labels in the table itself; leave out --outcomes.")

    def bench(self, compiled: Any, progress: Progress) -> dict[str, Any]:
        raise ByreError(f"{compiled.task.name} does not run on a board, so it has no cost there.")

    def board(self, fleet: "Fleet", name: str, data: Any, folder: Path, seed: bytes | None) -> Board:
        """A node that is ready to start. By default it is the target's board, fed by `pack`."""
        compiled, options = fleet.run.compiled, fleet.options
        board = board_class(options.target)(
            folder, seed=seed, **self.board_options(compiled, options.target) | options.board
        )
        source = fleet.feed.open()
        settings = fleet.settings(name) | {"board": TARGETS[options.target][1], "sources": [source]}
        settings |= options.settings
        fleet.tokens[name] = source["feed"]
        stored = self.flash(fleet, board, data, settings)
        fleet.feed.push(source["feed"], data[stored:], pause=True, stored=stored)
        return board

    def flash(self, fleet: "Fleet", board: Board, data: Any, settings: dict[str, Any], /) -> int:
        """Write a board's files. Returns how many rows of its data are in them, and so need not be fed."""
        compiled = fleet.run.compiled
        board.write_files(image.node_files(compiled, board.arch, settings, **self.changes(compiled, data)))
        return 0

    def board_options(self, compiled: Any, target: str, /) -> dict[str, Any]:
        """What a board needs for this task, unless the fleet's options say otherwise."""
        return {}

    def changes(self, compiled: Any, data: Any, /) -> dict[str, int]:
        """To the task.json of a node that is fed this data."""
        return {}

    def pack(self, compiled: Any, data: Any | None) -> bytes:
        """For the feed, which slices `data` and reads its `times_ms`. None stands for a pause."""
        raise NotImplementedError("this family's nodes are not fed")


def _only(compiled: Compiled, paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise ByreError(
            f"{compiled.task.name} reads one --data at a time, and {len(paths)} were given; give one."
        )
    return paths[0]


def family_of(compiled: Compiled) -> Family:
    return importlib.import_module(f"byre_emulation.{compiled.family}.family").FAMILY
