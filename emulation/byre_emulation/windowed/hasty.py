"""Scripts that run the firmware flattened (see `byre.windowed.quick`), for nodes with very many readings."""

import json
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from byre.build import image
from byre.build.compile import compile_app
from byre.system.files import write_folder
from byre.system.scratch import scratch_folder
from byre.windowed import Compiled, quick
from byre.windowed.packing import write_readings
from byre.windowed.readings import Readings
from byre_emulation.boards.unix import UnixBoard
from byre_node.boards import cpython
from byre_node.windowed import program, replay

WORTH_FEEDING_ROWS = 100_000  # to a whole fleet; with fewer its nodes run the very files that a board would
# Flattened code needs the names that linking changes, and only linked firmware can run with the heap locked.
_UNLINKED = """\
from byre_node import compat
compat.lock_heap = compat.unlock_heap = int
"""
_LOADER = """\
import sys
sys.path.insert(0, {folder!r})
try:
    import script
finally:
    print({stopped!r})
"""
_FLEET_SETUP = """\
import asyncio, io, os
from byre_node import start
from byre_node.windowed import feed, program, replay
node, settings = start.load(".")
reader = replay.Reader(node)
"""
_FLEET_RUN = """\
async def file_then_feed(node, source):
    if "readings" in os.listdir():
        for _ in reader.blocks(take_block):
            await asyncio.sleep(0)
        os.remove("readings")
    await feed.run(node, source)
def buffered(name, mode="rb", unbuffered=node.history._storage.open):
    if mode != "rb":
        return unbuffered(name, mode)
    with unbuffered(name) as file:
        return io.BytesIO(file.read(node.history._storage.size(name)))
def unsynced(storage, name, mode, buffers, durable, put=type(node.storage)._put):
    put(storage, name, mode, buffers, False)  # this flash is a temporary folder
type(node.storage)._put = unsynced
program.feed, node.history._storage.open = file_then_feed, buffered
node.learner.learn, node.pipeline._features.extract = learn, extract
start.run(node, settings)
"""
_FLEET_METHODS = ("reader.take_block", "node.learner.learn", "node.pipeline._features.extract")
# The rest of what runs for each training unit.
_FLEET_MODULES = (
    "privacy.history",
    "windowed.sensing.units",
    "windowed.training.labels",
    "windowed.training.releases",
    "windowed.training.trainer",
)


def heap_bytes(animals: int, compiled: Compiled) -> int:
    """With room for the whole herd's states, and for garbage to be collected seldom."""
    return (1 << 20) + 16 * compiled.node.sums + animals * (1024 + 8 * compiled.node.animal_words)


def flattened(
    compiled: Compiled, setup: str, methods: tuple[str, ...], with_features: bool | None = None
) -> str:
    """A script that runs `setup`, and then defines each of `methods`, flattened, under its own name.

    `setup` must make `node`, and a `reader` of it. That is a `Replay` if `with_features` is given.
    """
    with scratch_folder("flat") as scratch:
        (path := scratch / "task.json").write_bytes(compiled.json(max_subjects=1))
        settings = json.loads(image.settings_file(compiled, {"shares_scores": False}))
        node = program.load(cpython, settings, str(path), str(scratch / "data"), False)
        reader = replay.Reader(node) if with_features is None else replay.Replay(node, with_features)
        made, texts = SimpleNamespace(node=node, reader=reader), [_UNLINKED, setup]
        for method in methods:
            owner, _, name = method.rpartition(".")
            texts.append(
                quick.module_text(
                    attrgetter(method)(made), node.task, UnixBoard.arch is not None, name, owner
                )
            )
        return "".join(texts)


def hasten(
    board: UnixBoard,
    compiled: Compiled,
    readings: Readings,
    settings: dict[str, Any],
    task_changes: dict[str, int],
    shared: Path,
) -> None:
    """Flash a board to take these readings from a file before any others, and train, in flattened code.

    The firmware goes in the folder `shared`, once for all the fleet's boards.
    """
    if not shared.exists():
        script = flattened(compiled, _FLEET_SETUP, _FLEET_METHODS)
        write_folder(
            shared, compile_app(board.arch, script + _FLEET_RUN, linked=False, hastened=_FLEET_MODULES)
        )
    write_readings(board.flash / "readings", compiled, readings)
    board.write_files(
        {
            "task.json": compiled.json(**task_changes),
            "settings.json": image.settings_file(compiled, settings),
            "main.py": _LOADER.format(folder=str(shared), stopped=image.STOPPED.decode()).encode(),
        }
    )
    board.heap_bytes = heap_bytes(compiled.node.max_subjects, compiled)
