"""The files on a node's flash. Every board, real or emulated, gets them from here.

main.py, slot     the loader, and the name of the app slot that it starts: "a" or "b"
a/, b/            the firmware and its task
settings.json     what is set at flashing: identity, broker, sources and privacy
boots             restarts since the node last ran well, and the cause of its last crash
data/             history, ledger, models and alerts, apart from both slots
"""

import json
from collections.abc import Mapping
from typing import Any

from byre.app import compile_app
from byre.task.base import BaseCompiled
from byre_node.node import SETTINGS_FORMAT

SLOT = "a"
_BENCH_ONLY = tuple(f"byre_node/{name}" for name in ("boards/cpython", "boards/unix", "replay", "sources/"))
_LOADER = b"""\
import sys
with open("slot") as file:
    slot = file.read()
sys.path.insert(0, slot)
try:
    from %s import main
    main(slot)
finally:
    print("byre: stopped")
"""
STOPPED = b"byre: stopped"  # on the console, just before the traceback


def station_app(arch: str | None, program: str = "") -> dict[str, bytes]:
    """The firmware for a farm. Each file takes a block of flash in each slot, so the bench's are left out."""
    return {
        name: content
        for name, content in compile_app(arch, program=program).items()
        if not name.startswith(_BENCH_ONLY)
    }


def settings_file(compiled: BaseCompiled, settings: Mapping[str, Any]) -> bytes:
    """`settings` has `node`, `host`, `port` and `sources`; perhaps `board`, a login, `tls`, `station`."""
    return json.dumps({"format": SETTINGS_FORMAT, **compiled.permissions(), **settings}).encode()


def node_files(
    compiled: BaseCompiled, arch: str | None, settings: Mapping[str, Any], **task_changes: int
) -> dict[str, bytes]:
    return slot_files(SLOT, compiled, arch, settings, task_changes)


def slot_files(
    slot: str,
    compiled: BaseCompiled,
    arch: str | None,
    settings: Mapping[str, Any],
    task_changes: Mapping[str, int],
) -> dict[str, bytes]:
    """In the order in which to write them over a working node: the last one starts the new app."""
    program = compiled.program
    app = station_app(arch, program) if "station" in settings else compile_app(arch, program=program)
    entry = b"byre_node.station.guard" if "station" in settings else b"byre_node.start"
    return {
        **{f"{slot}/{name}": content for name, content in app.items()},
        f"{slot}/task.json": compiled.json(**task_changes),
        "settings.json": settings_file(compiled, settings),
        "main.py": _LOADER % entry,
        "slot": slot.encode(),
    }
