"""Start the node under a watchdog, restart it when it fails, and use safe mode if it keeps failing."""

import asyncio
import io
import json
import sys
import time

from byre_node import start
from byre_node.compat import const, seldom, tidy
from byre_node.station.journal import SCRATCH, log, on_trial, recall, remember, watchdog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BAD_BOOTS = const(5)


def _try(slot: str) -> None:
    """The node is loaded before `updates.trial`, as its buffers need the heap in one piece."""
    with open("tried") as file:
        folder = "data" if json.loads(file.readline()).get("fits") else SCRATCH
    node, settings = start.load(slot, True, folder)
    tidy(True)
    _prepare_trial(node, settings)
    start.run(node, settings)


@seldom
def _prepare_trial(node: "Any", settings: "dict[str, Any]") -> None:
    from byre_node.updates.trial import prepare

    prepare(node, settings)


def main(slot: str) -> None:
    import machine

    bad_boots, crash = recall()
    cause = machine.reset_cause()
    if cause in (machine.WDT_RESET, machine.HARD_RESET):
        bad_boots += 1
        crash = "the watchdog fired" if cause == machine.WDT_RESET else crash
        remember(bad_boots, crash)
    elif bad_boots:  # a power cut is no fault of the firmware, and lets the farmer end safe mode
        bad_boots = 0
        remember(0, crash)
    watchdog()
    with open("slot") as file:
        is_proven = file.read() == slot
    if is_proven and on_trial():
        from byre_node.updates.trial import settle

        settle(cause not in (machine.WDT_RESET, machine.HARD_RESET))
    log("started, after " + ("the watchdog" if cause == machine.WDT_RESET else "a restart or a power cut"))
    try:
        if not is_proven:
            _try(slot)
        elif bad_boots < BAD_BOOTS:
            start.main(slot)
        else:
            board = start.prepare_board(start.read_settings())
            from byre_node.station.safe import run_safely

            run_safely(board, crash)
            remember(BAD_BOOTS - 2, crash)  # which leaves it one try
    except Exception as error:
        if not is_proven:
            raise  # the loader notes why, and goes back to the old slot
        asyncio.new_event_loop()  # which frees the node, in case the heap is what ran out
        trace = io.StringIO()
        sys.print_exception(error, trace)  # type: ignore[attr-defined]
        log("crashed: " + " ".join(trace.getvalue().split())[-380:])
        remember(bad_boots, repr(error)[:120])
        time.sleep(1 if bad_boots < BAD_BOOTS else 60)
    machine.reset()
