import os
import subprocess
import sys

from byre.system.processes import end, spawn
from byre.system.scratch import scratch_folder

_HOLD = """
import time
from byre.system.scratch import scratch_folder
with scratch_folder("score") as folder:
    (folder / "readings").write_text("cow 7")
    print(flush=True)
    time.sleep(600)
"""


def test_the_next_run_removes_what_a_killed_one_left_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "byre-notes").mkdir()
    other = spawn(
        [sys.executable, "-c", _HOLD], env=os.environ | {"TMPDIR": str(tmp_path)}, stdout=subprocess.PIPE
    )
    try:
        with other.stdout, scratch_folder("fleet") as own:
            other.stdout.readline()
            with scratch_folder("fleet"):
                assert len(list(tmp_path.rglob("readings"))) == 1 and own.exists()
    finally:
        end(other)
    assert list(tmp_path.rglob("readings"))
    with scratch_folder("fleet"):
        assert not list(tmp_path.rglob("readings"))
    assert [path.name for path in tmp_path.iterdir()] == ["byre-notes"]
