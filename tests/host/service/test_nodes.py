"""Nodes in a served site: a flashed board, the firmware's own TLS, and a gateway."""

import json
import os
import struct
import time
from contextlib import closing

import pytest

from byre.build import filesystem, image
from byre.errors import ByreError
from byre.flashing.calibration import calibrate
from byre.flashing.console import Console, self_test
from byre.site.authority import Authority
from byre.site.folder import Site
from byre.site.mosquitto import SiteBroker
from byre.site.roster import Roster
from byre.site.wiring import Wiring
from byre_emulation.boards.qemu import QemuBoard
from byre_emulation.boards.unix import UnixBoard
from byre_emulation.parts import run_wired, wired_files
from byre_emulation.rom import RomLoader
from byre_emulation.windowed.bench import workload
from byre_node import frames
from support import require, wait_until


@pytest.fixture
def board(tmp_path):
    require(QemuBoard.missing_tools())
    emulated = QemuBoard(tmp_path / "board")
    yield emulated
    emulated.stop()


@pytest.mark.board
def test_a_flashed_c3_boots_joins_and_finishes_a_round(cli, site, daemon, board, micropython, query):
    cli("enroll", site.folder, "vale", "--revoke")
    with daemon("serve", site.folder, ready="broker: ") as output, RomLoader(board=board) as rom:
        printed = cli("flash", site.folder, "hill", "--port", rom.url, "--firmware", micropython())
        assert "link: up" in printed and f"time: {time.gmtime().tm_year}" in printed
        wait_until(lambda: "training: finished" in output())
        assert query("SELECT node FROM exchanges JOIN phases USING (step) WHERE closed AND bytes_up") == [
            ("hill",)
        ]
        assert '"linked": true' in cli("logs", "--port", rom.url, "--seconds", 2)


@pytest.mark.board
def test_a_reflashed_node_trains_on_the_history_that_it_kept(cli, site, daemon, board, micropython, query):
    cli("enroll", site.folder, "vale", "--revoke")
    task = site.folder / site.settings.task
    task.write_text(
        '[table]\nnode = "farm"\n[channels.temp]\nrange = [34, 43]\nfeatures = ["mean"]\n'
        "[targets.ill]\n[strategy]\nrounds = 3"
    )
    history = workload.stored_files(Site(site.folder).compiled, 6000)
    with daemon("serve", site.folder, ready="broker: ") as output, RomLoader(board=board) as rom:
        start = micropython().read_bytes()
        rom.flash[: len(start)], rom.flash[0x200000:] = start, filesystem.build_image(history, 2 << 20)
        assert "keeping its history" in cli("flash", site.folder, "hill", "--port", rom.url, "--no-test")
        wait_until(lambda: "training: finished" in output(), 120)
        assert "waits for" not in output()
        wait_until(lambda: query("SELECT 1 FROM nodes WHERE json_extract(status, '$.spent') > 0"))
    assert len(query("SELECT 1 FROM phases WHERE closed")) > 3


@pytest.mark.board
def test_a_node_that_keeps_crashing_reports_from_safe_mode(cli, site, served, board, micropython, tmp_path):
    cli("flash", site.folder, "hill", "--firmware", micropython(), "--out", tmp_path / "all.bin")
    flash = (tmp_path / "all.bin").read_bytes()[0x200000:]
    board.flash.write_bytes(filesystem.add_files(flash, {"a/task.json": b"{}", "boots": b"[1, 3, null]"}))
    board.start()  # a power-on, so the count starts again
    wait_until(lambda: 'hill: in safe mode after "KeyError' in served())
    assert board.console_log.read_text().count("KeyError: sums") == 5


@pytest.mark.board
def test_a_hang_ends_at_the_watchdog_and_is_reported(cli, site, served, board, micropython, tmp_path, query):
    cli("flash", site.folder, "hill", "--firmware", micropython(), "--out", tmp_path / "all.bin")
    board.flash.write_bytes((tmp_path / "all.bin").read_bytes()[0x200000:])
    hang = b"import machine\nif machine.reset_cause() == machine.PWRON_RESET:\n"
    hang += b" machine.WDT(timeout=50)\n while 1: pass\n"
    board.write_files({"main.py": hang + board.read_files()["main.py"]})
    board.start()
    wait_until(
        lambda: query("SELECT 1 FROM nodes WHERE json_extract(status, '$.crash') = 'the watchdog fired'")
    )


def tls_node(site, tmp_path, **changes):
    """On the unix port, whose sockets and mbedTLS are those of an ESP32."""
    node = UnixBoard(tmp_path / "unix", heap_bytes=1 << 20)
    settings = Roster(site).connection(Roster(site).find("hill")) | {"board": "unix", "sources": []}
    settings["tls"] |= changes
    node.write_files(image.node_files(site.compiled, node.arch, settings))
    return node


def test_held_alerts_arrive_once_and_in_order_across_restarts(site, daemon, tmp_path, query):
    node = tls_node(site, tmp_path)
    alerts = [struct.pack(frames.EVENT_FORMAT, 1772430000000 - n, b"cow", 0, 0, 100) for n in range(400)]
    node.write_files({"data/alerts": b"".join(alerts[:351]), "data/later": b"".join(alerts[351:])})
    node.start()
    try:
        wait_until(lambda: "link down" in node.console_log.read_text())
        with daemon("serve", site.folder, ready="broker: "):
            wait_until(lambda: query("SELECT 1 FROM alerts LIMIT 1"))
        node.stop()
        with daemon("serve", site.folder, ready="broker: "):
            node.start()
            wait_until(
                lambda: not any((node.flash / "data" / name).exists() for name in ("later", "alerts")), 200
            )
    finally:
        node.stop()
    held = "SELECT 1772430000000 - time_ms AS age FROM verdicts WHERE age >= 0 ORDER BY id"
    assert query(held) == [(n,) for n in range(400)]  # a review then ends the alert, with today's time


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_the_firmware_refuses_a_wrong_certificate(site, tmp_path, fault):
    other = Authority(tmp_path)
    other.create()
    changes = {"ca": other.certificate.read_text()} if fault == "authority" else {"name": "other.example"}
    node = tls_node(site, tmp_path, **changes)
    with SiteBroker(site) as broker:
        node.start()
        try:
            wait_until(lambda: "certificate" in node.console_log.read_text().lower())
        finally:
            node.stop()
    assert "as hill" not in broker.log.read_text()


def test_the_esp32_layer_joins_wifi_and_gets_the_time_over_tls(site, served, tmp_path):
    node = UnixBoard(tmp_path / "unix", heap_bytes=1 << 20)
    settings = Roster(site).connection(Roster(site).find("hill"))
    settings |= {"board": "esp32", "wifi": [["barn", "wifi-secret"]], "flashed_s": 1700000000}
    scenario = (
        "import asyncio\nasync def scenario(rig):\n"
        "    rig.frozen.access_points['barn'] = 'wifi-secret'\n    await rig.wait(2)\n"
        "    while not rig.station.clock.now_ms():\n        await asyncio.sleep(0.01)\n"
        "    rig.report(rig.station.clock.now_ms())\n"
    )
    began = time.time()
    (now_ms,) = run_wired(node, wired_files(site.compiled, Wiring(), node.arch, **settings), scenario)
    assert began <= now_ms / 1000 <= time.time() + 1  # the rig's clock may have leapt a beat


@pytest.mark.board
def test_the_self_test_and_guided_calibration(site, board):
    sensors = [{"part": "ezo_ph", "animal": 7}, {"part": "sht3x"}]
    wiring = Wiring.model_validate({"i2c": {"sda": 6, "scl": 7}, "sensor": sensors})
    main = b"""\
import sys, time
sys.path.insert(0, "a")
from byre_emulation.parts.onboard.rig import Rig
async def scenario(rig):
    probe, buffers = rig.parts[0], [4.1, 7.1, 3.9, 10.2]  # the first is the wrong one
    write, probe.value, reads = probe.write, 6.7, []
    def hear(data):
        if data == b"R" and "resting_until_ms" in rig.station.wiring["sensors"][0]:
            probe.value = buffers[min(3, max(0, len(reads) - 1) // 4)]
            reads.append(data)
        write(data)
        print("points", probe.points)
    probe.write = hear
    while True:
        await rig.wait(0.25)
        time.sleep(0.005)
Rig().run(scenario)
"""
    board.heap_bytes = 1 << 19
    board.write_files(wired_files(site.compiled, wiring, board.arch) | {"main.py": main})
    board.start()
    said, asked = [], []
    with closing(Console(board.console_url())) as console:
        assert not self_test(console, said.append, 0)
        assert said[:2] == ["  sensor 1 (ezo_ph): milk_ph = 6.7", "  sensor 2 (sht3x): FAILED, no answer"]
        assert "  link: down (offline)" in said
        calibrate(console, 1, (7, 4, 10), 20, asked.append, said.append)
        with pytest.raises(ByreError, match="middle point first"):
            console.ask("ph 0 low 4")
    assert [prompt.split("pH ")[1][:5] for prompt in asked[:4]] == ["7.00 ", "7.00 ", "4.00 ", "10.00"]
    assert "points ['mid', 'low', 'high']" in board.console_log.read_text()


def export(path, text):
    path.write_text(text)
    os.utime(path, (time.time() - 10,) * 2)


def test_a_gateway_reads_a_folder_of_exports(cli, site, served, daemon, tmp_path, query):
    folder = tmp_path / "pi"
    cli("enroll", site.folder, "dale", "--gateway", folder)
    export(
        folder / "exports" / "collars.csv",
        "cow;time;body_temp_c\n7;2026-03-02 05:00;38,5\n7;2026-03-02 05:05;40,2\n",
    )
    export(folder / "exports" / "notes.txt", "Ring the vet\n")
    with daemon("gateway", folder, ready="2 new readings") as output:
        export(folder / "exports" / "barn.csv", "time,nh3_ppm\n2026-03-02 05:10,40\n")
        wait_until(lambda: len(query("SELECT 1 FROM alerts")) == 2)
        assert "notes.txt" in output() and "dale: online" in served()
    assert query("SELECT subject, about FROM alerts") == [("7", "body_temp_c"), ("", "nh3_ppm")]
    assert json.loads((folder / "settings.json").read_text())["tls"]
    assert "in use" in cli("enroll", site.folder, "hill", "--gateway", folder, status=1)
