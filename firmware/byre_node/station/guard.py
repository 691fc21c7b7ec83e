"""Start the node under a watchdog, restart it when it fails, and use safe mode if it keeps failing."""

import asyncio
import io
import json
import sys
import time

from byre_node import start
from byre_node.compat import const, seldom
from byre_node.station.journal import SCRATCH, log, on_trial, recall, remember, watchdog

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BAD_BOOTS = const(5)


def main(slot: str) -> None:
    """This stays in the heap while the node runs, so the steps before and after are apart from it."""
    import machine

    is_proven, bad_boots = _count_boot(slot)
    try:
        if not is_proven:
            start.run(*_load_for_trial(slot))
        elif bad_boots < BAD_BOOTS:
            start.main(slot)
        else:
            _run_safely()
    except Exception as error:
        asyncio.new_event_loop()  # which frees the node, in case the heap is what ran out
        if not is_proven:
            raise  # the loader notes why, and goes back to the old slot
        _note_crash(error, bad_boots)
    machine.reset()


@seldom
def _count_boot(slot: str) -> tuple[bool, int]:
    """Whether the slot has passed its trial, and the restarts since the node last ran well."""
    import machine

    bad_boots, crash = recall()
    cause = machine.reset_cause()
    if cause in (machine.WDT_RESET, machine.HARD_RESET):
        bad_boots += 1
        remember(bad_boots, "the watchdog fired" if cause == machine.WDT_RESET else crash)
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
    return is_proven, bad_boots


@seldom
def _load_for_trial(slot: str) -> "tuple[Any, dict[str, Any]]":
    """The node is loaded before `updates.trial`, as its buffers need the heap in one piece."""
    with open("tried") as file:
        folder = "data" if json.loads(file.readline()).get("fits") else SCRATCH
    node, settings = start.load(slot, True, folder)
    from byre_node.updates.trial import prepare

    prepare(node, settings)
    return node, settings


@seldom
def _run_safely() -> None:
    board, crash = start.prepare_board(start.read_settings()), recall()[1]
    from byre_node.station.safe import run_safely

    run_safely(board, crash)
    remember(BAD_BOOTS - 2, crash)  # which leaves it one try


@seldom
def _note_crash(error: Exception, bad_boots: int) -> None:
    trace = io.StringIO()
    sys.print_exception(error, trace)  # type: ignore[attr-defined]
    log("crashed: " + " ".join(trace.getvalue().split())[-380:])
    remember(bad_boots, repr(error)[:120])
    time.sleep(1 if bad_boots < BAD_BOOTS else 60)
