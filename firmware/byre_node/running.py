"""Keep a node running."""

import asyncio

from byre_node.compat import const
from byre_node.link import Link
from byre_node.node import Node, plug_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BEAT_S = const(2)
_BEATS_A_SAVE = const(300)


async def run(node: Node, settings: "dict[str, Any]") -> None:
    """Returns only by raising: when one part of the node dies, the whole must restart."""
    link = Link(node, settings)
    jobs = [link.client.run(), link.answer_rounds(), link.report(), _keep_house(node)]
    for source in settings["sources"]:
        jobs.append(plug_in("sources", source["driver"]).run(node, source))
    await asyncio.gather(*jobs)


def run_for_ever(node: Node, settings: "dict[str, Any]") -> None:
    asyncio.run(run(node, settings))


async def _keep_house(node: Node) -> None:
    while True:
        for _ in range(_BEATS_A_SAVE):
            await asyncio.sleep(_BEAT_S)
            node.wake.set()  # for what must be sent again, or after a reconnection
        node.pipeline.save()
