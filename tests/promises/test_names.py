"""Every Python name and path that the first release's manual shows is still there."""

import importlib
import pkgutil
import typing
from pathlib import Path

import pytest

from byre import tables

NAMES = {
    "byre.tables": "Column Format read_header read_table write_csv",
    "byre.strategies.fedprox": "Strategy.campaign",
    "byre.coordinator.phases": "",
    "byre_emulation.convert": "from_pls distil",
    "byre_emulation.simulator": "simulate Fever Outbreak SlowIllness",
    "byre_emulation.boards.qemu": "QemuBoard",
    "byre_emulation.boards.renode": "RenodeBoard",
    "byre_emulation.boards.xtensa": "Call run_calls",
    "byre_emulation.parts": "farm_script",
    "byre_emulation.rom": "main",
    **{f"byre_emulation.studies.{name}": "jobs report" for name in ("fedrs", "milk", "fedlo", "levels")},
    "byre_node.frames": "",
    "byre_node.boards": "",
    "byre_node.compat": "",
}
BOARD = "write_files read_files start stop running console_url drop_connections set_link"
# What a function returns, or a class makes, has these.
ATTRIBUTES = {
    "byre_emulation.convert:from_pls": "agreement size_bytes save install",
    "byre_emulation.convert:distil": "agreement size_bytes save install",
    "byre_emulation.simulator:simulate": "to_csv readings cases farms",
    "byre_emulation.boards.qemu:QemuBoard": BOARD,
    "byre_emulation.boards.renode:RenodeBoard": BOARD,
}
BENCHMARKS = "accuracy coordinator dashboard flower images refusals traffic trees"
TOOLS = ["fuzz.py", "fuzzing", "station_heap.py", *(f"bench_{name}.py" for name in BENCHMARKS.split())]


@pytest.mark.parametrize("module", NAMES)
def test_a_module_and_its_names(module):
    importlib.import_module(module)
    for name in NAMES[module].split():
        assert callable(pkgutil.resolve_name(f"{module}:{name}"))


@pytest.mark.parametrize("maker", ATTRIBUTES)
def test_what_is_made_has_its_attributes(maker):
    made = pkgutil.resolve_name(maker)
    kind = made if isinstance(made, type) else typing.get_type_hints(made)["return"]
    declared = {name for base in kind.__mro__ for name in vars(base).get("__annotations__", ())}
    assert set(ATTRIBUTES[maker].split()) <= {*dir(kind), *declared}


def test_a_table_has_its_attributes(tmp_path):
    (tmp_path / "milk.csv").write_text("time,litres\n2026-03-02 05:40,20.50\n")
    columns = [tables.Column("time", "time"), tables.Column("litres", "number")]
    table = tables.read_table(tmp_path / "milk.csv", columns, tables.Format())
    assert list(table.frame["litres"]) == [20.5] and list(table.raw("time")) == ["2026-03-02 05:40"]
    assert "line 2" in table.where(0, "litres")


def test_the_tools():
    assert set(TOOLS) <= {path.name for path in (Path(__file__).parents[2] / "tools").iterdir()}
