"""Bring a node up from its flash, and keep it running. The same steps serve every kind of node.

What differs is in the `program` module of the package that the settings name. It has `load`, `feed`,
`station` and `rehearse`. The node's own code is imported late here, as the heap must be made ready first.
"""

import asyncio
import json
import sys

from byre_node.compat import const, plug_in, seldom, tidy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine
    from typing import Any

    from byre_node.net.link import Link
    from byre_node.node import Node

DEFAULT_PROGRAM = const("windowed")
_BEAT_S = const(2)
_BEATS_A_SAVE = const(300)
_anchors: "list[bytearray]" = []  # they keep the heap at its size


@seldom
def read_settings() -> "dict[str, Any]":
    """Those of the running slot, if an update made it, and else the cable's."""
    try:
        file = open(sys.path[0] + "/update.json")
    except OSError:
        file = open("settings.json")
    with file:
        return json.load(file)


def program_for(settings: "dict[str, Any]") -> "Any":
    return plug_in(settings.get("program") or DEFAULT_PROGRAM, "program")


@seldom
def learn_names() -> None:
    """Once linked, merely loading this brings in every name that the firmware uses.

    MicroPython never frees a name. Met one by one, they would be strewn over the heap, and cut up its room.
    """


@seldom
def prepare_board(settings: "dict[str, Any]") -> "Any":
    """The board layer, with its RAM shared out. A flashed image names no board, and runs on what it finds."""
    from byre_node.memory import share_out

    if "station" in settings:
        learn_names()
    board = plug_in(
        "boards", settings.get("board") or {"esp32": "esp32", "rv32emu": "emulated"}[sys.platform]
    )
    if hasattr(board, "wake_radio"):
        board.wake_radio()
    _anchors.extend(share_out(settings))
    return board


@seldom
def load(slot: str, trains: bool = True, folder: str = "data") -> "tuple[Any, dict[str, Any]]":
    """The node whose app and task are in the folder `slot`, and its settings."""
    tidy(True)
    settings = read_settings()
    board = prepare_board(settings)
    node = program_for(settings).load(board, settings, slot + "/task.json", folder, trains)
    come_to_rest(node)
    return node, settings


@seldom
def come_to_rest(node: "Node") -> None:
    """Call this once the objects that last have been made."""
    from byre_node.memory import room_bytes

    tidy(False, max(1, room_bytes() - node.later_bytes))


@seldom
def jobs(
    node: "Node", link: "Link", health: "Callable[[], dict[str, Any]] | None" = None, on_trial: bool = False
) -> "list[Coroutine[Any, Any, None]]":
    """What every node runs. None of them ever returns, and when one raises the whole node must restart."""
    from byre_node.net.messenger import Messenger

    messenger = Messenger(node, link, health or dict, on_trial)
    return [link.client.run(), messenger.answer_rounds(), messenger.report(), _keep_house(node)] + node.jobs()


def run(node: "Node", settings: "dict[str, Any]") -> None:
    """For ever."""
    asyncio.run(asyncio.gather(*_all_jobs(node, settings)))  # type: ignore[arg-type]


def main(slot: str) -> None:
    run(*load(slot))


@seldom
def _all_jobs(node: "Node", settings: "dict[str, Any]") -> "list[Coroutine[Any, Any, None]]":
    from byre_node.net.link import Link

    tidy(True)
    program, link = program_for(settings), Link(node.board, settings)
    work = [program.feed(node, source) for source in settings["sources"]]
    if "station" in settings:
        station = program.station(node, link, settings)
        work += station.jobs + jobs(node, link, station.health, station.on_trial)
    else:
        work += jobs(node, link)
    settings.clear()  # whatever needs them later reads them again
    return work


async def _keep_house(node: "Node") -> None:
    await asyncio.sleep(0)
    come_to_rest(node)
    while True:
        for _ in range(_BEATS_A_SAVE):
            await asyncio.sleep(_BEAT_S)
            node.wake.set()  # for what must be sent again, or after a reconnection
        node.save()
