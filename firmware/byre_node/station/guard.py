"""Start the node under a watchdog, restart it when it fails, and use safe mode if it keeps failing."""

import json
import sys
import time

from byre_node import start
from byre_node.compat import const

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BAD_BOOTS = const(5)
_WATCHDOG_MS = const(120000)  # a DNS look-up with no internet blocks for many seconds
_FILE = const("boots")


def remember(bad_boots: int, crash: "str | None") -> None:
    try:
        with open(_FILE, "w") as file:
            json.dump([1, bad_boots, crash], file)
    except OSError:
        pass  # the flash is full or failing, which is no reason to stop


def recall() -> "tuple[int, str | None]":
    """Restarts since the node last ran well, and the cause of the latest crash."""
    try:
        with open(_FILE) as file:
            _, bad_boots, crash = json.load(file)
        return bad_boots, crash
    except (OSError, ValueError):
        return 0, None


def watchdog() -> "Any":
    import machine

    return machine.WDT(timeout=_WATCHDOG_MS)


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
    try:
        board = start.board_for(start.read_settings())
        if hasattr(board, "wake_radio"):
            board.wake_radio()  # before the heap grows into the RAM that Wi-Fi needs
        if bad_boots < BAD_BOOTS:
            start.main(slot)
        else:
            from byre_node.station.safe import run_safely

            run_safely(board, crash)
            remember(BAD_BOOTS - 2, crash)  # which leaves it one try
    except Exception as error:
        sys.print_exception(error)  # type: ignore[attr-defined]
        remember(bad_boots, repr(error)[:120])
        time.sleep(1 if bad_boots < BAD_BOOTS else 60)
    machine.reset()
