import shutil
from pathlib import Path

import pytest

import byre_node
from byre.site.folder import Site
from byre.updates.orders import statuses
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.fleet.site_nodes import flashed_board
from support import require, wait_until
from support.sites import cli, daemon, query, served, site

__all__ = ["cli", "daemon", "query", "served", "site"]


@pytest.fixture
def boot(site, tmp_path):
    """Flash and start a board for each node, and wait until all have reported."""
    require(QemuBoard.missing_tools())
    made = []

    def run(*nodes, scenario="", files=None, **options):
        current, before = Site(site.folder), statuses(site)
        boards = [flashed_board(current, node, tmp_path / f"{node}-{len(made)}", scenario) for node in nodes]
        made.extend(boards)
        for board in boards:
            vars(board).update(options)
            board.write_files(files or {})
            board.start()
        wait_until(
            lambda: all((now := statuses(site)[node]) != before[node] and now["online"] for node in nodes),
            120,
        )
        return boards

    yield run
    for board in made:
        board.stop()


@pytest.fixture
def edit(site):
    """Change some text in one of the site's files."""

    def run(name, old, new):
        path = site.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))

    return run


@pytest.fixture
def firmware(tmp_path, monkeypatch):
    """From now on this Byre's firmware has this change."""
    original = Path(byre_node.__file__).parent

    def change(name, old, new):
        copy = tmp_path / "next" / "byre_node"
        shutil.copytree(original, copy, dirs_exist_ok=True)
        assert old in (copy / name).read_text()
        (copy / name).write_text((copy / name).read_text().replace(old, new, 1))
        monkeypatch.setattr(byre_node, "__file__", str(copy / "__init__.py"))

    return change
