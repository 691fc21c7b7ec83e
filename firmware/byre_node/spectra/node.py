"""The parts of a spectra node, put together. Nothing here touches the network."""

import asyncio
from struct import pack, unpack_from

from byre_node import frames, node
from byre_node.compat import const, seldom, tidy_for_a_large_job, zeros
from byre_node.privacy.ledger import Ledger
from byre_node.spectra.kernels import START, to_levels
from byre_node.spectra.model import Model
from byre_node.spectra.samples import Samples, Waiting
from byre_node.spectra.scorer import UNREADABLE, Scorer
from byre_node.spectra.task import LABELS_AT, NONE, TOP_VALUE, UNKNOWN, Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine, Sequence
    from typing import Any

    from byre_node.board import Board
    from byre_node.spectra.trainer import Trainer

_LULL_S = const(10)
_INSTRUMENT = const(b"")  # the subject of an alert that is about no animal


class Node(node.Node):
    task: Task
    model: Model
    later_bytes = 34816  # for a round's large arrays, which need their room in one piece

    @seldom
    def __init__(self, board: "Board", settings: "dict[str, Any]", task: Task, folder: str) -> None:
        super().__init__(board, settings, folder)
        self.task, storage = task, self.storage
        self.masking: bool = settings["masking"]
        # Training's buffers are made now and kept, because a heap in use has no free block this large.
        self.lanes, self.reply = zeros("I", 2 * task.lanes), bytearray(frames.OVERHEAD + 8 * task.lanes)
        self.sample = task.blank_sample()
        self.model = Model(storage, task.id)
        self.ledger = Ledger(storage, task, settings["budget"])
        blocks, waiting = storage.folder("history"), storage.folder("waiting")
        if self.ledger.fresh:
            blocks.wipe()
            waiting.wipe()
            self.ledger.restart()
        self.history = Samples(blocks, task, self.ledger)
        self._waiting = Waiting(waiting, task, self.history)
        self.scorer = Scorer(self, settings["shares_scores"])
        self._readings = self._unmatched = 0
        self._floor_ms: int = 1000 * settings.get("floor_s", 0)

    @property
    def trainer(self) -> "Trainer":
        if self.is_cramped:
            tidy_for_a_large_job()
        from byre_node.spectra.trainer import Trainer

        return Trainer(self)

    def jobs(self) -> "list[Coroutine[Any, Any, None]]":
        return [self.keep_corrected()]

    def take_model(self, frame: frames.Frame) -> None:
        self.model.receive(frame)

    def prepare(self, raw: bytearray) -> bool:
        """From the spectrometer's 32-bit floats to the levels in `sample`. False if one is impossible."""
        task, to, faults = self.task, START, 0
        shift, offset, logs = task.level_shift, task.level_offset, task.logs
        for run in range(0, len(task.kept), 2):
            at, end = task.kept[run], task.kept[run + 1]
            faults += to_levels(raw, at, end, self.sample, to, shift, offset, logs, len(logs))
            to += end - at
        return not faults

    def take(self, subject: bytes, time_ms: int, raw: bytearray, labels: "Sequence[int]", keep: bool) -> None:
        """Score a spectrum. Store it if it has `labels`, or with `keep` will get them."""
        self._readings += 1
        sound = self.prepare(raw)
        self.scorer.alert(_INSTRUMENT, time_ms, UNREADABLE, NONE, 0, not sound)
        if not sound:
            return
        if self.model.live_version:
            self.scorer.score(self.sample)
            self.scorer.report(subject, time_ms)
        if time_ms < self._floor_ms:  # a board that this one replaced may have trained on it
            return
        for i, label in enumerate(labels):
            self.sample[LABELS_AT + i] = label
        if keep and max(labels) == UNKNOWN:
            self._waiting.add(self.sample, subject, time_ms // 60000)
        elif min(labels) != UNKNOWN:
            self.history.append(self.sample, subject, time_ms // 60000)

    @seldom
    def label(self, subject: bytes, time_ms: int, target: int, value: int) -> bool:
        """A laboratory's value for a spectrum that was kept. False if there is none."""
        value = value if value <= TOP_VALUE else UNKNOWN
        found = self._waiting.label(subject, time_ms // 60000, target, value, self.sample)
        self._unmatched += not found
        return found

    @seldom
    def take_record(self, body: memoryview) -> None:
        time_ms, subject, kind, target, value = unpack_from(frames.EVENT_FORMAT, body)
        if kind in (frames.VALUE, frames.CORRECTION) and target < self.task.targets:
            self.label(subject, time_ms, target, value)

    async def correct(self) -> None:
        """Bring the node's correction of the shared calibration up to date."""
        if not self.task.corrects:
            self.model.uncorrect()
        elif self.model.live_version and self._stamp() != self.model.corrected():
            from byre_node.spectra.correction import correct

            await correct(self, self._stamp())

    async def keep_corrected(self) -> None:
        """For ever. It waits for a lull, as laboratory values come in runs."""
        seen = done = b""
        while True:
            await asyncio.sleep(_LULL_S)
            if done != self._stamp() == seen and not self.is_full:
                self.long_jobs += self.is_cramped
                try:
                    await self.correct()
                except (OSError, MemoryError) as error:  # the node goes on scoring as it did
                    print("byre: no room to correct the calibration:", error)
                self.long_jobs -= self.is_cramped
                done = seen
            seen = self._stamp()

    def _stamp(self) -> bytes:
        return pack("<II", self.model.live_version, self.history.edition())

    def take_review(self, body: memoryview) -> None:
        self.scorer.say_what_is_open()

    @seldom
    def status(self) -> "dict[str, Any]":
        return {
            "limits": self.task.limits_checksum,
            "ready": bool(self.model.live_version),
            "corrected": bool(self.model.corrected()),
            "readings": self._readings,
            "unmatched": self._unmatched,
            "reviews": True,
        }
