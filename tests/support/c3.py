"""For tests on the official MicroPython image. They never download it."""

import ast
import os

import pytest

from byre.site.folder import Site, create_site
from byre.site.roster import Roster
from byre.system.processes import free_port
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


def flashed_c3(cli, site, folder):
    """The path of the image that `byre flash --out` writes for the node hill."""
    require_c3()
    cli(
        "flash",
        site.folder,
        "hill",
        "--firmware",
        os.environ[FIRMWARE_VARIABLE],
        "--out",
        folder / "node.bin",
    )
    return folder / "node.bin"


def one_farm_site(folder, address="broker.test"):
    """The default site with the farm hill. An emulated ESP32-C3 needs it to have an address; QEMU, none."""
    made = create_site(folder / "co op", "dairy-risk", address=address, port=free_port())
    if address:
        text = made.settings_file.read_text()
        made.settings_file.write_text(text.replace("[broker]\n", '[broker]\nlisten = "127.0.0.1"\n', 1))
    Roster(Site(made.folder)).add("hill", None, [("barn", "wifi-secret")], None)
    return Site(made.folder)
