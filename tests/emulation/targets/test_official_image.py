"""Byre's commands on the emulated ESP32-C3."""

import signal
import subprocess
import sys

import pytest

from byre.report.runs import Run
from byre.system.processes import end, spawn
from byre_emulation.windowed.scoring import trained_outcome
from support import byre, wait_until
from support.c3 import flashed_c3, one_farm_site, require_c3
from support.sites import cli, daemon, query, served

__all__ = ["cli", "daemon", "query", "served"]
pytestmark = pytest.mark.board


@pytest.fixture
def site(tmp_path):
    require_c3()
    return one_farm_site(tmp_path)


def test_a_fleet_trains_the_same_model_as_on_unix(tmp_path, data_dir):
    require_c3()
    outcomes, data = [], data_dir / "mastitis" / "cow_days.csv"
    for target in ("unix", "esp32c3"):
        byre("fleet", "mastitis", "--data", data, "--target", target, "--seed", 1, "--out", tmp_path / target)
        outcomes.append(trained_outcome(Run.open(tmp_path / target)))
    assert outcomes[0] == outcomes[1]
    assert all(len(set(model)) > 1 for model in outcomes[0].models.values())


def test_an_image_can_be_tried_with_no_board(cli, site, served, query, tmp_path):
    image, log = flashed_c3(cli, site, tmp_path), tmp_path / "console"
    as_written = image.read_bytes()
    with log.open("wb") as out:
        command = [sys.executable, "-m", "byre_cli", "emulate", image, "--speed", "5"]
        process = spawn(command, stdin=subprocess.PIPE, stdout=out, stderr=out)
    try:
        process.stdin.write(b"cow=7,body_temp_c=40.6\n")
        process.stdin.flush()
        wait_until(lambda: query("SELECT 1 FROM alerts WHERE subject = '7' AND about = 'body_temp_c'"), 120)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    finally:
        end(process)
        process.stdin.close()
    assert "link up" in log.read_text() and "sectors of flash" in log.read_text()
    assert image.read_bytes() == as_written


def test_what_is_not_an_image_is_refused(cli, save):
    assert "byre flash --chip esp32c3" in cli("emulate", save("cow,time\n"), status=1)
