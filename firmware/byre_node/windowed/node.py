"""The parts of a node, put together. Nothing here touches the network."""

from binascii import crc32

from byre_node import frames, node
from byre_node.compat import ptr16, seldom, tidy_for_a_large_job
from byre_node.privacy.history import History
from byre_node.privacy.ledger import Ledger
from byre_node.windowed.learners import trees
from byre_node.windowed.model import Model
from byre_node.windowed.scorer import Scorer
from byre_node.windowed.sensing.herd import daily_bytes
from byre_node.windowed.sensing.pipeline import Pipeline
from byre_node.windowed.task import Task
from byre_node.windowed.training.labels import Labels

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.board import Board
    from byre_node.windowed.learners import Learner
    from byre_node.windowed.reporting.summaries import Summaries
    from byre_node.windowed.training.trainer import Trainer


class Node(node.Node):
    """`program.load` makes the two large buffers."""

    task: Task
    model: Model

    @seldom
    def __init__(
        self,
        board: "Board",
        settings: "dict[str, Any]",
        task: Task,
        folder: str,
        sums: ptr16,
        parameters: bytearray,
        trains: bool,
    ) -> None:
        super().__init__(board, settings, folder)
        self.task, storage = task, self.storage
        self.sums = sums  # scratch, as long as the model
        self.summaries: Summaries | None = None  # on a farm, scores pass through these
        self.model = Model(storage, task, parameters)
        self.learner = _learner(task, self.model)
        self.ledger = Ledger(storage, task, settings["budget"])
        blocks = storage.folder("history")
        if self.ledger.fresh:
            blocks.wipe()
            storage.folder("herd").wipe()
            self.ledger.restart()
        self.history = History(blocks, task, self.ledger)
        self.labels = Labels(storage, task, self.is_cramped)
        self.scorer = _scorer(task)(self, settings["shares_scores"])
        self.pipeline = Pipeline(self, trains)
        self.later_bytes = daily_bytes(task)
        # Readings before `floor_ms` are not trained on, as a board that this one replaced may have used them.
        units = self.pipeline.units
        units.floor_ms = max(units.floor_ms, 1000 * settings.get("floor_s", 0))

    @property
    def trainer(self) -> "Trainer":
        if self.is_cramped:
            self.pipeline.herd.rest()
            tidy_for_a_large_job()
        from byre_node.windowed.training.trainer import Trainer

        return Trainer(self)

    def take_model(self, frame: frames.Frame) -> None:
        self.model.receive(frame, self.sums)

    def save(self) -> None:
        self.pipeline.save()

    @seldom
    def take_record(self, body: memoryview) -> None:
        from byre_node.windowed.sensing.amend import take

        take(self, body)

    @seldom
    def take_review(self, body: memoryview) -> None:
        from byre_node.windowed.sensing.review import answer

        answer(self)

    @seldom
    def status(self) -> "dict[str, Any]":
        return {
            "limits": crc32(self.task.animal_rules, crc32(self.task.barn_rules)),
            "ready": self.model.ready or bool(self.task.lister and self.task.signs),
            "day": self.pipeline.now_minute // 1440,
            "keep_every": self.task.keep_every + (self.pipeline.herd.count * self.task.thinning >> 10),
            "readings": self.pipeline.readings,
            "animals": self.pipeline.herd.count,
            "turned_away": self.pipeline.turned_away,
            "readings_late": self.pipeline.late,
            "reviews": True,
        }


@seldom
def _learner(task: Task, model: Model) -> "Learner":
    if task.learner == "trees":
        return trees.Learner(task, model)
    from byre_node.windowed.learners.attention import Learner as Attention

    return Attention(task, model)


@seldom
def _scorer(task: Task) -> "type[Scorer]":
    if task.lister == "daily":
        from byre_node.windowed.listing.daily import Lister as Daily

        return Daily
    if task.lister:
        from byre_node.windowed.listing.lister import Lister

        return Lister
    return Scorer
