"""What `start` asks of a windowed node. Each part is imported only when it is wanted."""

import gc
import json

from byre_node.compat import zeros

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

    from byre_node.board import Board
    from byre_node.net.link import Link
    from byre_node.station.station import Station
    from byre_node.windowed.node import Node


def load(board: "Board", settings: "dict[str, Any]", task_file: str, folder: str, trains: bool) -> "Node":
    with open(task_file) as file:
        form = json.load(file)
    gc.collect()  # so that the large buffers find the heap in one piece
    sums, parameters = zeros("H", form["sums"]), bytearray(form["parameters"])
    from byre_node.windowed.node import Node
    from byre_node.windowed.task import Task

    return Node(board, settings, Task(form), folder, sums, parameters, trains)


def feed(node: "Node", source: "dict[str, Any]") -> "Coroutine[Any, Any, None]":
    from byre_node.windowed.feed import run

    return run(node, source)


def station(node: "Node", link: "Link", settings: "dict[str, Any]") -> "Station":
    from byre_node.windowed.station import WindowedStation

    return WindowedStation(node, link, settings)


def rehearse(node: "Node") -> None:
    from byre_node.windowed.rehearsal import score_a_made_up_animal

    score_a_made_up_animal(node)
