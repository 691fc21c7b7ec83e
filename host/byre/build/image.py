"""The files on a node's flash. Every board, real or emulated, gets them from here.

main.py, slot     the loader, and the name of the app slot that it starts: "a" or "b"
a/, b/            the firmware and its task
settings.json     what is set at flashing: identity, broker, sources and privacy
boots             restarts since the node last ran well, and the cause of its last crash
a/update.json     in a slot that an update made, the settings that stand in for those
trial, tried      an update that is about to be tried, or is being
orders, log, wifi the last order obeyed, recent events, and a network from the set-up page
data/             history, ledger, models and alerts, apart from both slots
"""

import hashlib
import json
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from byre.build.compile import compile_app
from byre.task.base import Compiled
from byre_node.node import SETTINGS_FORMAT

SLOT = "a"
_FARM_BOARDS = ("esp32", "emulated")  # a flashed image finds out which it is on
_LOADER = b"""\
import sys
with open("slot") as file:
    slot = file.read()
sys.path.insert(0, slot)
try:
    from byre_node.start import main
    main(slot)
finally:
    print("byre: stopped")
"""
# A farm's node has this one, and no update replaces it. `byre_node.updates.trial` explains the trial.
_STATION_LOADER = b"""\
import os, sys
with open("slot") as file:
    slot = file.read()
on_trial = "trial" in os.listdir()
try:
    if on_trial:
        import asyncio, json, machine
        os.rename("trial", "tried")
        slot = "b" if slot == "a" else "a"
        machine.WDT(timeout=120000)
        with open("tried") as file:
            seconds = json.loads(file.readline())["seconds"]
        async def give_up():
            await asyncio.sleep(seconds + 60)
            machine.reset()
        asyncio.create_task(give_up())
    sys.path.insert(0, slot)
    from byre_node.station.guard import main
    main(slot)
except Exception as error:
    if on_trial:
        with open("tried", "a") as file:
            file.write(("%s: %s" % (type(error).__name__, error))[:200])
    raise
finally:
    if on_trial:
        machine.reset()
    print("byre: stopped")
"""
STOPPED = b"byre: stopped"  # on the console, just before the traceback


def settings_file(compiled: Compiled, settings: Mapping[str, Any]) -> bytes:
    """`settings` has `node`, `host`, `port` and `sources`; perhaps `board`, a login, `tls`, `station`."""
    return json.dumps({"format": SETTINGS_FORMAT, **compiled.permissions(), **settings}).encode()


def node_files(
    compiled: Compiled, arch: str | None, settings: Mapping[str, Any], **task_changes: int
) -> dict[str, bytes]:
    return slot_files(SLOT, compiled, arch, settings, task_changes)


def app_files(
    compiled: Compiled, arch: str | None, settings: Mapping[str, Any], task_changes: Mapping[str, int] = {}
) -> dict[str, bytes]:
    """What a slot holds: only the code that these settings can run, as each file takes a block of flash."""
    boards = [settings["board"]] if settings.get("board") else _FARM_BOARDS
    wiring = settings.get("station") or {"clock": None, "sensors": []}
    parts = {wiring["clock"], *(sensor["part"] for sensor in wiring["sensors"])} - {None}
    named = [*(f"boards.{name}" for name in boards), *(f"drivers.{name}" for name in parts)]
    app = compile_app(arch, program=compiled.program, named=named, **compiled.economies(settings))
    return app | {"task.json": compiled.json(**task_changes)}


def versions(app: Mapping[str, bytes]) -> dict[str, Any]:
    """The settings that say which firmware this is: a number to compare, and a name for people."""
    code = b"".join(content for name, content in sorted(app.items()) if name != "task.json")
    number = [int(part) for part in re.findall(r"\d+", version("byre"))[:3]]
    return {"version": number, "firmware": f"{version('byre')}+{hashlib.sha256(code).hexdigest()[:7]}"}


def slot_files(
    slot: str,
    compiled: Compiled,
    arch: str | None,
    settings: Mapping[str, Any],
    task_changes: Mapping[str, int],
) -> dict[str, bytes]:
    """In the order in which to write them over a working node: the last one starts the new app."""
    app = app_files(compiled, arch, settings, task_changes)
    if "station" in settings:
        settings = {**versions(app), **settings}
    return {
        **{f"{slot}/{name}": content for name, content in app.items()},
        "settings.json": settings_file(compiled, settings),
        "main.py": _STATION_LOADER if "station" in settings else _LOADER,
        "slot": slot.encode(),
    }
