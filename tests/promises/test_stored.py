"""Whatever the first release stored opens whole, and shows what that release itself showed.

A failure here means that a change loses something of a user's. Write a migration; never remake the archives.
"""

import json
from unittest.mock import ANY

import pytest
import time_machine

from byre.build import filesystem
from byre.flashing.chips import CHIPS
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.rom import RomLoader, stand_in_image
from byre_node import frames
from promises import looking
from promises.looking import STORED, command, files_in, served, unpack
from support import require

SEEN = json.loads((STORED / "seen.json").read_text())
FILESYSTEM_AT = 0x200000


@pytest.fixture(autouse=True)
def soon_after_they_were_stored():
    with time_machine.travel(looking.OPENED_S):
        yield


@pytest.fixture
def site(tmp_path):
    return unpack("site", tmp_path)


def but_withdrawals(facts):
    """The first release had these alerts wrong, and kept no record of a treatment that a node read.

    The coordinator's test_upgrade.py checks what they become.
    """

    def is_new(each):
        return each.get("about") == "withdrawal_h" or each.get("author") in ("node hill", "upgrade")

    if isinstance(facts, dict):
        return {key: but_withdrawals(value) for key, value in facts.items()}
    if isinstance(facts, list):
        return [each for each in facts if not (isinstance(each, dict) and is_new(each))]
    return facts


def check_site(site):
    looking.move_to_free_port(site)
    with served(site) as live:
        facts = looking.site_facts(live)
        for animal in facts["vale"]["animals"].values():
            # Its node was online. The first release took it for offline after a restart, and hid its scores.
            assert 0 < animal["score"] < 1
            animal["score"] = None
        assert but_withdrawals(facts) == but_withdrawals(SEEN["site"])
        live.sign_in("ann")
        assert "1003" in live.page("/farms/hill")
        assert "the vet is coming" in live.page("/farms/hill/animals/1003")
        assert "the wrong bottle was noted" in live.page("/farms/hill/records")
        assert "left hind quarter" in live.page("/farms/hill/audit?from=2026-03-01&to=2026-03-18")
        assert "hill" in live.page("/learning") and "vale" not in live.page("/")
    assert command("accounts", "list", site).split() == SEEN["accounts"].split()
    command("audit", "verify", site)
    command("audit", "verify", site, "--checkpoint", STORED / "hill-checkpoint.json")
    log = command("audit", "export", site, "--farm", "hill")
    assert log.startswith((STORED / "hill-log.jsonl").read_text())


def test_a_site(site):
    check_site(site)


def test_a_backup(tmp_path):
    backup = tmp_path / "backup.zip"
    backup.write_bytes((STORED / backup.name).read_bytes())
    command("restore", tmp_path / "restored", backup)
    check_site(tmp_path / "restored")


def test_an_inspectors_copy_of_an_audit_log():
    command("audit", "verify", STORED / "hill-log.jsonl", "--checkpoint", STORED / "hill-checkpoint.json")


@pytest.mark.parametrize(("run", "seen"), [("run", "scores"), ("spectra-run", "spectra scores")])
def test_a_run_scores_the_same(tmp_path, run, seen):
    scores = looking.scores_of(unpack(run, tmp_path), tmp_path / "scores.csv")
    assert [looking.pick(row, SEEN[seen][0]) for row in scores] == SEEN[seen]


def test_a_study_that_was_stopped_before_its_report_resumes(tmp_path):
    study = unpack("study", tmp_path)
    report, jobs = study / "report.json", files_in(study / "jobs")
    results = json.loads(report.read_text())["results"]
    report.unlink()
    command("study", "milk", "--quick", "--workers", 1, "--out", study)
    assert files_in(study / "jobs") == jobs
    again = json.loads(report.read_text())["results"]
    assert [looking.pick(new, old) for new, old in zip(again, results, strict=True)] == results


def as_nodes_now_tell(seen):
    """For privacy a node now sends a score as a whole percent, and a listing's reason in place of parts."""
    return seen | {
        cow: {"score": pytest.approx(round(facts["score"], 2), abs=1e-4), "parts": ANY}
        for cow, facts in seen.items()
        if cow.isdigit()
    }


def is_whole_percent(facts):
    """A gateway's summary of the quarter hour comes just before her own score, and is in other steps."""
    return facts["score"] == pytest.approx(round(facts["score"], 2), abs=1e-4)


def check_history(stored, now):
    """Nothing shows a node's history or outcomes, so their files are compared. They may only have grown."""
    kept = [name for name in stored if name.startswith(("data/history/", "data/outcomes"))]
    assert kept and [name for name in kept if not now.get(name, b"").startswith(stored[name])] == []


def test_a_gateway_goes_on_with_its_ledger_and_takes_no_row_twice(site, tmp_path):
    gateway = unpack("gateway", tmp_path)
    stored = files_in(gateway)
    looking.move_to_free_port(site, gateway)
    with served(site) as live:
        assert looking.gateway_facts(live, gateway, is_whole_percent) == as_nodes_now_tell(SEEN["gateway"])
    check_history(stored, files_in(gateway))


@pytest.fixture
def flash(site, tmp_path):
    require(QemuBoard.missing_tools())
    folder = unpack("flash", tmp_path)
    looking.move_to_free_port(site, folder)
    return folder


@pytest.fixture
def board(flash, tmp_path):
    made = looking.board_with(flash, tmp_path / "board")
    yield made
    made.stop()


def stored_alerts(alerts):
    """Those that the site or the node held. New firmware may go on to raise others, and to end these."""
    last_ms = 1000 * looking.LAST_READING_S
    held = [
        alert | {"id": None, "until_ms": min(alert["until_ms"] or last_ms, last_ms)}
        for alert in alerts
        if alert["time_ms"] <= last_ms
    ]
    return sorted(held, key=repr)


def check_board(live, board, flash):
    facts = but_withdrawals(looking.board_facts(live, board))
    seen = but_withdrawals(as_nodes_now_tell(SEEN["board"]))
    assert stored_alerts(facts.pop("alerts")) == stored_alerts(seen.pop("alerts"))
    assert facts == seen
    board.stop()
    files = board.read_files()
    assert files["slot"] == b"b"
    check_history(files_in(flash), files)


@pytest.mark.board
def test_a_node_that_is_flashed_again(site, flash, board):
    with served(site) as live, RomLoader(board=board) as rom:
        micropython = stand_in_image(CHIPS["esp32c3"], "1.26.1")
        rom.flash[: len(micropython)] = micropython
        rom.flash[FILESYSTEM_AT:] = filesystem.build_image(files_in(flash), len(rom.flash) - FILESYSTEM_AT)
        command("flash", site, "hill", "--port", rom.url, "--no-test")
        check_board(live, board, flash)


@pytest.mark.board
@pytest.mark.lifecycle
def test_a_node_whose_old_firmware_takes_an_update(site, flash, board):
    settings = site / "nodes" / "hill.toml"  # so that there is an update, even if no code has changed
    settings.write_text('alarm_for = "5min"\n' + settings.read_text())
    with served(site) as live:
        board.start()
        live.await_node("hill")
        for path in (site / "secrets", *(site / "secrets").rglob("*")):  # the archive keeps no modes
            path.chmod(path.stat().st_mode & 0o700)
        assert "whoever holds this server" in command("doctor", site)
        command("update", site, "hill", "--wait", 2 * looking.PATIENCE_S)
        assert "whoever holds this server" not in command("doctor", site)
        check_board(live, board, flash)


@pytest.mark.parametrize("seen", SEEN["frames"], ids=lambda seen: seen["name"])
def test_a_frame(seen):
    frame = frames.Frame(bytes.fromhex(seen["frame"]))
    assert frame.kind == getattr(frames, seen["name"]) and bytes(frame.body).hex() == seen["body"]
    assert (frame.task, frame.step, frame.model) == (seen["task"], seen["step"], seen["model"])
