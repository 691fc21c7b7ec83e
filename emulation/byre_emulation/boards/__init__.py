"""Boards that need no hardware."""

import importlib

from byre_emulation.boards.base import Board

# For each target: its class, in the module of that name here, and its board layer in the firmware.
TARGETS = {
    "unix": ("UnixBoard", "unix"),
    "qemu": ("QemuBoard", "emulated"),
    "renode": ("RenodeBoard", "emulated"),
    "esp32c3": ("Esp32c3Board", "emulated_c3"),
}


def board_class(target: str) -> type[Board]:
    return getattr(importlib.import_module(f"{__name__}.{target}"), TARGETS[target][0])
