"""Get an ESP32 onto Wi-Fi: try each known network in turn, and open the set-up page if none answers."""

import asyncio
import json

from byre_node import start
from byre_node.compat import const, seldom
from byre_node.station import journal
from byre_node.storage import Storage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_JOIN_S = const(30)
_CHECK_S = const(5)
_JOINS_A_RESTART = const(4)  # of the radio, whose driver can wedge
_JOINS_A_SETUP = const(6)  # or twice round the networks: a router's restart must not open the page
_CHECKS_A_JOIN = const(60)  # while the page is open, as each search interrupts it
_CHECKS_AN_IDLE_JOIN = const(12)  # the same, while no phone is on it
_OWN_NETWORK = const("wifi")  # the file with the one that the farmer gave
# Why joining failed, least telling first. The numbers are the driver's reasons.
_TROUBLES = (
    ("not joined", ()),
    ("network not found", (201, 212)),
    ("the network's security does not fit the password", (210, 211)),
    ("wrong password", (15, 202, 204)),  # WPA2 shows that only as a handshake that times out
)


async def join(radio: "Any", given: "list[list[str]]", may_set_up: bool, state: "dict[str, Any]") -> None:
    """Returns once the radio has joined a network. Until then `state["trouble"]` says why it has not."""
    networks, joins, waited, worst = _own_networks() + given, 0, 0, 0
    setup: Any = None
    while not radio.isconnected():
        waited += 1
        if setup and setup.offered:
            offered, setup.offered = setup.offered, None
            setup.news = "That did not work: %s." % _TROUBLES[await _try(radio, offered, False)][0]
            if radio.isconnected():
                Storage(".").write(_OWN_NETWORK, json.dumps([offered]).encode())
        elif not setup or not waited % (_CHECKS_A_JOIN if setup.in_use else _CHECKS_AN_IDLE_JOIN):
            joins += 1
            if networks:
                trouble = await _try(
                    radio, networks[(joins - 1) % len(networks)], joins % _JOINS_A_RESTART == 0
                )
                worst = max(trouble, worst if (joins - 1) % len(networks) else 0)  # of this round of them
                state["trouble"] = _TROUBLES[worst][0]
                journal.log("Wi-Fi: " + ("joined" if radio.isconnected() else state["trouble"]))
        if not radio.isconnected():
            if not setup and may_set_up and joins >= max(_JOINS_A_SETUP, 2 * len(networks)):
                setup = await _open_setup()
            await asyncio.sleep(_CHECK_S)
    state["trouble"] = _TROUBLES[0][0]
    if setup:
        await setup.close()


async def _try(radio: "Any", network: "list[str]", restart: bool) -> int:
    """Returns the place in `_TROUBLES` of why it failed, if it did."""
    try:
        radio.disconnect()
        if restart:
            radio.active(False)
        radio.active(True)
        # A dozing radio loses packets on many routers. A driver left to try for ever hides its reason.
        radio.config(pm=radio.PM_NONE, reconnects=2)
        radio.connect(network[0], network[1])
    except (OSError, RuntimeError) as error:
        print("byre: Wi-Fi:", error)
    for _ in range(4 * _JOIN_S):
        await asyncio.sleep(0.25)
        if radio.isconnected():
            return 0
    reason = radio.status()
    radio.disconnect()  # which also ends its search, so that the set-up page has the radio
    return max(place if reason in reasons else 0 for place, (_, reasons) in enumerate(_TROUBLES))


def _own_networks() -> "list[list[str]]":
    try:
        with open(_OWN_NETWORK) as file:
            return json.load(file)
    except (OSError, ValueError):
        return []


@seldom
async def _open_setup() -> "Any":
    try:
        from byre_node.boards.setup import Setup

        setup = Setup(start.read_settings())
        await setup.open()
    except (OSError, MemoryError) as error:
        journal.log("no set-up page: %r" % error)
        return None
    journal.log("opened the set-up page")
    return setup
