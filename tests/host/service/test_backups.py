"""A farm leaves, and a site is restored, while it is served."""

import json
import zipfile
from contextlib import closing

import pytest

from byre.coordinator import alerts
from byre.coordinator.events import Event
from byre.coordinator.phases import Outcome, Standing
from byre.coordinator.verdicts import Verdicts
from byre.dashboard.accounts import Account, Accounts
from byre.errors import ByreError
from byre.site.folder import Site, create_site
from byre.site.roster import Roster
from byre.store import chain
from byre.store.scores import Scores
from byre.system.mqtt import Link
from support import wait_until

pytestmark = pytest.mark.lifecycle


@pytest.fixture
def stocked(site):
    """With a third farm, and something of each in every table."""
    Roster(site).add("Quagmire Farm", None, [("quagmire-net", "")], None)
    with closing(site.store()) as store:
        scores, nodes = Scores(store), {name: row["farm"] for name, row in store.nodes().items()}
        for node, farm in nodes.items():
            scores.take(farm, node, [(store.clock(), f"{node}-cow", 1, 0.5, b"")])
            Verdicts(site.compiled, store, print).take(
                farm,
                node,
                Event(store.clock(), f"{node}-cow", "risk", False, "", 0.9),
            )
            alerts.settle(site.compiled, store)
        scores.flush()
        campaign = store.begin_campaign(1, {"nodes": list(nodes)})
        store.open_phase(campaign, 256, "census", 0)
        store.add_answer(256, "quagmire-farm", b"sums", "ok")
        store.close_phase(256, {"excluded": dict.fromkeys(nodes, "why")}, nodes)
        memory = {"offsets": dict.fromkeys(nodes, (1.5,))}
        store.end_campaign(campaign, Outcome(nodes=dict.fromkeys(nodes, Standing()), memory=memory))
        store.commit()
    with closing(Accounts(site.folder)) as accounts:
        accounts.add(Account("quagmire-vet", "farm", "Quagmire Farm"))


def traces(folder):
    return [
        path.name
        for path in folder.rglob("*")
        if path.is_file() and b"quagmire" in (path.name.encode() + path.read_bytes()).lower()
    ]


def logs_in(site, login):
    try:
        with Link(
            *site.settings.broker.local,
            [],
            print,
            user=login["user"],
            password=login["password"],
            ca=site.trusted,
        ):
            return True
    except ByreError as error:
        assert "refused the login" in str(error)
        return False


def test_a_farm_leaves_with_all_its_data_and_no_trace(cli, site, stocked, served, tmp_path):
    login, kept = (
        Roster(site).find("Quagmire Farm").credentials(),
        cli("audit", "checkpoint", site.folder, "--farm", "hill"),
    )
    assert logs_in(site, login) and len(traces(site.folder)) > 5
    assert "There is no farm" in cli("leave", site.folder, "quagmire", "--out", tmp_path / "x.zip", status=1)
    cli("leave", site.folder, "Quagmire Farm", "--out", tmp_path / "all.zip", "--erase")
    wait_until(lambda: served().count("broker: ") == 2)
    assert traces(site.folder) == [] and not logs_in(site, login)
    (tmp_path / "kept.json").write_text(kept)
    cli("audit", "verify", site.folder, "--checkpoint", tmp_path / "kept.json")
    with zipfile.ZipFile(tmp_path / "all.zip") as archive:
        archive.extractall(out := tmp_path / "out")
    cli("audit", "verify", out / "audit.jsonl", "--checkpoint", out / "checkpoint.json")
    for name in ("alerts", "scores", "animals", "nodes", "exchanges", "training", "accounts"):
        assert "quagmire" in (out / f"{name}.jsonl").read_text()
    everything = "".join(path.read_text() for path in out.rglob("*.*"))
    assert "hill" not in everything and login["password"] not in everything


@pytest.mark.parametrize("in_place", [True, False])
def test_a_restore_brings_back_data_and_nothing_revoked_erased_or_spent(
    cli, site, stocked, served, tmp_path, in_place
):
    cli("backup", site.folder, backup := tmp_path / "monday.zip")
    assert backup.stat().st_mode & 0o077 == 0 and "exists" in cli("backup", site.folder, backup, status=1)
    stolen = Roster(site).find("vale").credentials()
    cli("enroll", site.folder, "vale", "--revoke")
    cli("leave", site.folder, "Quagmire Farm", "--out", tmp_path / "all.zip", "--erase")
    cli("enroll", site.folder, "newcomer")
    with closing(site.store()) as store:
        store.db.executescript("DELETE FROM alerts; UPDATE nodes SET paid_step = 9000")
        chain.append(store, "hill", "record", 0, text="tuesday")
        store.commit()
    target = site.folder if in_place else tmp_path / "elsewhere"
    printed = cli("restore", target, backup)
    with closing(Site(target).store()) as store:
        assert [row[0] for row in store.db.execute("SELECT farm FROM alerts")] == ["hill", "vale"]
        assert list(store.nodes()) == ["hill", "newcomer"] and store.node("hill")["paid_step"] == 9000
    assert traces(target) == [] and "\nvale:" not in (target / "broker" / "passwords").read_text()
    if in_place:
        wait_until(lambda: served().rstrip().splitlines()[-1].startswith("dashboard"))
        assert logs_in(site, Roster(site).find("hill").credentials()) and not logs_in(site, stolen)
        (kept,) = tmp_path.glob("before-restore-*.zip")
        assert str(kept) in printed and b"tuesday" in zipfile.ZipFile(kept).read("site.db")


def test_a_bad_backup_changes_nothing_and_a_good_one_mends_a_wrecked_site(
    cli, site, stocked, tmp_path, query
):
    cli("backup", site.folder, good := tmp_path / "good.zip")
    cli("backup", create_site(tmp_path / "other", "dairy-risk").folder, other := tmp_path / "other.zip")
    (cut := tmp_path / "cut.zip").write_bytes(good.read_bytes()[:-500])
    before = (site.folder / "site.db").read_bytes()
    assert "another site" in cli("restore", site.folder, other, status=1)
    assert "damaged" in cli("restore", site.folder, cut, status=1)
    assert (site.folder / "site.db").read_bytes() == before and not list(tmp_path.glob("before-*"))
    (site.folder / "site.db").write_bytes(b"rubbish" * 1000)
    (site.folder / "byre.toml").write_text("[")
    cli("restore", site.folder, good)
    assert query("SELECT count(*) FROM alerts") == [(3,)]
    site.folder.rename(tmp_path / "lost")
    assert "nothing is known" in cli("restore", site.folder, good)
    assert json.loads((site.secrets / "nodes" / "hill.json").read_text())["password"]
