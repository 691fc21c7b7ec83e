"""What every kind of node has. Nothing here touches the network."""

import asyncio

from byre_node.alerts import Alerts
from byre_node.compat import const, seldom
from byre_node.scores import Scores
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

    from byre_node.board import Board
    from byre_node.frames import Frame
    from byre_node.privacy.gate import Gate
    from byre_node.privacy.ledger import Ledger
    from byre_node.task import Task

SETTINGS_FORMAT = const(1)
_ROOMY_BYTES = const(81920)  # of free heap, before its parts are made


class Node:
    """`settings` are set at flashing, and no message changes them."""

    task: "Task"
    ledger: "Ledger"
    news = 0  # when this changes, its status is sent at once
    model: "Any"  # it has `live_version`
    later_bytes = 0  # of free heap that it will need, which garbage must not cut up
    # A cramped heap holds a round or the other large jobs, but not both, so they take turns.
    is_full = False  # with a round
    is_owed_a_turn = False  # readings wait, so the next round must
    long_jobs = 0  # such as an update, for which it must wait too

    @seldom
    def __init__(self, board: "Board", settings: "dict[str, Any]", folder: str) -> None:
        from byre_node.memory import room_bytes

        if settings["format"] != SETTINGS_FORMAT:
            raise ValueError("settings format %s needs other firmware" % settings["format"])
        self.board = board
        self.is_cramped = room_bytes() < _ROOMY_BYTES
        self.storage = Storage(folder)
        self.permitted: str = settings["releases"]
        self.wake = asyncio.Event()  # there is something to send
        self.alerts = Alerts(self.storage, self.wake)
        self.scores = Scores(self.wake)

    @property
    def trainer(self) -> "Gate":
        """A new one each time, so that its code is in the heap only while it answers a request."""
        raise NotImplementedError

    def jobs(self) -> "list[Coroutine[Any, Any, None]]":
        """What it runs besides those of `start`."""
        return []

    def take_model(self, frame: "Frame") -> None:
        """A DELTA, a CHUNK or a SCALING."""
        raise NotImplementedError

    def take_record(self, body: memoryview) -> None:
        """It must be on flash when this returns, as its receipt goes then."""
        raise NotImplementedError

    def take_review(self, body: memoryview) -> None:
        """Say what is open now. Only a node whose status has `reviews` is asked."""

    def status(self) -> "dict[str, Any]":
        raise NotImplementedError

    def save(self) -> None:
        """Write to flash whatever is only in the heap."""
