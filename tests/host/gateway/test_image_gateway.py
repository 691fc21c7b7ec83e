"""A site whose gateways train on images: enrolment, TLS, the engine and the dashboard are the boards' own."""

import re
from contextlib import closing

import pandas as pd
import pytest

from byre.dashboard.accounts import Accounts
from byre.site.folder import create_site
from byre.system.processes import free_port
from support import wait_until
from support.pictures import CLASSES, needs_extra, write_leaves
from support.served import Visitor, add_accounts

TASK = f"""
images = {{ classes = {list(CLASSES)}, size = 16 }}
model = {{ kind = "cnn", widths = [8, 8], pooling = "global", normalise = true }}
training = {{ epochs = 2, learning_rate = 0.01 }}
strategy = {{ rounds = 8 }}
privacy = {{ epsilon = "off" }}
"""


@pytest.fixture
def site(tmp_path):
    needs_extra()
    (tmp_path / "leaves.toml").write_text(TASK)
    return create_site(tmp_path / "site", str(tmp_path / "leaves.toml"), port=free_port())


def test_a_gateway_trains_on_its_folders_and_scores_what_is_new(cli, site, daemon, tmp_path):
    folder = tmp_path / "pi"
    cli("enroll", site.folder, "hill", "--gateway", folder)
    labelled = write_leaves(folder / "exports/labelled", 90)
    (labelled / "blast/torn.jpg").write_bytes(b"\xff\xd8")
    write_leaves(labelled, 2, 5, ("blsat",))
    write_leaves(folder / "exports/new", 30, 1)
    add_accounts(site.folder)
    with (
        daemon("serve", site.folder, ready="dashboard: ") as served,
        daemon("gateway", folder, ready="90 examples") as output,
    ):
        wait_until(lambda: "30 scored" in output(), 180)
        assert "torn.jpg is not a readable image" in output() and "blsat is not among the classes" in output()
        visitor = Visitor(re.search(r"dashboard: (\S+)", served())[1].rstrip("/"))
        with closing(Accounts(site.folder)) as accounts:
            visitor.get(accounts.link("op").removeprefix(visitor.url))
        assert "Model 1 is in use" in visitor.get("/learning").text
        assert "Some files in the folder labelled" in visitor.get("/").text
        wait_until(lambda: "30 files" in visitor.get("/farms/hill").text)
        name = min((folder / "exports/new/tungro").iterdir()).name
        assert re.search(rf"tungro/{name}</td>.*>\w+, \d+%<", visitor.get(f"/farms/hill?q={name}").text)
    scored = pd.read_csv(folder / "scores/scores.csv")
    assert (scored["class"] == scored["file"].str.split("/").str[0]).mean() > 0.8
