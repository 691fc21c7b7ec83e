"""Updates of emulated boards, through a served site."""

import json
import os
import re
import socket
import time
from contextlib import closing

import pytest

from byre.flashing.plan import NodeImage
from byre.site.folder import DOCTOR, Site
from byre.site.roster import Roster
from byre.system.mqtt import Link
from byre.updates import orders
from byre.updates.queue import OrderQueue
from byre_emulation.fleet.site_nodes import Relay
from byre_emulation.windowed.bench import workload
from byre_node import frames
from support import wait_until

pytestmark = [pytest.mark.lifecycle, pytest.mark.board]
SMALL_TASK = '[table]\nnode = "farm"\n[channels.temp]\nrange = [34, 43]\nfeatures = ["mean"]\n[targets.ill]\n'
NEWER = "start.py", "_BEATS_A_SAVE = const(300)", "_BEATS_A_SAVE = const(299)"


def status(site, node="hill"):
    return orders.statuses(site)[node]


def test_ten_nodes_update_over_a_link_that_drops_half_its_connections(
    cli, site, served, boot, edit, firmware
):
    nodes = ["hill", "vale", *(Roster(site).add(f"farm{n}", None, [], None).node for n in range(8))]
    with Relay(site.settings.broker.port, drop=0.5) as relay:
        edit("byre.toml", f"port = {site.settings.broker.port}", f"port = {relay.port}")
        boot(*nodes)
        old = status(site)["firmware"]
        firmware(*NEWER)
        printed = cli("update", site.folder, "--first", "vale")
    (new,) = {each["firmware"] for each in orders.statuses(site).values()}
    assert new != old and printed.count(new) == 10 and relay.dropped >= 5
    said = served()
    assert all(
        said.index("vale: update done") < said.index(f"{node}: update") for node in nodes if node != "vale"
    )


def test_a_broken_update_rolls_back_and_stops_the_rollout(cli, site, served, boot, edit, firmware):
    _, vale = boot("hill", "vale")
    before = status(site)
    for change, why in [
        (
            ("windowed/listing/lister.py", "        return True\n", "        return False\n"),
            "it did not score",
        ),
        (("station/guard.py", "BAD_BOOTS =", "import missing\nBAD_BOOTS ="), "ImportError"),
    ]:
        firmware(*change)
        printed = cli("update", site.folder, status=1)
        assert (
            "hill: rolled back" in printed
            and why in printed
            and "vale: stopped: it failed at hill" in printed
        )
    firmware(*NEWER)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        edit("byre.toml", f"port = {site.settings.broker.port}", f"port = {silent.getsockname()[1]}")
        printed = cli("update", site.folder, "hill", "--network-only", "--trial", 5, status=1)
    assert "did not reconnect" in printed
    assert (status(site)["release"], status(site)["firmware"]) == (before["release"], before["firmware"])
    assert status(site)["online"] and "trying update" not in vale.console_log.read_text()
    assert "rolled back update" in cli("care", site.folder, "hill", "logs")


def run_until_cut_or_done(board, operation):
    """True if the power failed."""
    board.cut_at_flash_operation, seen = operation, len(board.console_log.read_text())
    board.start()
    wait_until(
        lambda: not board.running or "link up" in board.console_log.read_text()[seen:].partition("kept")[2]
    )
    was_cut = not board.running
    board.stop()
    return was_cut


def check_works(site, board):
    """Returns the slot in which it came up."""
    wait_until(lambda: not status(site)["online"])
    board.cut_at_flash_operation, seen = None, len(board.console_log.read_text())
    board.start()
    wait_until(lambda: status(site)["online"] and not status(site)["trial"])
    board.stop()
    printed = board.console_log.read_text()[seen:]
    assert "crashed" not in printed and "rolled back" not in printed and not status(site)["safe_mode"]
    return board.read_files()["slot"]


def test_a_power_cut_at_each_step_ends_in_a_working_node(cli, site, served, boot, firmware):
    """BYRE_EVERY_CUT=1 tears each flash operation from the hand-over on, which takes ten minutes."""
    (board,) = boot("hill")
    board.stop()
    firmware(*NEWER)
    cli("update", site.folder, "hill", "--wait", 0)
    cuts = 0
    while "trial" not in (files := board.read_files()):  # the download, from where the last cut left it
        assert files["slot"] == b"a" and "tried" not in files
        cuts += 1
        board.cut_at_flash_operation, seen = 40 + 23 * cuts, len(board.console_log.read_text())
        board.start()
        wait_until(lambda: not board.running or "trying" in board.console_log.read_text()[seen:])  # noqa: B023
        board.stop()
    assert cuts >= 5 and "crashed" not in board.console_log.read_text()
    handed_over, were_cut = board.flash.read_bytes(), []

    def slot_after_cut(operation):
        board.flash.write_bytes(handed_over)
        were_cut.append(run_until_cut_or_done(board, operation))
        slot = board.read_files()["slot"]
        check_works(site, board)
        return slot

    for operation in range(1, 1024) if os.environ.get("BYRE_EVERY_CUT") else (1, 2):
        slot_after_cut(operation)
        if not were_cut[-1]:  # the update has no more operations
            break
    print(f"cut the power at each of {sum(were_cut)} operations")
    early, late = 2, 1024
    while late - early > 1:  # through the rehearsal and the trial, to the very write that commits
        middle = (early + late) // 2
        early, late = (middle, late) if slot_after_cut(middle) == b"a" else (early, middle)
    assert late < 1024 and slot_after_cut(late + 2) == b"b"


def heap_bytes(site):
    """What `byre flash` allows for, and the heap's own tables, which take 3 bits for each 16 bytes."""
    return site.compiled.heap_bytes(NodeImage(site, "hill").settings["station"]) * 131 // 128


def let_in(site):
    """A client that the broker lets write to the node, as a broker that is not to be trusted would."""
    with (site.broker_folder / "acl").open("a") as rules:
        rules.write(f"user {DOCTOR}\ntopic write byre/hill/down\n")
    (site.broker_folder / "passwords").touch()
    return Link(*site.settings.broker.local, [], print, **site.login(DOCTOR))


def test_bad_orders_change_nothing_and_are_reported(cli, site, served, boot, edit, monkeypatch):
    (board,) = boot("hill", heap_bytes=heap_bytes(site))
    cli("update", site.folder, "hill", "--network-only")
    with closing(OrderQueue(site)) as queue:
        replayed = queue.update_of("hill")["signed"]
    cli("update", site.folder, "hill", "--network-only")
    release = status(site)["release"]
    order = json.loads(replayed[32:]) | {"number": release + 9}
    whole = bytes(frames.encode(frames.ORDER, 0, orders.signed(Roster(site).find("hill"), order)))
    with let_in(site) as link:
        for frame, why in [
            (frames.encode(frames.ORDER, 0, replayed), "older than what runs"),
            (frames.encode(frames.ORDER, 0, orders.signed(Roster(site).find("vale"), order)), "not signed"),
            (whole[:-20], "fails its checksum"),
            (frames.encode(frames.ORDER, 0, replayed[:-5]), "not signed"),
        ]:
            reported = served().count(why)

            def is_reported(frame=frame, why=why, reported=reported):
                link.publish("byre/hill/down", bytes(frame))
                time.sleep(0.5)  # the broker may not have read its new rules yet
                return served().count(why) > reported

            wait_until(is_reported)
    assert "refused a message" in cli("update", site.folder, "--status")

    with monkeypatch.context() as patch:
        patch.setattr("byre.build.image.version", lambda _: "0.0.9")
        assert "firmware is older" in cli("update", site.folder, "hill", status=1)
    edit("dairy-risk.toml", "[model]", "[privacy]\nepsilon = 9\n[model]")
    assert "needs the cable" in cli("update", site.folder, "hill", status=1)
    edit("dairy-risk.toml", "epsilon = 9", "epsilon = 8")
    with monkeypatch.context() as patch:
        damage = "UPDATE files SET content = zeroblob(length(content))"
        patch.setattr(OrderQueue, "drop_unused_files", lambda queue: queue.db.execute(damage))
        edit("dairy-risk.toml", "[alerts]", "[alerts]\ncalm = 7")
        assert "signature keeps arriving damaged" in cli("update", site.folder, "hill", status=1)
    assert status(site)["release"] == release and board.console_log.read_text().count("trying update") == 2


def test_a_new_task_runs_beside_the_old_and_refunds_nothing(cli, site, served, boot, edit, firmware, query):
    fever = """\
async def scenario(station):
    import asyncio
    while not station.link.client.sessions > 1 or station.remote.settings["node"] != "vale":
        await asyncio.sleep(0.1)
    station.node.alerts.add(station.clock.now_ms(), b"7", 0, 0, 30000)
"""
    hill, vale = boot("hill", "vale", scenario=fever)
    hill.stop()
    hill.write_files(workload.stored_files(site.compiled, 500))
    held = hill.read_files()
    hill.start()
    (site.folder / "dairy-risk.toml").write_text(SMALL_TASK + "[privacy]\nepsilon = 4")
    firmware("net/messenger.py", "client.up.wait()", "client.up.wait()\n            [][0]")
    assert "rolled back: IndexError" in cli("update", site.folder, "hill", status=1)
    hill.stop()
    history = {name: data for name, data in held.items() if name.startswith("data/history/")}
    assert history and history.items() <= hill.read_files().items()

    hill.start()
    firmware(*NEWER)
    cli("update", site.folder, "hill")
    wait_until(lambda: "starting again, with the new task" in served())
    vale.drop_connections()  # its cue
    assert wait_until(lambda: query("SELECT about FROM alerts")) == [("body_temp_c",)]
    assert "another" in cli("update", site.folder, "--status")
    assert query("SELECT trouble FROM nodes WHERE name = 'vale'") != [("other task",)]
    hill.stop()
    files = hill.read_files()
    assert not any(name.startswith("data/history/") for name in files)
    assert files["data/ledger"][16:20] == held["data/ledger"][16:20] != bytes(4)  # the newest minute used
    assert json.loads(files["b/update.json"])["budget"] == Site(site.folder).compiled.budget
    hill.start()
    edit("dairy-risk.toml", "epsilon = 4", "epsilon = 8")
    assert "needs the cable" in cli("update", site.folder, "hill", status=1)


def test_safe_mode_takes_orders(cli, site, served, boot):
    (board,) = boot("hill")
    board.stop()
    board.write_files({"a/task.json": b"{}"})
    board.start()
    wait_until(lambda: status(site)["safe_mode"])
    assert "KeyError" in cli("care", site.folder, "hill", "crash")
    assert "crashed: Traceback" in cli("care", site.folder, "hill", "logs")
    key = (site.secrets / "signing.pem").rename(site.folder.parent / "stick.pem")
    assert "give --key" in cli("update", site.folder, "hill", status=1)
    cli("update", site.folder, "hill", "--key", key)
    assert not status(site)["safe_mode"] and status(site)["signer"]
    for action in ("reboot", "clear"):
        starts = board.console_log.read_text().count("link up")
        cli("care", site.folder, "hill", action)
        wait_until(lambda: board.console_log.read_text().count("link up") > starts)  # noqa: B023
    assert board.console_log.read_text().count("ordered to") == 2


def test_a_dead_board_is_replaced_and_spends_no_earlier_reading(cli, site, daemon, boot, query):
    cli("enroll", site.folder, "vale", "--revoke")
    (site.folder / "dairy-risk.toml").write_text(SMALL_TASK + "[strategy]\nrounds = 1")
    replay = """\
async def scenario(station):
    for slots in (range(-400, 0), range(400)):
        for slot in slots:
            values = station.intake.blank()
            values[0], values[1] = 9000 + slot % 7, 0
            time_ms = station.remote.settings["release"] * 1000 + slot * 300000
            station.node.pipeline.take(b"7" + bytes(15), time_ms, values)
        print("history:", station.node.history.newest_minute > 0)
"""
    with daemon("serve", site.folder, ready="broker: ") as output:
        (dead,) = boot("hill", files=workload.stored_files(Site(site.folder).compiled, 6000))
        wait_until(lambda: "training: finished" in output(), 120)
        wait_until(lambda: (status(site)["model"],) in query("SELECT version FROM versions"))
        model, entries = status(site)["model"], query("SELECT hash FROM audit ORDER BY id")
        cli("enroll", site.folder, "hill", "--replace")
        wait_until(lambda: "login refused" in dead.console_log.read_text())
        (new,) = boot("hill", scenario=replay)
        wait_until(lambda: status(site)["readings"] and status(site)["model"] == model)
    assert re.findall("history: (.*)", new.console_log.read_text()) == ["False", "True"]
    assert query("SELECT hash FROM audit ORDER BY id")[: len(entries)] == entries


def test_a_rollout_stops_if_its_first_farm_is_given_something_else(site):
    updates = [orders.Update(each, {}, {}) for each in Roster(site).everyone().values()]
    with closing(OrderQueue(site)) as queue:
        for wave, update in enumerate(updates):
            orders.add_update(queue, update, 1, wave, 60, None)
        assert [order["node"] for order in queue.due()] == ["hill"]
        orders.add_update(queue, updates[0], 2, 0, 60, None)
        queue.stop_unproven()
        assert queue.update_of("vale")["state"] == "stopped"


def test_a_spectra_node_takes_an_update(cli, site, daemon, boot, edit, monkeypatch):
    edit("byre.toml", '"dairy-risk.toml"', '"milk-nir"')
    monkeypatch.setattr("byre.build.footprint._RADIO_BYTES", 0)  # the emulated board's are on the host
    with daemon("serve", site.folder, ready="broker: "):
        boot("hill")
        assert "hill: done" in cli("update", site.folder, "hill")
