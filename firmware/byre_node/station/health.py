"""What a flashed board adds to its status."""

import os

from byre_node.station import journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from byre_node.station.station import Station


def identity(settings: "dict[str, Any]") -> "dict[str, Any]":
    """What it runs, and on what. Safe mode reports this too."""
    status = {name: settings.get(name) for name in ("release", "firmware", "login", "authority", "chip")}
    size = os.statvfs(".")
    status.update({"trial": journal.on_trial(), "flash_bytes": size[0] * size[2]})
    status["signer"] = "signer" in settings
    return status


def describe(station: "Station") -> "dict[str, Any]":
    board: Any = station.node.board
    status = {
        "rssi": board.signal_dbm() if hasattr(board, "signal_dbm") else None,
        "safe_mode": False,
        "crash": journal.recall()[1],
        "uptime_s": station.clock.uptime_ms() // 1000,
        "faults": "; ".join("%s: %s" % fault for fault in station.faults.items())[:300],
        "lines_refused": station.lines.refused if station.lines else 0,
    }
    status.update(station.losses())
    status.update(identity(station.remote.settings))
    return status
