"""Bring a node up from its flash."""

import gc
import json
import sys

from byre_node.compat import tidy, zeros
from byre_node.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.windowed.node import Node


def read_settings() -> "dict[str, Any]":
    """Those of the running slot, if an update made it, and else the cable's."""
    try:
        file = open(sys.path[0] + "/update.json")
    except OSError:
        file = open("settings.json")
    with file:
        return json.load(file)


def board_for(settings: "dict[str, Any]") -> "Any":
    """The board layer. A flashed image names none, and so runs on whatever it finds itself on."""
    name = settings.get("board") or {"esp32": "esp32", "rv32emu": "emulated"}[sys.platform]
    return __import__("byre_node.boards." + name, None, None, ("_",))


def load(slot: str, trains: bool = True, folder: str = "data") -> "tuple[Node, dict[str, Any]]":
    """The node whose app and task are in the folder `slot`, and its settings.

    The large buffers are made first, while the heap is in one piece.
    """
    with open(slot + "/task.json") as file:
        task = Task(json.load(file))
    gc.collect()
    sums, parameters = zeros("H", task.sums), bytearray(task.parameters)
    tidy(True)
    from byre_node.windowed.node import Node

    settings = read_settings()
    node = Node(board_for(settings), settings, task, folder, sums, parameters, trains)
    tidy(False)
    return node, settings


def main(slot: str) -> None:
    if program := read_settings().get("program"):
        __import__("byre_node.%s.start" % program, None, None, ("_",)).main(slot)
    node, settings = load(slot)
    from byre_node.windowed.running import run_for_ever

    run_for_ever(node, settings)
