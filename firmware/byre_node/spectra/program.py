"""What `start` asks of a spectra node. Each part is imported only when it is wanted."""

import json

from byre_node.spectra.task import UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

    from byre_node.board import Board
    from byre_node.net.link import Link
    from byre_node.spectra.node import Node
    from byre_node.station.station import Station


def load(board: "Board", settings: "dict[str, Any]", task_file: str, folder: str, trains: bool) -> "Node":
    from byre_node.spectra.node import Node
    from byre_node.spectra.task import Task

    with open(task_file) as file:
        task = Task(json.load(file))
    return Node(board, settings, task, folder)


def feed(node: "Node", source: "dict[str, Any]") -> "Coroutine[Any, Any, None]":
    from byre_node.spectra.feed import read_feed

    return read_feed(node, source)


def station(node: "Node", link: "Link", settings: "dict[str, Any]") -> "Station":
    from byre_node.spectra.station import SpectraStation

    return SpectraStation(node, link, settings)


def rehearse(node: "Node") -> None:
    """Take a blank spectrum. There is no model here to score it with."""
    raw = bytearray(4 * node.task.raw_points)
    node.take(b"rehearsal" + bytes(7), 1700000000000, raw, [UNKNOWN] * node.task.targets, False)
