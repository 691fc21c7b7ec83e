"""`byre flash`, with real esptool and a stand-in for the chip's loader."""

import functools
import http.server
import json
import os
import threading

import pytest
import serial

from byre.build import filesystem
from byre.flashing import firmware
from byre.flashing.chips import CHIPS
from byre.site.roster import Roster
from byre_emulation.rom import RomLoader

AT = 0x200000
DATA = {"data/ledger": b"spent" * 100, "data/history/3": bytes(range(256)) * 70}


@pytest.fixture
def flash(cli, site):
    def run(rom, *options, farm="hill", status=0):
        return cli("flash", site.folder, farm, "--port", rom.url, "--no-test", *options, status=status)

    return run


def files_on(rom, size=None):
    return filesystem.read_image(bytes(rom.flash[AT:][:size]))


def add_data(rom, size=2 << 20):
    rom.flash[AT : AT + size] = filesystem.add_files(bytes(rom.flash[AT : AT + size]), DATA)


@pytest.mark.parametrize(
    ("chip", "megabytes", "version", "filesystem_mb"),
    [
        ("esp32", 4, "1.26.1", 2),
        ("esp32s3", 8, "1.25.0", 2),
        ("esp32s3", 8, "1.29.0", 6),
        ("esp32c3", 16, "1.26.1", 14),
    ],
)
def test_the_offset_and_the_filesystems_size(flash, micropython, chip, megabytes, version, filesystem_mb):
    image = micropython(chip, version)
    with RomLoader(chip, megabytes << 20) as rom:
        assert f"{CHIPS[chip].name} with {megabytes} MB" in flash(rom, "--firmware", image)
    offset = 0x1000 if chip == "esp32" else 0
    assert rom.flash[offset] == 0xE9 and rom.flash[offset + 3] >> 4 == megabytes.bit_length() - 1
    assert rom.flash[0x8000:].startswith(image.read_bytes()[0x8000 - offset :])
    files = files_on(rom, filesystem_mb << 20)  # littlefs refuses any other size
    assert json.loads(files["settings.json"])["wifi"] == [["barn", "wifi-secret"]]
    assert files["a/byre_node/core.mpy"][2] >> 2 == (11 if chip == "esp32c3" else 10)


def test_reflashing_writes_the_app_alone_and_keeps_the_data_unless_told(flash, cli, site, micropython):
    with RomLoader() as rom:
        flash(rom, "--firmware", micropython())
        add_data(rom)
        before, rom.bytes_read = bytes(rom.flash), 0
        cli("enroll", site.folder, "hill", "--rekey")
        assert "the app alone" in flash(rom)
        files = files_on(rom)
        assert rom.flash[:AT] == before[:AT] and rom.bytes_read < 400_000
        assert DATA.items() <= files.items() and files["slot"] == b"b"
        assert json.loads(files["settings.json"])["password"] == Roster(site).find("hill").password
        flash(rom, "--firmware", micropython(version="1.27.0"))
        assert DATA.items() <= files_on(rom).items() and b"v1.27.0" in rom.flash

        writes = rom.writes
        assert "belongs to 'hill'" in flash(rom, farm="vale", status=1) and rom.writes == writes
        flash(rom, "--wipe", farm="vale")
        assert b"spentspent" not in rom.flash


def test_the_data_moves_when_a_newer_micropython_enlarges_the_filesystem(flash, micropython):
    with RomLoader("esp32s3", 8 << 20) as rom:
        flash(rom, "--firmware", micropython("esp32s3", "1.25.0"))
        add_data(rom)
        flash(rom, "--firmware", micropython("esp32s3", "1.26.1"))
    assert DATA.items() <= files_on(rom).items()


def test_a_board_with_someones_own_program_or_a_damaged_filesystem(flash, micropython):
    with RomLoader() as rom:
        image = micropython().read_bytes()
        rom.flash[: len(image)] = image
        rom.flash[AT:] = filesystem.build_image({"main.py": b"blink()"}, 2 << 20)
        flash(rom)
        assert files_on(rom)["main.before-byre.py"] == b"blink()"
        rom.flash[AT : AT + 8192] = bytes(8192)
        assert "--wipe" in flash(rom, status=1)


def test_a_write_that_does_not_verify(flash, micropython):
    with RomLoader() as rom:
        rom.bad_byte = AT + 10
        assert "MD5" in flash(rom, "--firmware", micropython(), status=1)


def test_wrong_images_are_refused(flash, micropython, tmp_path):
    good = micropython().read_bytes()
    wrong = {
        "is for the ESP32-S3": micropython("esp32s3").read_bytes(),
        "is MicroPython 1.22": micropython(version="1.22.2").read_bytes(),
        "not an ESP32 image": b"<html>" * 10,
        "cut short": good[:-100],
        "is damaged": good[:0x11000] + b"x" + good[0x11001:],
        "an app alone": good[0x10000:],
    }
    with RomLoader() as rom:
        for cause, data in wrong.items():
            (tmp_path / "wrong.bin").write_bytes(data)
            assert cause in flash(rom, "--firmware", tmp_path / "wrong.bin", status=1)
    with RomLoader(flash_bytes=2 << 20) as small:
        assert "KiB of flash" in flash(small, "--firmware", micropython(), status=1)
    assert not rom.writes and not small.writes


ANALOGUE = '[[sensor]]\npart = "analogue"\nchannel = "nh3_ppm"\npoints = [[400, 0], [2000, 100]]\npin = '


@pytest.mark.parametrize(
    ("chip", "wiring", "cause"),
    [
        ("esp32", ANALOGUE + "25", "ADC2 fails while Wi-Fi is on"),
        ("esp32c3", ANALOGUE + "5", "ADC2"),
        ("esp32", "alarm_pin = 35", "can only be an input"),
        ("esp32", "led_pin = 7", "belongs to the flash"),
        ("esp32c3", "led_pin = 25", "does not exist"),
        ("esp32s3", "led_pin = 19", "USB"),
        ("esp32s3", "led_pin = 4\nalarm_pin = 4", "both on pin 4"),
        ("esp32c3", '[lines]\nrx = 4\ntx = 5\n[[sensor]]\npart = "ze03"\nrx = 6\ntx = 7', "2 UARTs"),
        ("esp32", '[[sensor]]\npart = "sht3x"', "[i2c]"),
        ("esp32", '[[sensor]]\npart = "ds18b20"\npin = 4', "say which"),
        (
            "esp32",
            'clock = "ds3231"\n[i2c]\nsda = 21\nscl = 22\n[[sensor]]\npart = "mpu6050"',
            "both at 0x68",
        ),
    ],
)
def test_impossible_wiring(flash, site, micropython, chip, wiring, cause):
    Roster(site).wiring_file("hill").write_text(wiring)
    with RomLoader(chip) as rom:
        assert cause in flash(rom, "--firmware", micropython(chip), status=1)
    assert not rom.writes


@pytest.mark.parametrize(
    ("section", "change", "cause"),
    [
        ("[window]", '[history]\nkilobytes = 2000\n[window]\ntrain_on = "every"', "history.kilobytes"),
        ("[model]", "[model]\ntrees = 1000\ndepth = 4", "Wi-Fi and TLS"),
    ],
)
def test_a_task_that_will_not_fit(flash, site, micropython, section, change, cause):
    task = site.folder / site.settings.task
    task.write_text(task.read_text().replace(section, change))
    with RomLoader() as rom:
        assert cause in flash(rom, "--firmware", micropython(), status=1)
    assert not rom.writes


def test_a_busy_or_missing_port(cli, site, tmp_path):
    ours, theirs = os.openpty()
    with serial.Serial(os.ttyname(theirs), exclusive=True) as holder:
        assert "is busy" in cli("flash", site.folder, "hill", "--port", holder.port, status=1)
    os.close(ours), os.close(theirs)
    with (tmp_path / "tty").open("w") as unlocked:
        assert f"process {os.getpid()}" in cli("logs", "--port", unlocked.name, status=1)
    assert "no port" in cli("flash", site.folder, "hill", "--port", tmp_path / "none", status=1)


def test_several_boards_are_found_and_all_checked_before_any_is_written(cli, site, micropython, monkeypatch):
    command = "flash", site.folder, "hill", "vale", "--no-test", "--firmware", micropython()
    with RomLoader() as first, RomLoader() as second, RomLoader("esp32") as other:
        assert "is for the ESP32-C3" in cli(*command, "--port", first.url, "--port", other.url, status=1)
        assert not first.writes
        monkeypatch.setattr("byre.flashing.ports.board_ports", lambda: [first.url, second.url])
        cli(*command)
    assert [json.loads(files_on(rom)["settings.json"])["node"] for rom in (first, second)] == ["hill", "vale"]


def test_a_merged_image_of_a_downloaded_micropython(cli, site, micropython, tmp_path, monkeypatch):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    command = (
        "flash",
        site.folder,
        "hill",
        "--chip",
        "esp32",
        "--flash-size",
        "8MB",
        "--out",
        tmp_path / "all.bin",
    )
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("BYRE_FIRMWARE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(firmware, "cache_dir", lambda: tmp_path / "cache")
        assert "--firmware" in cli(*command, status=1)
        image = micropython("esp32").rename(tmp_path / "ESP32_GENERIC-20260406-v1.28.0.bin")
        assert "Downloading" in cli(*command)
        server.shutdown()
    assert "Downloading" not in cli(*command)
    merged = (tmp_path / "all.bin").read_bytes()
    assert len(merged) == 8 << 20 and merged[0x1000:].startswith(image.read_bytes())
    assert "main.py" in filesystem.read_image(merged[AT:])
