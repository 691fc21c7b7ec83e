"""What `byre flash --out` writes, under the official bootloader and MicroPython."""

import pytest

from byre.build import filesystem
from byre_emulation.boards.esp32c3 import Esp32c3Board, files
from support import wait_until
from support.c3 import require_c3

FILESYSTEM_AT = 0x200000
MAIN = b"import os\nprint('blocks', os.statvfs('/')[2], 'mounted')"


@pytest.mark.board
@pytest.mark.parametrize(
    ("options", "flash_mb", "expected"),
    [
        ((), 4, "blocks 512 mounted"),
        ((), 16, "blocks 512 mounted"),
        (("--flash-size", "8MB"), 8, "blocks 1536 mounted"),
        (("--flash-size", "4MB"), 8, "appears to be corrupted"),  # which is why no size is assumed
    ],
)
def test_its_filesystem_mounts(cli, site, tmp_path, options, flash_mb, expected):
    require_c3()
    (micropython := tmp_path / "micropython.bin").write_bytes(files.micropython().data)
    cli("flash", site.folder, "hill", "--firmware", micropython, "--out", tmp_path / "all.bin", *options)
    image = (tmp_path / "all.bin").read_bytes()
    board = Esp32c3Board(tmp_path / "board", flash_bytes=flash_mb << 20)
    board.write_image(image[:FILESYSTEM_AT] + filesystem.add_files(image[FILESYSTEM_AT:], {"main.py": MAIN}))
    board.start()
    try:
        wait_until(lambda: any(word in board.console_log.read_text() for word in ("mounted", "corrupted")))
    finally:
        board.stop()
    assert expected in board.console_log.read_text()
