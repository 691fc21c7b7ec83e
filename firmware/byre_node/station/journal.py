"""What a board keeps about itself: its clock, a log of events, and a count of bad boots."""

import json
import os

from byre_node.compat import const, seldom
from byre_node.station.clock import Clock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WATCHDOG_MS = const(120000)  # a DNS look-up with no internet blocks for many seconds
_FILE = const("boots")
SCRATCH = const("scratch")  # the folder that an update on trial uses in place of "data"
LOG = const("log")
OLD_LOG = const("log.old")
_LOG_BYTES = const(1400)

board_clock = Clock()
_logged = [""]  # the last line, which is not repeated


@seldom
def log(text: str) -> None:
    """Print it, and keep it for `byre care`. It leaves the farm, so it must hold no reading."""
    if text == _logged[0]:
        return
    _logged[0] = text
    print("byre:", text)
    now_ms = board_clock.now_ms()
    try:
        with open(LOG, "ab") as file:
            file.write(("%d %s\n" % ((now_ms or 0) // 1000, text[:400])).encode())
        if os.stat(LOG)[6] > _LOG_BYTES:
            os.rename(LOG, OLD_LOG)
    except OSError:
        pass


@seldom
def on_trial() -> bool:
    """Whether this is an update's trial: see `updates.trial`."""
    return "tried" in os.listdir()


@seldom
def restart() -> None:
    """On purpose, so it is no bad boot, and it ends safe mode."""
    import machine

    remember(-1, recall()[1])
    machine.reset()


@seldom
def remember(bad_boots: int, crash: "str | None") -> None:
    try:
        with open(_FILE, "w") as file:
            json.dump([1, bad_boots, crash], file)
    except OSError:
        pass  # the flash is full or failing, which is no reason to stop


@seldom
def recall() -> "tuple[int, str | None]":
    """Restarts since the node last ran well, and the cause of the latest crash."""
    try:
        with open(_FILE) as file:
            _, bad_boots, crash = json.load(file)
        return bad_boots, crash
    except (OSError, ValueError):
        return 0, None


@seldom
def watchdog() -> "Any":
    import machine

    return machine.WDT(timeout=_WATCHDOG_MS)
