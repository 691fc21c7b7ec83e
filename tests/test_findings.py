"""What the fuzzer has found stays mended, and its targets keep working."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_finding_is_handled_cleanly():
    # In a process of its own, where viper kernels are imported with their bounds checked.
    command = [sys.executable, ROOT / "tools" / "fuzz.py", "all", "--replay"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for folder in (ROOT / "tests" / "findings").iterdir():
        assert f"{folder.name}: replayed" in done.stdout
