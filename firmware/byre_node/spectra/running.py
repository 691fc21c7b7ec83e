"""Keep a spectra node running."""

import asyncio
import json

from byre_node import start
from byre_node.compat import const, tidy
from byre_node.net.link import Link
from byre_node.spectra.node import Node
from byre_node.spectra.task import Task

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BEAT_S = const(2)


def load(slot: str, folder: str = "data") -> "tuple[Node, dict[str, Any]]":
    """The node whose app and task are in the folder `slot`, and its settings."""
    with open(slot + "/task.json") as file:
        task = Task(json.load(file))
    settings = start.read_settings()
    return Node(start.board_for(settings), settings, task, folder), settings


def run_for_ever(node: Node, settings: "dict[str, Any]") -> None:
    """When one of its jobs raises, the whole node must restart."""
    link = Link(node, settings)  # type: ignore[arg-type]
    jobs = [link.client.run(), link.answer_rounds(), link.report(), _keep_house(node)]
    for source in settings["sources"]:
        from byre_node.spectra.feed import read_feed

        jobs.append(read_feed(node, source))
    if "station" in settings:
        from byre_node.spectra.station import Station

        jobs += Station(node, link, settings).jobs  # type: ignore[arg-type]
    tidy(False)
    asyncio.run(asyncio.gather(*jobs))  # type: ignore[arg-type]


async def _keep_house(node: Node) -> None:
    while True:
        await asyncio.sleep(_BEAT_S)
        node.wake.set()  # for what must be sent again, or after a reconnection
