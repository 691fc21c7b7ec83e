import pytest

from byre_emulation.boards.script import ScriptError
from byre_emulation.boards.unix import UnixBoard
from support import require, run_on

ENTROPY = "from byre_node.boards import unix\nprint(unix.entropy().hex(), unix.entropy().hex())"


def test_only_the_boards_own_seed_replaces_entropy(tmp_path, monkeypatch):
    monkeypatch.setenv("BYRE_SEED", "00" * 32)
    seed = bytes(range(32))
    assert run_on(UnixBoard(tmp_path, seed=seed), ENTROPY).split() == [seed.hex()] * 2
    first, second = run_on(UnixBoard(tmp_path), ENTROPY).split()
    assert first != second and len(first) == 64


def test_the_heap_is_capped(tmp_path):
    assert run_on(UnixBoard(tmp_path), "print(len(bytearray(150_000)))") == "150000\n"
    with pytest.raises(ScriptError, match="MemoryError"):
        run_on(UnixBoard(tmp_path, heap_bytes=100_000), "bytearray(150_000)")


def test_the_users_libraries_are_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("MICROPYPATH", str(tmp_path))
    board = UnixBoard(tmp_path / "board")
    printed = run_on(board, "import sys\nprint(*sys.path, sep='\\n')")
    assert printed.splitlines() == [str(board.flash.resolve()), ".frozen"]


def test_flash_outlasts_the_board(tmp_path):
    source = "with open('copy', 'w') as file:\n    file.write(open('a/b').read())"
    run_on(UnixBoard(tmp_path), source, {"a/b": b"milk"})
    assert UnixBoard(tmp_path).read_files()["copy"] == b"milk"
    with pytest.raises(ValueError, match="outside the flash"):
        UnixBoard(tmp_path).write_files({"../escaped": b""})


def test_only_an_error_that_ends_the_script_fails_it(tmp_path):
    board = UnixBoard(tmp_path)
    with pytest.raises(ScriptError, match=r'"script.py", line 2.*\nZeroDivisionError'):
        run_on(board, "x = 0\n1 // x")
    caught = "import sys\ntry:\n    int('x')\nexcept ValueError as error:\n    sys.print_exception(error)"
    assert run_on(board, caught).startswith("Traceback")


def test_a_script_that_hangs_is_stopped(tmp_path):
    board = UnixBoard(tmp_path)
    with pytest.raises(ScriptError, match="did not end"):
        run_on(board, "while True: pass", timeout_s=0.2)
    assert not board.running


def test_a_board_that_cannot_boot(tmp_path):
    with pytest.raises(ScriptError, match="stopped before"):
        run_on(UnixBoard(tmp_path, heap_bytes=800), "pass")


@pytest.mark.parametrize(("strict", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_a_missing_tool_skips_or_fails(monkeypatch, strict, outcome):
    monkeypatch.setenv("BYRE_REQUIRE_TOOLS", strict)
    require(None)
    with pytest.raises(outcome.Exception, match="no QEMU"):
        require("no QEMU")
