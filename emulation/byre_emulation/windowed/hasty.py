"""Scripts that run the firmware flattened (see `byre.windowed.quick`), for a node with very many readings."""

import json
from collections.abc import Callable
from typing import Any

from byre.build import image
from byre.build.compile import compile_app
from byre.system.scratch import scratch_folder
from byre.windowed import Compiled, quick
from byre_emulation.boards.base import Board
from byre_node.boards import cpython
from byre_node.windowed import program
from byre_node.windowed.node import Node

HEAP_BYTES = 4 << 20
WORTH_FEEDING_ROWS = 100_000  # to one node of a fleet; with fewer it runs the very files that a board would
# Flattened code needs the names that linking changes, and only linked firmware can run with the heap locked.
_UNLINKED = """\
from byre_node import compat
compat.lock_heap = compat.unlock_heap = int
from byre_node import start
"""
_LOADER = f"""\
import sys
sys.path.insert(0, "flat")
try:
    import script
finally:
    print({image.STOPPED.decode()!r})
"""


def script(task: bytes, settings: bytes, method: Callable[[Node], Any], as_viper: bool, setup: str) -> str:
    """It runs `setup`, which must make `owner`, and then defines `flat` to stand in for that object's method.

    `method` finds the method on an empty node of the same task.
    """
    with scratch_folder("flat") as scratch:
        (path := scratch / "task.json").write_bytes(task)
        node = program.load(cpython, json.loads(settings), str(path), str(scratch / "data"), False)
        return _UNLINKED + setup + quick.module_text(method(node), node.task, as_viper)


def hasten(board: Board, compiled: Compiled, task_changes: dict[str, int]) -> None:
    """Make a fleet's unix board, which has its files, take in readings through a flattened pipeline."""
    setup = f"node, settings = start.load({image.SLOT!r})\nowner = node.pipeline\n"
    task, settings = compiled.json(**task_changes), image.settings_file(compiled, {})
    text = script(task, settings, lambda node: node.pipeline.take, board.arch is not None, setup)
    app = compile_app(board.arch, f"{text}owner.take = flat\nstart.run(node, settings)\n", linked=False)
    board.write_files({f"flat/{name}": code for name, code in app.items()} | {"main.py": _LOADER.encode()})
    board.heap_bytes = HEAP_BYTES
