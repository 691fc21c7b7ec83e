import json

import pytest

from support import byre
from support.rig import small_table

TASK = """
[table]
node = "farm"
time = "time"

[window]
period = "5min"
size = 4

[channels.temp]
unit = "C"
range = [34, 43]
features = ["mean"]
limits = { max = 39.5 }

[channels.ph]
range = [5, 8]
features = ["mean"]

[targets.ill]
"""
NAMES = {"f00": "North/1 #2", "f01": "<script>alert(1)</script>", "f02": "=Ñandú $x$"}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A folder with task.toml, and synthetic data.csv and test.csv whose farms have awkward names."""
    folder = tmp_path_factory.mktemp("files")
    (folder / "task.toml").write_text(TASK)
    for name, seed in (("data", 0), ("test", 1)):
        small_table(3, 600, seed).replace(NAMES).to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def trained(files):
    """A finished run, its report and what the command printed."""
    run = files / "run"
    done = byre(
        "fleet",
        files / "task.toml",
        "--data",
        files / "data.csv",
        "--test",
        files / "test.csv",
        "--out",
        run,
        "--seed",
        1,
    )
    return run, json.loads((run / "report.json").read_text()), done
