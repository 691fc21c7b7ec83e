"""Bring a node up from its flash, and keep it running."""

import asyncio
import gc
import json

from byre_node.compat import const
from byre_node.link import Link
from byre_node.node import Node, plug_in
from byre_node.storage import Storage
from byre_node.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BEAT_S = const(2)
_BEATS_A_SAVE = const(300)


def load(slot: str, trains: bool = True) -> "tuple[Node, dict[str, Any]]":
    """The node whose app and task are in the folder `slot`, and its settings."""
    with open("settings.json") as file:
        settings = json.load(file)
    with open(slot + "/task.json") as file:
        task = Task(json.load(file))
    gc.collect()
    return Node(plug_in("boards", settings["board"]), settings, task, Storage("data"), trains), settings


async def run(node: Node, settings: "dict[str, Any]") -> None:
    """Returns only by raising: when one part of the node dies, the whole must restart."""
    link = Link(node, settings)
    jobs = [link.client.run(), link.answer_rounds(), link.report(), _keep_house(node)]
    for source in settings["sources"]:
        jobs.append(plug_in("sources", source["driver"]).run(node, source))
    await asyncio.gather(*jobs)


async def _keep_house(node: Node) -> None:
    while True:
        for _ in range(_BEATS_A_SAVE):
            await asyncio.sleep(_BEAT_S)
            node.wake.set()  # for what must be sent again, or after a reconnection
        node.pipeline.save()


def main(slot: str) -> None:
    asyncio.run(run(*load(slot)))
