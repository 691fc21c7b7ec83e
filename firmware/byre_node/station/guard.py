"""Start the node under a watchdog, restart it when it fails, and use safe mode if it keeps failing."""

import io
import json
import os
import sys
import time

from byre_node import start
from byre_node.compat import const, plug_in, tidy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BAD_BOOTS = const(5)
_WATCHDOG_MS = const(120000)  # a DNS look-up with no internet blocks for many seconds
_FILE = const("boots")
SCRATCH = const("scratch")  # in place of "data", for a trial
LOG = const("log")
OLD_LOG = const("log.old")
_LOG_BYTES = const(1400)

journal: "dict[str, Any]" = {"last": None, "clock": None}  # the station lends its clock


def log(text: str) -> None:
    """Print it, and keep it for `byre care`. It leaves the farm, so it must hold no reading."""
    if text == journal["last"]:
        return
    journal["last"] = text
    print("byre:", text)
    now_ms = journal["clock"] and journal["clock"].now_ms()
    try:
        with open(LOG, "ab") as file:
            file.write(("%d %s\n" % ((now_ms or 0) // 1000, text[:400])).encode())
        if os.stat(LOG)[6] > _LOG_BYTES:
            os.rename(LOG, OLD_LOG)
    except OSError:
        pass


def on_trial() -> bool:
    """Whether this is an update's trial: see `care.trial`."""
    return "tried" in os.listdir()


def restart() -> None:
    """On purpose, so it is no bad boot, and it ends safe mode."""
    import machine

    remember(-1, recall()[1])
    machine.reset()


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


def _try(slot: str) -> None:
    """The node is loaded before `care.trial`, as its buffers need the heap in one piece."""
    with open("tried") as file:
        folder = "data" if json.loads(file.readline()).get("fits") else SCRATCH
    program = plug_in(start.read_settings().get("program") or "windowed", "rehearsal")
    node, settings = program.load(slot, folder)
    tidy(True)
    plug_in("updates", "trial").prepare(program, node)
    program.run(node, settings)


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
        plug_in("updates", "trial").settle(cause not in (machine.WDT_RESET, machine.HARD_RESET))
    log("started, after " + ("the watchdog" if cause == machine.WDT_RESET else "a restart or a power cut"))
    try:
        board = start.board_for(start.read_settings())
        if hasattr(board, "wake_radio"):
            board.wake_radio()  # before the heap grows into the RAM that Wi-Fi needs
        if not is_proven:
            _try(slot)
        elif bad_boots < BAD_BOOTS:
            start.main(slot)
        else:
            from byre_node.station.safe import run_safely

            run_safely(board, crash)
            remember(BAD_BOOTS - 2, crash)  # which leaves it one try
    except Exception as error:
        if not is_proven:
            raise  # the loader notes why, and goes back to the old slot
        trace = io.StringIO()
        sys.print_exception(error, trace)  # type: ignore[attr-defined]
        log("crashed: " + " ".join(trace.getvalue().split())[-380:])
        remember(bad_boots, repr(error)[:120])
        time.sleep(1 if bad_boots < BAD_BOOTS else 60)
    machine.reset()
