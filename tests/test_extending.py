"""The examples of docs/extending.md, run as they are written."""

import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import byre_node
from byre import integrations, strategies
from byre.errors import ByreError
from byre.site import parts
from byre.site.settings import DashboardSettings
from byre.site.wiring import Wiring
from byre.task import compile_task, load_task
from byre_emulation.boards.unix import UnixBoard
from byre_emulation.parts import run_wired, wired_files
from support import served, wait_until
from support.rig import Site, small_table, small_task

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
WIRING, CHANNEL = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Add a module to a package, for one test. By default its text is the page's."""
    added = []

    def run(package, name, text=None):
        folder = tmp_path / package.__name__
        folder.mkdir()
        path = f"host/{package.__name__.replace('.', '/')}/{name}.py"
        (folder / f"{name}.py").write_text(FILES[path] if text is None else text)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
        added.append(f"{package.__name__}.{name}")

    yield run
    for name in added:
        sys.modules.pop(name, None)


def test_a_sensor_is_a_driver_and_one_file(add, tmp_path, monkeypatch):
    add(parts, "tmp117")
    firmware = shutil.copytree(Path(byre_node.__file__).parent, tmp_path / "byre_node")
    (firmware / "drivers" / "tmp117.py").write_text(FILES["firmware/byre_node/drivers/tmp117.py"])
    monkeypatch.setattr(byre_node, "__file__", str(firmware / "__init__.py"))
    board = UnixBoard(tmp_path / "board", heap_bytes=1 << 20)
    files = wired_files(compile_task(load_task("dairy-risk")), Wiring.model_validate(WIRING), board.arch)
    scenario = """
class Thermometer:
    value = True
    write = lambda self, data: None
    read = lambda self, size: b"\\x13\\x40"

async def scenario(rig):
    rig.machine.wired["i2c", 0x48] = Thermometer()
    rig.station.set_time(1772430000000)
    await rig.wait(200)
    rig.report(rig.taken)
"""
    [[(animal, _, values)]] = run_wired(board, files, scenario)
    assert (animal, values) == ("214", {"body_temp_c": pytest.approx(38.5, abs=0.005)})


def test_a_strategy_changes_who_trains(add, tmp_path):
    add(strategies, "established")
    table = small_table(4, 600)
    table = table[(table["farm"] != "f03") | (table.groupby("farm").cumcount() < 80)]
    site = Site(small_task("strategy.name=established", "privacy.epsilon=off"), tmp_path, table)
    site.train()
    query = "SELECT DISTINCT node FROM exchanges JOIN phases USING (step) WHERE label = 'gradient'"
    assert sorted(node for (node,) in site.store.db.execute(query)) == ["f00", "f01", "f02"]
    assert site.accuracy("f03", small_table(1, 400, seed=1)) > 0.9


def test_a_strategy_from_nothing_needs_only_two_methods(add, tmp_path):
    text = """
from byre.coordinator.phases import Outcome

class Strategy:
    def __init__(self, compiled, plan, previous):
        self.nodes = plan["nodes"]

    def campaign(self):
        yield from ()
        return Outcome(waiting=" and ".join(self.nodes))
"""
    add(strategies, "idle", text)
    assert (
        Site(small_task("strategy.name=idle"), tmp_path, small_table(2, 8)).train().waiting == "f00 and f01"
    )


def test_a_file_with_no_strategy_is_named(add, tmp_path):
    add(strategies, "empty", "")
    with pytest.raises(ByreError, match=r"empty\.py has no class `Strategy`"):
        Site(small_task("strategy.name=empty"), tmp_path)


def test_a_channel_is_sent_each_alert(add, broker, tmp_path, monkeypatch):
    add(integrations, "journal")
    from byre.integrations.journal import Settings

    from byre.integrations import channels

    class Channels(channels.Channels):
        journal: Settings | None = None

    class WithJournal(DashboardSettings, Channels):
        pass

    monkeypatch.setattr(channels, "Channels", Channels)
    monkeypatch.setattr(served, "DashboardSettings", WithJournal)
    journal = tmp_path / "alerts.txt"
    with served.serving(
        compile_task(load_task("dairy-risk")), broker, tmp_path, **CHANNEL["dashboard"]
    ) as site:
        site.alert("n1", "214")
        wait_until(lambda: journal.exists() and re.search(r"hill: 214: .*40\.6", journal.read_text()))
