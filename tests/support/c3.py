"""For tests on the official MicroPython image. They never download it."""

import os

import pytest

from byre_emulation.boards.esp32c3 import Esp32c3Board
from byre_emulation.boards.esp32c3.files import FIRMWARE_VARIABLE, ROM_VARIABLE
from support import require


def require_c3():
    """Skip unless both files are named, even with BYRE_REQUIRE_TOOLS=1: they are not ours to supply."""
    if not (os.environ.get(ROM_VARIABLE) and os.environ.get(FIRMWARE_VARIABLE)):
        pytest.skip(f"set {ROM_VARIABLE} and {FIRMWARE_VARIABLE} to the ESP32-C3's ROM and MicroPython image")
    require(Esp32c3Board.missing_tools())
