import pytest

from support import run_on, wait_until

pytestmark = pytest.mark.board

# Replaces a file for ever, and says when each version is safe.
WRITER = b"""
import os
version = open("state", "rb").read(1)[0] + 1
while True:
    with open("state.new", "wb") as file:
        file.write(bytes([version & 255]) * 6000)
    os.rename("state.new", "state")
    print("saved", version)
    version += 1
"""


def last_saved(board):
    lines = board.console_log.read_text().split("\n")[:-1]
    return int(lines[-1].split()[-1]) if lines else 0


def assert_old_or_new(board):
    saved = last_saved(board)
    assert board.read_files()["state"] in [bytes([version % 256]) * 6000 for version in (saved, saved + 1)]


def test_files_go_both_ways(make_qemu):
    board = make_qemu()
    assert board.read_files() == {}
    script = """
import os
print(os.statvfs("/")[1:3])
os.mkdir("out")
with open("out/copy", "wb") as file:
    file.write(open("in/deep/small", "rb").read() + open("in/large", "rb").read())
"""
    files = {"in/deep/small": b"moo" * 100, "in/large": bytes(range(256)) * 50}
    assert run_on(board, script, files) == "(4096, 512)\n"
    assert board.read_files()["out/copy"] == b"".join(files.values())


def test_programming_only_clears_bits_and_a_cut_tears_an_erase(make_board):
    main = b"""
from _board import flash
flash.writeblocks(500, bytes(4096), 0)
flash.writeblocks(501, bytes(4096), 0)
flash.ioctl(6, 501)
flash.writeblocks(501, b"\\x3c\\x00", 8)
flash.writeblocks(501, b"\\x0f\\xff", 8)
flash.ioctl(6, 500)
"""
    board = make_board(cut_at_flash_operation=6)
    board.write_files({"main.py": main})
    board.start()
    wait_until(lambda: not board.running)
    flash = board.flash.read_bytes()
    assert flash[501 * 4096 : 502 * 4096] == b"\xff" * 8 + b"\x0c\x00" + b"\xff" * 4086
    assert set(flash[500 * 4096 : 501 * 4096]) == {0x00, 0xFF}


def test_a_kill_keeps_what_was_saved(make_board):
    board = make_board()
    board.write_files({"main.py": WRITER, "state": bytes(6000)})
    board.start()
    wait_until(lambda: last_saved(board) >= 3)
    board.stop()
    # The last line printed may have died with the emulator, but nothing printed is ever lost from flash.
    state = board.read_files()["state"]
    assert state == state[:1] * 6000
    assert (state[0] - last_saved(board)) % 256 < 64


def test_cuts_in_a_row_leave_the_old_file_or_the_new(make_qemu):
    board = make_qemu()
    board.write_files({"main.py": WRITER, "state": bytes(6000)})
    for operation in (1, 2, 3, 20, 35, 50, 51, 52, 53, 54, 55, 120):
        board.cut_at_flash_operation = operation
        board.start()
        wait_until(lambda: not board.running)
        board.stop()
        assert_old_or_new(board)
    assert last_saved(board) >= 2
