import subprocess
from types import SimpleNamespace

import pytest

from byre.build import compile as app
from byre.errors import ByreError
from byre_emulation.boards.unix import UnixBoard
from support import run_on

KERNEL = b"""
from byre_node.compat import micropython, ptr8
@micropython.viper  # hot
def total(data: ptr8, count: int) -> int:
    result = 0
    for index in range(count):
        result += data[index]
    return result
@micropython.viper
def clear(data: ptr8) -> None:
    data[0] = 0
"""


def test_kernels_run_natively_and_as_bytecode(tmp_path):
    files = {
        "plain.mpy": app.compile_module("plain.py", KERNEL, None),
        "native.mpy": app.compile_module("native.py", KERNEL, UnixBoard.arch),
    }
    source = "import plain, native\nprint(plain.total(b'abc', 3), native.total(b'abc', 3))"
    assert run_on(UnixBoard(tmp_path), source, files) == "294 294\n"
    assert files["plain.mpy"][2] >> 2 == 0  # the header names no architecture


@pytest.mark.parametrize("arch", [None, "x64", "rv32imc", "xtensawin"])
def test_the_app_compiles_for_every_board(arch):
    files = app.compile_app(arch)
    assert {"byre_node/core.mpy", "byre_node/boards/unix.mpy"} <= files.keys()
    assert all(content.startswith(b"M\x06") for name, content in files.items() if name.endswith(".mpy"))
    assert not any(b"typing" in content for content in files.values())


def test_only_changed_files_are_compiled_again(tmp_path, monkeypatch):
    package = tmp_path / "byre_node"
    package.mkdir()
    for name in ("__init__.py", "edited.py"):
        (package / name).write_text("x = 1")
    monkeypatch.setenv("BYRE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(app, "byre_node", SimpleNamespace(__file__=package / "__init__.py"))
    before = app.compile_app(None, linked=False)
    (package / "edited.py").write_text("x = 2")
    runs, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda args, **rest: runs.append(args) or popen(args, **rest))
    after = app.compile_app(None, linked=False)
    assert [name for name in after if after[name] != before[name]] == ["byre_node/edited.mpy"]
    assert len(runs) == 1


def test_a_syntax_error_names_its_place():
    with pytest.raises(ByreError, match=r'"broken\.py", line 2 SyntaxError'):
        app.compile_module("broken.py", b"x = 1\nx = = 2\n", None)
