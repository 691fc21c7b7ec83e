"""Keep a node running."""

import asyncio

from byre_node.alerts import Alerts
from byre_node.compat import const, plug_in, tidy
from byre_node.net.link import Link
from byre_node.net.mqtt import Client
from byre_node.privacy.history import History
from byre_node.privacy.ledger import Ledger
from byre_node.windowed.learners.trees import Learner
from byre_node.windowed.model import Model
from byre_node.windowed.node import Node
from byre_node.windowed.scorer import Scorer
from byre_node.windowed.sensing.features import Features
from byre_node.windowed.sensing.herd import Herd
from byre_node.windowed.sensing.pipeline import Pipeline
from byre_node.windowed.sensing.units import Units

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Coroutine
    from typing import Any

_BEAT_S = const(2)
_BEATS_A_SAVE = const(300)


def jobs(node: Node, link: Link, settings: "dict[str, Any]") -> "list[Coroutine[Any, Any, None]]":
    """None of them ever returns. When one raises, the whole node must restart."""
    sources = [
        plug_in("windowed", source["driver"].replace("packed", "feed")).run(node, source)
        for source in settings["sources"]
    ]
    if "station" in settings:
        sources += plug_in("station", "station").Station(node, link, settings).jobs
    return [link.client.run(), link.answer_rounds(), link.report(), _keep_house(node)] + sources


def run_for_ever(node: Node, settings: "dict[str, Any]") -> None:
    """On a board, which has just this node."""
    tidy(True)
    everything = asyncio.gather(*jobs(node, Link(node, settings), settings))
    # Constructors that have done their work take a tenth of the code's heap.
    for kind in (Node, Link, Client, Pipeline, Features, Units, Herd, History, Ledger, Model, Scorer, Alerts):
        kind.__init__ = None  # type: ignore[method-assign,assignment]
    Learner.__init__ = type(node.learner).__init__ = None  # type: ignore[method-assign,assignment]
    asyncio.run(everything)  # type: ignore[arg-type]


async def _keep_house(node: Node) -> None:
    await asyncio.sleep(0)
    tidy(False)
    while True:
        for _ in range(_BEATS_A_SAVE):
            await asyncio.sleep(_BEAT_S)
            node.wake.set()  # for what must be sent again, or after a reconnection
        node.pipeline.save()
