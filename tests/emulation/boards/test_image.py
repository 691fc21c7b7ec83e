import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from byre.errors import ByreError
from byre_emulation.boards import image
from byre_emulation.boards.qemu import QemuBoard
from support import require


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BYRE_CACHE", str(tmp_path / "cache"))


def test_missing_tools_come_with_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    command = "apt-get install --no-install-recommends qemu-system-misc make gcc-riscv64-unknown-elf picolibc"
    assert command in QemuBoard.missing_tools()
    with pytest.raises(ByreError, match=command):
        QemuBoard(tmp_path / "board").start()


@pytest.mark.board
def test_a_wrong_source_tree_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("BYRE_MICROPYTHON_SOURCE", str(tmp_path))
    require(image.missing_tools({}))
    with pytest.raises(ByreError, match=r"has no py/mkenv\.mk"):
        image.firmware_image()
    (tmp_path / "py").mkdir()
    (tmp_path / "py" / "mkenv.mk").write_text("$(error broken tree)")
    with pytest.raises(ByreError, match="did not build; see"):
        image.firmware_image()
    assert "broken tree" in next(tmp_path.rglob("*.log")).read_text()
    assert not list(tmp_path.rglob("*.elf"))


def test_callers_at_once_share_one_build(monkeypatch):
    builds = []

    def build(path):
        builds.append(path)
        time.sleep(0.2)
        path.write_bytes(b"image")

    monkeypatch.setattr(image, "missing_tools", lambda programs: None)
    monkeypatch.setattr(image, "_build", build)
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: image.firmware_image(), range(4)))
    assert list(paths) == builds
