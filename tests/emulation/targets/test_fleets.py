"""Whole fleets on the emulated board, by the recipe that users are given for their own CI."""

import json
import os

import pytest

from byre_emulation.boards import board_class
from support import byre, require
from support.rig import small_table

pytestmark = pytest.mark.board


@pytest.mark.parametrize(
    ("target", "farms", "slots", "rounds"), [("qemu", 20, 600, 12), ("renode", 2, 1200, 3)]
)
def test_a_fleet_learns(tmp_path, target, farms, slots, rounds):
    require(board_class(target).missing_tools())
    table = small_table(farms, slots).rename(
        columns={"temp": "body_temp_c", "ph": "milk_ph", "ill": "at_risk"}
    )
    table.assign(activity_g=None, nh3_ppm=None).to_csv(tmp_path / "data.csv", index=False)
    options = "--target", target, "--rounds", rounds, "--seed", 0, "--holdout", "--set", "window.size=4"
    bars = "--at-least", "auc=0.85", "--at-most", "epsilon=8"
    byre("fleet", "farms20", "--data", tmp_path / "data.csv", "--out", tmp_path / "run", *options, *bars)
    facts = json.loads((tmp_path / "run" / "report.json").read_text())
    assert (facts["target"], facts["rounds"], len(facts["nodes"])) == (target, rounds, farms)
    assert not any(node["refused"] for node in facts["nodes"].values())


def test_a_missing_tool_is_named_with_its_install_command(tmp_path):
    done = byre("bench", "farms20", status=1, env=os.environ | {"PATH": str(tmp_path)})
    assert "apt-get install" in done.stderr
    assert "qemu-system-misc" in done.stderr
