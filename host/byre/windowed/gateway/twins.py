"""A second pipeline beside a node's own, with its own herd and alerts and the node's model."""

import copy
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from byre.windowed import quick
from byre.windowed.gateway.archive import Archive, Rows
from byre_node.storage import Storage
from byre_node.windowed.node import Node
from byre_node.windowed.replay import Reader
from byre_node.windowed.sensing.herd import Herd
from byre_node.windowed.sensing.pipeline import Pipeline

Event = tuple[int, bytes, int, int, int]  # time, name, kind, channel and value, as `Alerts.add` takes them
_herds: WeakValueDictionary[Path, Herd] = WeakValueDictionary()  # by the folder of its twin


class Heard:
    """Stands in for a node's queue of alerts, and only collects them."""

    keeper = None

    def __init__(self) -> None:
        self.events: list[Event] = []

    def add(self, time_ms: int, name: bytes, kind: int, channel: int, value: int) -> None:
        self.events.append((time_ms, name, kind, channel, value))

    def take(self) -> list[Event]:
        events, self.events = self.events, []
        return events


def room_for(node: Node, archive: Archive) -> int:
    """A gateway's herd has room for every animal that comes."""
    return max(node.task.max_subjects, archive.herd_size())


def twin(node: Node, folder: Path, room: int, trains: bool, shares: bool = False) -> Any:
    """It goes on from the herd that is stored in `folder`, if any is."""
    made: Any = copy.copy(node)
    made.task = copy.copy(node.task)
    made.task.max_subjects = room
    folder.mkdir(parents=True, exist_ok=True)
    made.storage, made.alerts, made.summaries = Storage(str(folder)), Heard(), None
    made.scorer = type(node.scorer)(made, shares)
    made.pipeline = Pipeline(made, trains)
    made.reader = Reader(made)
    _herds[folder] = made.pipeline.herd
    return made


def expect(node: Any, rows: int) -> None:
    """So many rows are about to come. If that pays, a twin takes them in machine code from now on."""
    if rows >= quick.WORTH_ROWS and "take_block" not in vars(node.reader):
        node.reader.take_block = quick.quickened(node.reader.take_block, node.task)


def feed(node: Any, packed: Rows) -> Iterator[bool]:
    """Give a twin these readings. It yields False before each few."""
    block = np.frombuffer(node.reader.block, packed.dtype)
    for at in range(0, len(packed), len(block)):
        yield False
        count = min(len(block), len(packed) - at)
        block[:count] = packed[at : at + count]
        node.reader.take_block(0, count)


def emptied(folder: Path) -> Path:
    if folder.exists():
        if herd := _herds.pop(folder, None):
            herd.save()  # which closes its files, as Windows deletes none that is open
        shutil.rmtree(folder)
    return folder
