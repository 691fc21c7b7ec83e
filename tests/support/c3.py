"""For tests on the official MicroPython image. They never download it."""

import ast
import os

import pytest

from byre_emulation.boards.esp32c3 import Esp32c3Board
from byre_emulation.boards.esp32c3.files import FIRMWARE_VARIABLE, ROM_VARIABLE
from support import require, wait_until


def require_c3():
    """Skip unless both files are named, even with BYRE_REQUIRE_TOOLS=1: they are not ours to supply."""
    if not (os.environ.get(ROM_VARIABLE) and os.environ.get(FIRMWARE_VARIABLE)):
        pytest.skip(f"set {ROM_VARIABLE} and {FIRMWARE_VARIABLE} to the ESP32-C3's ROM and MicroPython image")
    require(Esp32c3Board.missing_tools())


def result_of(board, source):
    """Run `source` as the board's main.py, and return what it left in `result`."""
    board.write_files({"main.py": f"{source}\nprint('result:', repr(result))".encode()})
    board.start()
    printed = wait_until(
        lambda: ">>>" in (text := board.console_log.read_text(errors="replace")) and text, 120
    )
    board.stop()
    board.console_log.unlink()
    assert "\nresult: " in printed, printed
    return ast.literal_eval(printed.split("\nresult: ")[1].splitlines()[0])
