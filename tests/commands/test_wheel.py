import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder


def test_the_demo_runs_from_a_wheel_away_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(Path(__file__).parents[2])).build(
        directory=str(tmp_path), versions=["standard"]
    )
    ZipFile(wheel).extractall(tmp_path / "site")
    assert (tmp_path / "site" / "byre_emulation" / "port" / "main.c").exists()
    program = "import sys, byre, byre_cli.main as m; print(byre.__file__)\n"
    program += "sys.exit(m.main() or 'torch' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program, "demo", "--farms", "2", "--rounds", "2", "--no-serve"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert (tmp_path / "runs" / "demo-1" / "report.html").exists()
