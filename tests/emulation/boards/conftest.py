import pytest

from byre_emulation.boards.esp32c3 import Esp32c3Board
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.renode import RenodeBoard
from support import require
from support.c3 import require_c3


def _maker(kind, folder):
    require(kind.missing_tools())
    boards = []

    def make(**options):
        boards.append(kind(folder / f"board, number {len(boards)}", **options))
        return boards[-1]

    yield make
    for board in boards:
        board.stop()


@pytest.fixture(params=[QemuBoard, RenodeBoard], ids=["qemu", "renode"])
def make_board(request, tmp_path):
    """Makes boards of each emulator in turn, and stops them afterwards."""
    yield from _maker(request.param, tmp_path)


@pytest.fixture
def make_qemu(tmp_path):
    """For what does not depend on the emulator."""
    yield from _maker(QemuBoard, tmp_path / "qemu")


@pytest.fixture
def make_renode(tmp_path):
    yield from _maker(RenodeBoard, tmp_path / "renode")


@pytest.fixture
def make_c3(tmp_path):
    require_c3()
    yield from _maker(Esp32c3Board, tmp_path / "c3")
