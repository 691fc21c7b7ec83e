"""The parts of a node, put together. Nothing here touches the network."""

import asyncio
from array import array
from binascii import crc32
from struct import unpack_from

from byre_node import frames
from byre_node.alerts import Alerts
from byre_node.compat import const, plug_in, ptr16
from byre_node.kernels.readings import MISSING
from byre_node.privacy.history import History
from byre_node.privacy.ledger import Ledger
from byre_node.storage import Storage
from byre_node.task import OUTCOMES, Task
from byre_node.windowed.learners import trees
from byre_node.windowed.model import Model
from byre_node.windowed.scorer import Scorer
from byre_node.windowed.sensing.pipeline import Pipeline
from byre_node.windowed.training.labels import Labels
from byre_node.windowed.training.trainer import Trainer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.boards import Board
    from byre_node.windowed.learners import Learner

SETTINGS_FORMAT = const(1)


class Node:
    """`settings` are set at flashing, and no message changes them. `start.load` makes the buffers."""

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
        if settings["format"] != SETTINGS_FORMAT:
            raise ValueError("settings format %s needs other firmware" % settings["format"])
        self.board = board
        self.task = task
        self.storage = storage = Storage(folder)
        self.permitted: str = settings["releases"]
        self.wake = asyncio.Event()  # there is something to send
        self.trainer = Trainer(self, sums)
        self.model = Model(storage, task, parameters)
        kind = (
            trees.Learner if task.learner == "trees" else plug_in("windowed.learners", task.learner).Learner
        )
        self.learner: Learner = kind(task, self.model)
        self.ledger = Ledger(storage, task, settings["budget"])
        blocks = storage.folder("history")
        if self.ledger.fresh:
            blocks.wipe()
            storage.folder("herd").wipe()
            self.ledger.restart()
        self.history = History(blocks, task, self.ledger)
        self.labels = Labels(storage, task)
        self.alerts = Alerts(storage, self.wake)
        kind = plug_in("windowed.listing", task.lister).Lister if task.lister else Scorer
        self.scorer: Scorer = kind(self, settings["shares_scores"])
        self.pipeline = Pipeline(self, trains)

    def take_record(self, body: memoryview) -> None:
        """An outcome, or the value of a slow channel. It is on flash before the receipt goes."""
        task = self.task
        time_ms, subject, kind, channel, value = unpack_from(frames.EVENT_FORMAT, body)
        values = array("H", [MISSING] * (task.animal_channels + task.barn_channels))
        if channel >= len(values):
            raise ValueError("no such channel")
        if kind >= frames.CORRECTION:
            plug_in("windowed.sensing", "amend").forget(
                self, subject, channel if kind == frames.CORRECTION else -1
            )
        if kind in (frames.NOTICE, frames.NEW_BASELINE):
            self.pipeline.save()
        elif task.labels == OUTCOMES and channel == task.label_channel:
            self.labels.record(subject, time_ms, value)
        else:
            values[channel] = value
            self.pipeline.take(subject, time_ms, values)
            self.pipeline.save()

    def status(self) -> "dict[str, Any]":
        return {
            "limits": crc32(self.task.animal_rules, crc32(self.task.barn_rules)),
            "ready": self.model.ready or bool(self.task.lister and self.task.signs),
            "readings": self.pipeline.readings,
            "animals": self.pipeline.herd.count,
            "turned_away": self.pipeline.turned_away,
        }
