"""The files on a node's flash. Every board, real or emulated, gets them from here.

main.py, slot     the loader, and the name of the app slot that it starts: "a" or "b"
a/, b/            the firmware and its task
settings.json     what is set at flashing: identity, broker, sources and privacy
data/             history, ledger, models and alerts, apart from both slots
"""

import json
from collections.abc import Mapping
from typing import Any

from byre.app import compile_app
from byre.task.base import BaseCompiled
from byre_node.node import SETTINGS_FORMAT

SLOT = "a"
_LOADER = b"""\
import sys
with open("slot") as file:
    slot = file.read()
sys.path.insert(0, slot)
try:
    from byre_node import start
    start.main(slot)
finally:
    print("byre: stopped")
"""
STOPPED = b"byre: stopped"  # on the console, just before the traceback


def settings_file(compiled: BaseCompiled, settings: Mapping[str, Any]) -> bytes:
    """`settings` has `board`, `node`, `host`, `port` and `sources`; perhaps `user`, `password`, `tls`."""
    return json.dumps({"format": SETTINGS_FORMAT, **compiled.permissions(), **settings}).encode()


def node_files(
    compiled: BaseCompiled, arch: str | None, settings: Mapping[str, Any], **task_changes: int
) -> dict[str, bytes]:
    return {
        "main.py": _LOADER,
        "slot": SLOT.encode(),
        **{f"{SLOT}/{name}": content for name, content in compile_app(arch).items()},
        f"{SLOT}/task.json": compiled.json(**task_changes),
        "settings.json": settings_file(compiled, settings),
    }
