"""`byre flash`, with real esptool and a stand-in for the chip's loader."""

import functools
import hashlib
import http.server
import json
import os
import threading
from importlib.metadata import version

import pytest
import serial
from esptool.targets import ESP32S3ROM

from byre.build import filesystem
from byre.flashing import firmware
from byre.flashing.chips import CHIPS
from byre.site.roster import Roster
from byre_emulation.rom import RomLoader, stand_in_image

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


@pytest.fixture
def small(site):
    """A task that a plain ESP32 has room for."""
    path = site.folder / "dairy-risk.toml"
    path.write_text(
        path.read_text()
        .replace("[model]", "[model]\ntrees = 20")
        .replace("max_animals = 200", "max_animals = 20")
    )


@pytest.mark.parametrize(
    ("chip", "megabytes", "version", "filesystem_mb"),
    [
        ("esp32", 4, "1.26.1", 2),
        ("esp32s3", 8, "1.25.0", 2),
        ("esp32s3", 8, "1.29.0", 6),
        ("esp32c3", 16, "1.26.1", 14),
    ],
)
def test_the_offset_and_the_filesystems_size(
    flash, micropython, small, chip, megabytes, version, filesystem_mb
):
    image = micropython(chip, version)
    with RomLoader(chip, megabytes << 20) as rom:
        assert f"{CHIPS[chip].name} with {megabytes} MB" in flash(rom, "--firmware", image)
    offset = 0x1000 if chip == "esp32" else 0
    assert rom.flash[offset] == 0xE9 and rom.flash[offset + 3] >> 4 == megabytes.bit_length() - 1
    assert rom.flash[0x8000:].startswith(image.read_bytes()[0x8000 - offset :])
    files = files_on(rom, filesystem_mb << 20)  # littlefs refuses any other size
    assert json.loads(files["settings.json"])["wifi"] == [["barn", "wifi-secret"]]
    architectures = {content[2] >> 2 for name, content in files.items() if name.endswith(".mpy")}
    assert architectures - {0} == {11 if chip == "esp32c3" else 10}  # 0 is a file with no machine code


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
        ("[model]", "[model]\ntrees = 1000\ndepth = 4", "KiB of heap as wired"),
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


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder of downloads, served on loopback. Calling it puts an image of 1.28.0 there."""
    (folder := tmp_path / "mirror").mkdir()

    def offer(name, chip):
        content = stand_in_image(CHIPS[chip], board=f"The download {name}")
        (folder / f"{name}-20260406-v1.28.0.bin").write_bytes(content)
        return content

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("BYRE_FIRMWARE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(firmware, "cache_dir", lambda: tmp_path / "cache")
        yield offer
        server.shutdown()


@pytest.fixture
def merge(cli, site, tmp_path):
    def run(*options, status=0):
        return cli("flash", site.folder, "hill", "--out", tmp_path / "all.bin", *options, status=status)

    return run


def test_the_default_task_is_refused_on_a_plain_esp32(merge, micropython):
    assert "an ESP32-S3, or --ram-kb" in merge("--firmware", micropython("esp32"), status=1)


def test_a_merged_image_of_a_downloaded_micropython(merge, mirror, small, tmp_path):
    options = "--chip", "esp32", "--flash-size", "8MB"
    assert "--firmware" in merge(*options, status=1)
    image = mirror("ESP32_GENERIC", "esp32")
    assert "Downloading" in merge(*options)
    assert "Downloading" not in merge(*options)
    merged = (tmp_path / "all.bin").read_bytes()
    assert len(merged) == 8 << 20 and merged[0x1000:].startswith(image)
    assert "main.py" in filesystem.read_image(merged[AT:])


def test_a_download_that_is_not_the_tested_image_is_refused_and_not_kept(merge, mirror, tmp_path):
    mirror("ESP32_GENERIC_C3", "esp32c3")
    assert "SHA-256 differs" in merge("--chip", "esp32c3", status=1)
    assert not list(tmp_path.glob("cache/**/*.bin"))


@pytest.mark.parametrize(("chip", "megabytes"), [("esp32", 4), ("esp32s3", 8), ("esp32c3", 16)])
def test_a_merged_image_of_no_stated_size_mounts_on_any_flash(
    merge, flash, micropython, small, tmp_path, chip, megabytes
):
    assert "4MB or more" in merge("--firmware", micropython(chip))
    merged = (tmp_path / "all.bin").read_bytes()
    rows, checksum = merged[0x8000:0x8080], merged[0x8080:0x80A0]
    assert rows[96:] == b"\xaa\x50\x01\x81\0\0\x20\0\0\0\x20\0vfs".ljust(32, b"\0")  # as in 1.25's table
    assert checksum == b"\xeb\xeb" + b"\xff" * 14 + hashlib.md5(rows).digest()
    with RomLoader(chip, megabytes << 20) as rom:
        rom.flash[: len(merged)] = merged
        add_data(rom)
        assert "the app alone, keeping its history" in flash(rom)
    assert DATA.items() <= files_on(rom, 2 << 20).items()


@pytest.mark.parametrize(
    ("chip", "ram_kb", "fuse", "name"),
    [
        ("esp32", 4000, 0, "ESP32_GENERIC-SPIRAM"),
        ("esp32s3", 8000, 0, "ESP32_GENERIC_S3-SPIRAM_OCT"),
        ("esp32s3", 2000, 0, "ESP32_GENERIC_S3"),  # which drives quad PSRAM
        ("esp32s3", 2000, 1, "ESP32_GENERIC_S3-SPIRAM_OCT"),  # the chip says that it holds 8 MB
    ],
)
def test_ram_kb_writes_the_image_that_turns_psram_on(flash, mirror, micropython, chip, ram_kb, fuse, name):
    mirror(name, chip)
    with RomLoader(chip) as rom:
        rom.fuses[ESP32S3ROM.EFUSE_BLOCK1_ADDR + 16] = fuse << 3
        image, at = micropython(chip).read_bytes(), CHIPS[chip].offset
        rom.flash[at : at + len(image)] = image
        rom.flash[AT:] = filesystem.build_image(DATA, 2 << 20)
        flash(rom, "--ram-kb", ram_kb)
    assert f"The download {name} with".encode() in rom.flash and DATA.items() <= files_on(rom).items()


def test_ram_kb_is_refused_where_it_would_give_no_ram(merge, site, micropython):
    def with_psram(chip, board, status):
        return merge("--ram-kb", 8000, "--firmware", micropython(chip, board=board), status=status)

    assert "cannot have PSRAM" in with_psram("esp32c3", "ESP32C3 module", 1)
    assert "use the ESP32_GENERIC-SPIRAM image" in with_psram("esp32", "Generic ESP32 module", 1)
    assert "ESP32_GENERIC_S3-SPIRAM_OCT image" in with_psram("esp32s3", "Generic ESP32S3 module", 1)
    with_psram("esp32", "Generic ESP32 module with SPIRAM", 0)
    Roster(site).wiring_file("hill").write_text("led_pin = 16")
    assert "belongs to the PSRAM" in with_psram("esp32", "Generic ESP32 module with SPIRAM", 1)


def test_the_compiler_is_one_whose_viper_code_is_sound_on_rv32():
    assert tuple(map(int, version("mpy-cross").split(".")[:2])) >= (1, 28)
