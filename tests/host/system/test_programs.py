import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from byre.errors import ByreError
from byre.system import programs


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("BYRE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'first'}:{tmp_path / 'second'}")
    monkeypatch.setattr(programs, "_DAEMON_FOLDERS", ())


@pytest.fixture
def installs(monkeypatch):
    """Stands in for the download. Every test with a broker or a board uses the real one."""
    prefixes = []

    async def install(recipe, prefix):
        assert not prefix.exists()
        prefixes.append(prefix)
        fake_program(prefix / recipe.executable, "")
        await asyncio.sleep(0.1)

    monkeypatch.setattr(programs, "_install", install)
    return prefixes


def fake_program(path, says):
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\necho '{says}'\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("name", "old", "new"), [("mosquitto", "1.6.9", "2.0.11"), ("micropython", "1.9", "1.25")]
)
def test_the_first_suitable_program_on_path_is_used(tmp_path, installs, name, old, new):
    fake_program(tmp_path / "first" / name, f"version {old}")
    suitable = fake_program(tmp_path / "second" / name, f"version {new}")
    assert programs.find(name).path == suitable and not installs


def test_a_mosquitto_that_may_not_read_our_files_is_passed_over(tmp_path, installs, monkeypatch):
    confined = fake_program(
        tmp_path / "ubuntu/mosquitto", "version 2.0.22\nError: Unable to open config file x."
    )
    monkeypatch.setenv("PATH", str(confined.parent))
    assert programs.find("mosquitto").path == installs[0] / "sbin/mosquitto"


def test_a_mac_is_told_where_to_get_mosquitto(installs, monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(ByreError, match="brew install mosquitto"):
        programs.find("mosquitto")
    assert not installs


def test_callers_at_once_share_one_fetch(installs, capsys):
    with ThreadPoolExecutor(4) as pool:
        found = {program.path for program in pool.map(programs.find, ["mosquitto"] * 4)}
    assert found == {installs[0] / "sbin/mosquitto"} and len(installs) == 1
    assert capsys.readouterr().err.count("Fetching Mosquitto") == 1


def test_an_interrupted_fetch_is_done_again(installs, monkeypatch):
    whole = programs._install

    async def interrupted(recipe, prefix):
        await whole(recipe, prefix)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(programs, "_install", interrupted)
        programs.find("renode")
    renode = programs.find("renode")
    assert len(installs) == 2
    assert renode.env["DOTNET_ROOT"] == str(installs[0] / "lib/dotnet") and "PATH" in renode.env


def test_offline_is_one_line(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(programs, "CHANNEL", f"http://127.0.0.1:{closed.getsockname()[1]}/channel")
        with pytest.raises(ByreError, match=r"^Cannot fetch MicroPython .* on PATH\.$"):
            programs.find("micropython")


def test_a_cache_that_cannot_be_made(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ByreError, match="BYRE_CACHE"):
        programs.cache_dir()
