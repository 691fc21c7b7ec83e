"""Bring a node up from its flash."""

import gc
import json

from byre_node.compat import const, zeros
from byre_node.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.node import Node

_TIDY_BYTES = const(2048)


def load(slot: str, trains: bool = True) -> "tuple[Node, dict[str, Any]]":
    """The node whose app and task are in the folder `slot`, and its settings.

    The heap is never compacted. So the large buffers are made before the rest of the code is loaded, and
    garbage is collected often until all that lasts has its place.
    """
    with open(slot + "/task.json") as file:
        task = Task(json.load(file))
    gc.collect()
    sums, parameters = zeros("H", task.sums), bytearray(task.parameters)
    threshold = getattr(gc, "threshold", id)
    threshold(_TIDY_BYTES)
    from byre_node.node import Node, plug_in

    with open("settings.json") as file:
        settings = json.load(file)
    node = Node(plug_in("boards", settings["board"]), settings, task, "data", sums, parameters, trains)
    threshold(-1)
    return node, settings


def main(slot: str) -> None:
    node, settings = load(slot)
    from byre_node.running import run_for_ever

    run_for_ever(node, settings)
