"""Fixtures for tests of a whole site."""

import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from byre.flashing.chips import CHIPS
from byre.site.folder import Site, create_site
from byre.site.roster import Roster
from byre.system.processes import end, free_port, spawn
from byre_cli.main import main
from byre_emulation.rom import stand_in_image
from support import wait_until


@pytest.fixture
def site(tmp_path):
    """With the farms hill and vale, and a space in its path."""
    made = create_site(tmp_path / "co op", "dairy-risk", port=free_port())
    for farm in ("hill", "vale"):
        Roster(made).add(farm, None, [("barn", "wifi-secret")], None)
    return Site(made.folder)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, which is quicker, and return all that it printed."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert code == status, printed
        return printed

    return run


@pytest.fixture
def daemon(tmp_path):
    """Run a command until the block ends, when it must stop cleanly. Gives a reader of its output."""

    @contextmanager
    def run(*arguments, ready):
        log = tmp_path / f"{arguments[0]}.log"
        with log.open("wb") as out:
            command = [sys.executable, "-m", "byre_cli", *map(str, arguments)]
            process = spawn(command, stdout=out, stderr=subprocess.STDOUT)
        try:
            wait_until(lambda: ready in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield log.read_text
        finally:
            end(process, grace_s=20)
        assert process.returncode == 0 and "Traceback" not in log.read_text(), log.read_text()

    return run


@pytest.fixture
def served(site, daemon):
    with daemon("serve", site.folder, ready="broker: ") as output:
        yield output


@pytest.fixture
def query(site):
    def run(sql):
        with closing(site.store()) as store:
            return [tuple(row) for row in store.db.execute(sql)]

    return run


@pytest.fixture
def micropython(tmp_path):
    """The path of a stand-in for MicroPython's image."""

    def make(chip="esp32c3", version="1.28.0", **options):
        path = tmp_path / f"{chip}-{version}.bin"
        path.write_bytes(stand_in_image(CHIPS[chip], version, **options))
        return path

    return make
